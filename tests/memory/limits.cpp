// Hosts that refuse or limit things. These change the process and the system, so they run in the Soft-RoCE guest.
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <linux/userfaultfd.h>
#include <sys/fsuid.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <deque>
#include <fstream>
#include <thread>

#include "memory/rig.hpp"
#include "support/processes.hpp"

namespace heddle::test {
namespace {

/// Makes the system call fail, if its second argument has all of these bits.
void refuse_call(std::uint32_t number, std::uint32_t bits, std::uint32_t error) {
  std::array<sock_filter, 7> rules{
      {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
       BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 4),
       BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, args[1])), BPF_STMT(BPF_ALU | BPF_AND | BPF_K, bits),
       BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, bits, 0, 1), BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | error),
       BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)}};
  const sock_fprog program{rules.size(), rules.data()};
  REQUIRE(::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
  REQUIRE(::prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0);
}

/// Except for files, since the drivers that are yet to be loaded may be under root's home.
void become_nobody(std::size_t lockable) {
  const rlimit limit{lockable, lockable};
  REQUIRE(::setrlimit(RLIMIT_MEMLOCK, &limit) == 0);
  REQUIRE(::setresuid(65534, 65534, 0) == 0);
  ::setfsuid(0);
}

bool names_limit_need_and_remedy(const std::string& text) {
  return text == Mentions{"locked-memory limit"} && text == Mentions{"ulimit -l"} &&
         (text == Mentions{"more needed"} || text == Mentions{"ofi:verbs"});
}

/// Small queues, so that both providers fit the same limit.
constexpr std::pair few_slots{"ofi.receive_slots", "4"};
constexpr std::pair short_queue{"verbs.receive_queue", "16"};

}  // namespace

TEST_CASE("M4: where userfaultfd is refused, the right bytes travel uncached, with one notice") {
  in_a_child([] {
    refuse_call(SYS_userfaultfd, 0, EPERM);  // as a container's default profile does
    Rig rig;
    Rig second(rig.context);
    const Pages out(20 * kib);
    const Pages in(20 * kib);
    for (std::uint64_t round = 0; round < 10; ++round) {
      for (const Pages* pages : {&out, &in}) ::madvise(pages->bytes().data(), 20 * kib, MADV_DONTNEED);
      CHECK((round % 2 == 0 ? rig : second).carries(out.bytes(), in.bytes(), round));
    }
    CHECK(rig.counters().misses == 20);
    CHECK(rig.counters().cache_entries == 0);
    const Memory pooled = rig.context.allocate(40 * kib);
    for (std::uint64_t round = 0; round < 2; ++round)
      CHECK(rig.carries(pooled.bytes().first(20 * kib), pooled.bytes().last(20 * kib), round));
    CHECK(rig.counters().hits > 0);
    CHECK(rig.log == Mentions{"userfaultfd: Operation not permitted"});
    CHECK(rig.log_lines() == 1);
    Finding found;
    rig.context.examine_host([&](const Finding& finding) { found = finding; });
    CHECK(found.verdict == Verdict::warning);
    CHECK(found.cause == Mentions{"userfaultfd: Operation not permitted"});
  });
}

TEST_CASE("where userfaultfd has no write-protect mode, as on arm64 before Linux 6.10, nothing is cached") {
  in_a_child([] {
    refuse_call(SYS_ioctl, UFFDIO_REGISTER, EINVAL);
    Rig rig;
    const Pages out(20 * kib);
    const Pages in(20 * kib);
    for (std::uint64_t round = 0; round < 3; ++round) {
      for (const Pages* pages : {&out, &in}) ::madvise(pages->bytes().data(), 20 * kib, MADV_DONTNEED);
      CHECK(rig.carries(out.bytes(), in.bytes(), round));
    }
    CHECK(rig.counters().cache_entries == 0);
    CHECK(rig.log == Mentions{"on arm64 needs Linux 6.10"});
  });
}

TEST_CASE("verbs still names the locked-memory limit once the main thread has ended") {
  in_a_child([] {
    become_nobody(3 * mib);
    std::thread([] {
      while (std::ifstream("/proc/self/maps").peek() != EOF) std::this_thread::yield();
      Rig rig({{"provider", "verbs"}, short_queue});
      const Pages arena(4 * mib);
      Region fits = rig.worker.expose(arena.bytes().first(2 * mib), Access::write);
      (void)fits.key_for(rig.far);
      // This one is within the limit but for what is in use.
      Region more = rig.worker.expose(arena.bytes().last(2 * mib), Access::write);
      const Status refusal = thrown_by([&] { (void)more.key_for(rig.far); });
      INFO(refusal);
      CHECK(names_limit_need_and_remedy(refusal.message()));
      die();
    }).detach();
    ::syscall(SYS_exit, 0);
  });
}

TEST_CASE("M5: under a low locked-memory limit, idle entries are evicted, and then data is copied") {
  // With the second, the kernel refuses before the budget does.
  for (const std::string budget : {"auto", "1GiB"}) {
    CAPTURE(budget);
    in_a_child([&] {
      become_nobody(3 * mib);
      Rig rig({{"memory.cache_budget", budget.c_str()}, few_slots, short_queue});
      std::deque<Pages> buffers;
      for (std::uint64_t round = 0; round < 16; ++round) {
        const Pages& out = buffers.emplace_back(256 * kib);
        CHECK(rig.carries(out.bytes(), buffers.emplace_back(256 * kib).bytes(), round));
      }
      CHECK(rig.counters().evictions > 0);
      if (budget == "auto") CHECK(rig.counters().cache_bytes == 3 * mib / 2 - (rig.has_windows() ? 0 : 256 * kib));
      CHECK(rig.log == "");

      const Pages out(3 * mib);
      const Pages in(3 * mib);
      for (std::uint64_t round = 0; round < 2; ++round) CHECK(rig.carries(out.bytes(), in.bytes(), round));
      CHECK(rig.log == Mentions{"copying what cannot be registered"});
      CHECK(rig.log == Mentions{"ulimit -l"});
    });
  }
}

TEST_CASE(
    "M5: idle entries give way to regions and queues, and what still does not fit is an error that leaks nothing") {
  in_a_child([] {
    become_nobody(3 * mib);
    Rig rig({few_slots, short_queue});
    std::deque<Pages> buffers;
    const auto fill_the_limit = [&] {
      for (int i = 0; i < 48; ++i)
        rig.carry(buffers.emplace_back(64 * kib).bytes(), buffers.emplace_back(64 * kib).bytes());
      REQUIRE(pinned_by_kernel() > 3 * mib - 192 * kib);
    };
    const Pages arena(4 * mib);
    fill_the_limit();
    CHECK(rig.worker.expose(arena.bytes().first(mib), Access::write).key_for(rig.far).size() == mib);
    if (rig.near.info().provider == "verbs") {
      fill_the_limit();
      CHECK(Rig(rig.context).near);
    }

    const Status region = thrown_by([&] { (void)rig.worker.expose(arena.bytes(), Access::write).key_for(rig.far); });
    CHECK(region == Code::out_of_resources);
    CHECK(names_limit_need_and_remedy(region.message()));
    if (rig.near.info().provider != "verbs") return;  // elsewhere a pool is registered at first use
    const std::size_t pinned = pinned_by_kernel();
    const std::size_t mapped = kibibyte_field("/proc/self/status", "VmSize:");
    CHECK(names_limit_need_and_remedy(thrown_by([&] { (void)rig.context.allocate(64 * mib); }).message()));
    CHECK(names_limit_need_and_remedy(thrown_by([&] { (void)rig.context.register_memory(arena.bytes()); }).message()));
    CHECK(pinned_by_kernel() == pinned);
    CHECK(kibibyte_field("/proc/self/status", "VmSize:") < mapped + mib);
  });
}

TEST_CASE("M5: memory that was allocated before any device was open, and then does not fit, still travels") {
  in_a_child([] {
    become_nobody(3 * mib);
    std::string log;
    const Context context(Settings::load().set("memory.odp", "off").set("verbs.receive_queue", "16"),
                          [&](LogLevel, std::string_view text) { log.append(text).append("\n"); });
    const Memory memory = context.allocate(8 * mib);
    Rig rig(context);
    for (std::uint64_t round = 0; round < 2; ++round) {
      CHECK(rig.carries(memory.bytes().first(128 * kib), memory.bytes().last(128 * kib), round));
    }
    CHECK(rig.counters().hits == (rig.has_windows() ? 2 : 1));
    CHECK(names_limit_need_and_remedy(log));
  });
}

TEST_CASE("M5: if even the queues do not fit, the error gives the limit, the need and the remedy") {
  in_a_child([] {
    become_nobody(64 * kib);
    const Status refusal = thrown_by([] { const Rig rig; });
    INFO(refusal);
    CHECK(names_limit_need_and_remedy(refusal.message()));
  });
}

TEST_CASE("the pinned bytes are the kernel's own count, and all are given back") {
  {
    Rig rig;
    const Pages out(mib);
    CHECK(rig.carries(out.bytes().first(20 * kib), out.bytes().last(20 * kib), 1));
    const std::size_t uncounted = pinned_by_kernel() - rig.counters().pinned_bytes;
    const Memory in = rig.context.allocate(mib);
    Region region = rig.worker.expose(out.bytes().subspan(100, 5000), Access::read);
    (void)region.key_for(rig.far);
    CHECK(rig.carries(out.bytes().subspan(100, 500 * kib), in.bytes(), 2));
    CHECK(pinned_by_kernel() - rig.counters().pinned_bytes == uncounted);
  }
  CHECK(pinned_by_kernel() == 0);
}

TEST_CASE("pools take reserved huge pages while the host has them, and the cache watches such pages too") {
  const auto free_huge_pages = [] { return kibibyte_field("/proc/meminfo", "HugePages_Free:") / kib; };
  REQUIRE_MESSAGE(free_huge_pages() == 2, "the guest's script reserves them");
  {
    Rig rig;
    const Memory reserved = rig.context.allocate(4 * mib);
    const Memory ordinary = rig.context.allocate(mib);
    fill(reserved.bytes(), 1);
    CHECK(free_huge_pages() == 0);
    CHECK(rig.carries(ordinary.bytes().first(20 * kib), reserved.bytes(), 2));
  }
  Rig rig({{"memory.huge_pages", "false"}});
  const Memory in = rig.context.allocate(2 * mib);
  fill(in.bytes(), 1);
  CHECK(free_huge_pages() == 2);
  void* const own = ::mmap(nullptr, 2 * mib, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_HUGETLB, -1, 0);
  REQUIRE(own != MAP_FAILED);
  for (std::uint64_t round = 0; round < 2; ++round) {
    CHECK(rig.carries(in.bytes().first(20 * kib), {static_cast<std::byte*>(own), 20 * kib}, round));
    ::madvise(own, 2 * mib, MADV_DONTNEED);
  }
  CHECK(rig.counters().invalidations == 2);
  ::munmap(own, 2 * mib);
}

// Last, because caching resumes only when the mappings are next counted.
TEST_CASE("watching leaves the program mappings of its own, however many buffers it keeps") {
  REQUIRE_MESSAGE(::access("/softroce-started", F_OK) == 0, "this changes the system, so it runs in the guest only");
  Rig rig;
  const Memory in = rig.context.allocate(20 * kib);
  std::ifstream maps("/proc/self/maps");
  const long limit = 2 * (std::count(std::istreambuf_iterator<char>(maps), {}, '\n') + 50);
  std::ofstream("/proc/sys/vm/max_map_count") << limit;
  std::deque<Pages> buffers;
  for (long round = 0; round < limit; ++round) {
    const MutableBytes buffer = buffers.emplace_back(20 * kib).bytes();
    fill(buffer, 0);  // untouched mappings would merge
    REQUIRE(rig.carries(in.bytes(), buffer, round));
  }
  std::ofstream("/proc/sys/vm/max_map_count") << 65530;
  CHECK(rig.counters().cache_entries > 10);
  CHECK(rig.log == Mentions{"vm.max_map_count"});
}

}  // namespace heddle::test
