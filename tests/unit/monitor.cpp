// The unmap monitor, on this host's own kernel. tests/memory has the cases that need pinned pages.
#include "memory/monitor.hpp"

#include <doctest/doctest.h>
#include <sys/wait.h>

#include <filesystem>
#include <fstream>
#include <future>
#include <thread>

#include "base/thread.hpp"
#include "memory/address_map.hpp"
#include "memory/cache_budget.hpp"
#include "support/address_reuse.hpp"
#include "support/checks.hpp"
#include "unit/fake_device.hpp"

namespace heddle::detail {
namespace {

constexpr std::size_t size = 1 << 18;

Range range_of(const Mapping& pages) { return Range::of({pages.get(), pages.get_deleter().length}); }

struct Watched final : Watcher {
  bool is_up_to_date() noexcept override { return monitor->is_up_to_date(); }
  bool watch(Range range) noexcept override { return monitor->watch(range); }
  std::uint64_t key_for(Range range) { return cache.acquire(range, 0).remote_key(); }

  UnmapMonitor* monitor = &UnmapMonitor::get();
  FakeDevice device;
  CacheBudget budget{{1 << 30, 4096}};
  Cache cache{budget, *this, device.registrar(), {}};
};

Status checked(Range range, bool writable) {
  return test::thrown_by([&] { require_mapped(range, writable); });
}

long count_of(const char* folder) { return std::distance(std::filesystem::directory_iterator(folder), {}); }

long mappings() {
  std::ifstream maps("/proc/self/maps");
  return std::count(std::istreambuf_iterator<char>(maps), {}, '\n');
}

}  // namespace

TEST_CASE("an address that one thread maps before another's munmap has returned is never a hit") {
  Watched watched;
  std::uint64_t last_key = 0;
  unsigned stale = 0;
  const unsigned overlaps = test::race_for_an_address(size, 3000, [&](MutableBytes fresh) {
    const std::uint64_t key = watched.key_for(Range::of(fresh));
    if (key <= last_key) ++stale;
    last_key = watched.key_for(Range::of(fresh));
  });
  CHECK(stale == 0);
  CHECK(overlaps > 0);
  CHECK(watched.budget.counters().hits > 0);
}

TEST_CASE("memory whose pages can change without an event is not cached") {
  Watched watched;
  const Descriptor file(::memfd_create("test", MFD_CLOEXEC));
  REQUIRE(::ftruncate(file.get(), size) == 0);
  for (const int flags : {MAP_SHARED, MAP_PRIVATE, MAP_SHARED | MAP_ANONYMOUS}) {
    CAPTURE(flags);
    const Mapping pages = map_pages(2 * size);
    const int fd = (flags & MAP_ANONYMOUS) != 0 ? -1 : file.get();
    REQUIRE(::mmap(pages.get() + size, size, PROT_READ | PROT_WRITE, flags | MAP_FIXED, fd, 0) != MAP_FAILED);
    const Range both = range_of(pages);
    watched.key_for(both);
    watched.key_for({both.start + size, both.end});
    CHECK(watched.device.live().empty());
  }
}

TEST_CASE("watching splits no mapping, so that mremap still works on it") {
  Watched watched;
  Mapping pages = map_pages(size);
  const Range whole = range_of(pages);
  watched.key_for({whole.start, whole.start + 1});
  const long before = mappings();
  for (auto start = whole.start + 2 * page_size(); start < whole.end; start += 2 * page_size()) {
    watched.key_for({start, start + 1});
  }
  CHECK(mappings() <= before);
  const Mapping target = map_pages(2 * size);
  CHECK(::mremap(pages.release(), size, 2 * size, MREMAP_MAYMOVE | MREMAP_FIXED, target.get()) == target.get());
  watched.key_for({whole.start, whole.start + 1});
  CHECK(watched.budget.counters().hits == 0);
}

TEST_CASE("the monitor is one thread for the whole process, and takes no signal") {
  const Mapping pages = map_pages(size);
  Watched first;
  const long threads = count_of("/proc/self/task");
  Watched second;
  CHECK(count_of("/proc/self/task") == threads);
  for (Watched* each : {&first, &second}) CHECK(each->key_for(range_of(pages)) == each->key_for(range_of(pages)));

  // Pending only if no thread will take it. Otherwise it ends this process.
  sigset_t signal{};
  ::sigaddset(&signal, SIGUSR2);
  ::pthread_sigmask(SIG_BLOCK, &signal, nullptr);
  ::kill(::getpid(), SIGUSR2);
  CHECK(::sigwaitinfo(&signal, nullptr) == SIGUSR2);
  ::pthread_sigmask(SIG_UNBLOCK, &signal, nullptr);
}

TEST_CASE("a background thread inherits neither its starter's one CPU nor its scheduling policy") {
  cpu_set_t allowed{};
  REQUIRE(::sched_getaffinity(0, sizeof allowed, &allowed) == 0);
  const auto started = std::make_shared<std::promise<void>>();
  const auto seen = std::make_shared<std::promise<std::pair<int, cpu_set_t>>>();
  int cpu = 0;
  std::jthread([&] {
    cpu_set_t one{};
    cpu = ::sched_getcpu();
    CPU_SET(cpu, &one);
    const sched_param priority{};
    CHECK(::sched_setaffinity(0, sizeof one, &one) == 0);
    CHECK(::sched_setscheduler(0, SCHED_BATCH, &priority) == 0);
    start_background_thread("test", [=] {
      started->get_future().wait();
      cpu_set_t own{};
      ::sched_getaffinity(0, sizeof own, &own);
      seen->set_value({::sched_getscheduler(0), own});
    });
  }).join();
  started->set_value();
  const auto [policy, cpus] = seen->get_future().get();
  CHECK(policy == SCHED_OTHER);
  if (CPU_COUNT(&allowed) > 1) CHECK(!CPU_ISSET(cpu, &cpus));
}

TEST_CASE("a forked child gets a monitor of its own, and leaves its parent's registrations alone") {
  const Mapping pages = map_pages(size);
  const Range range = range_of(pages);
  Watched parent;
  parent.key_for(range);
  const pid_t child = ::fork();
  if (child == 0) {
    ::alarm(60);
    Watched own;
    const bool hits = own.key_for(range) == own.key_for(range);
    ::madvise(pages.get(), size, MADV_DONTNEED);
    const bool misses = own.key_for(range) == 2;
    ::_exit(hits && misses && parent.budget.counters().invalidations == 0 ? 0 : 1);
  }
  int status = -1;
  REQUIRE(::waitpid(child, &status, 0) == child);
  CHECK(status == 0);
  CHECK(parent.key_for(range) == 1);
}

TEST_CASE("a range is checked to its last page, short or long") {
  for (const std::size_t length : {size, 16 * size}) {
    CAPTURE(length);
    const Mapping pages = map_pages(length);
    const Range whole = range_of(pages);
    const auto fault = [&](bool writable) { return std::string(checked(whole, writable).message()); };
    const std::string offset = ", from offset " + std::to_string(length - page_size());
    std::byte* const last = pages.get() + length - page_size();
    CHECK(checked(whole, true).ok());
    ::mprotect(last, page_size(), PROT_READ);
    CHECK(checked(whole, false).ok());
    CHECK(fault(true).ends_with("read-only" + offset));
    ::mprotect(last, page_size(), PROT_NONE);
    CHECK(fault(false).ends_with("not readable" + offset));
    ::munmap(last, page_size());
    CHECK(fault(false).ends_with("not mapped" + offset));
  }
  const std::byte byte{};
  CHECK(!checked(Range::of({&byte, ~std::size_t{0} >> 1}), false).ok());
}

}  // namespace heddle::detail
