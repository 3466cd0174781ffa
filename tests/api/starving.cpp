// Fails each allocation in turn that keeping, matching and handling messages takes. It is a program of its own, since
// it replaces `operator new` and `mmap`.
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <new>
#include <vector>

#include "api/node.hpp"
#include "support/buffer.hpp"

namespace {

thread_local std::size_t asked = 0;
thread_local std::size_t first_refused = 0;
thread_local std::size_t refusals = 0;

bool refuses() { return asked++ - first_refused < refusals; }

}  // namespace

// The other forms call these.
[[gnu::noinline]] void* operator new(std::size_t size, std::align_val_t alignment) {
  void* memory = nullptr;
  const std::size_t at_least = std::max(static_cast<std::size_t>(alignment), alignof(std::max_align_t));
  if (refuses() || ::posix_memalign(&memory, at_least, size + 1) != 0) throw std::bad_alloc();
  return memory;
}
[[gnu::noinline]] void* operator new(std::size_t size) { return operator new(size, std::align_val_t{1}); }
[[gnu::noinline]] void* operator new(std::size_t size, const std::nothrow_t&) noexcept {
  return refuses() ? nullptr : std::malloc(size + 1);
}
[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, std::size_t) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, std::align_val_t) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, std::size_t, std::align_val_t) noexcept { std::free(memory); }

// With large files enabled, the header gives this the name that the library calls.
extern "C" void* mmap(void* address, std::size_t length, int protection, int flags, int file, off_t offset) noexcept {
  if (!refuses()) return reinterpret_cast<void*>(::syscall(SYS_mmap, address, length, protection, flags, file, offset));
  errno = ENOMEM;
  return MAP_FAILED;
}

namespace heddle::test {
namespace {

/// While it lives, `count` allocations fail after the first `allowed`.
struct Shortage {
  Shortage(std::size_t allowed, std::size_t count) {
    first_refused = asked + allowed;
    refusals = count == SIZE_MAX ? SIZE_MAX / 2 : count;
  }
  Shortage(const Shortage&) = delete;
  Shortage& operator=(const Shortage&) = delete;
  ~Shortage() { refusals = 0; }
};

/// Calls `attempt` with each number of allocations allowed, until it needs no more. First one fails, then all after it.
template <class Attempt>
void starve_in_turn(Attempt attempt) {
  for (const std::size_t count : {std::size_t{1}, SIZE_MAX}) {
    std::size_t allowed = 0;
    for (;; ++allowed) {
      REQUIRE(allowed < 2000);
      CAPTURE(count);
      CAPTURE(allowed);
      if (!attempt([&](auto work) {
            const Shortage shortage(allowed, count);
            work();
            return asked > first_refused;
          })) {
        break;
      }
    }
    CHECK(allowed > 0);
  }
}

/// Two workers, so that only the receiver's calls go short.
struct Couple {
  Couple() {
    near = sender.dial(receiver).get();
    far = receiver.listener.accept().get();
    receiver.log.reserve(10'000);
  }

  Node sender{{{"provider", "shm"}}};
  Node receiver{{{"provider", "shm"}}};
  Endpoint near;
  Endpoint far;
};

// Enough tags to make the tables grow twice, and enough bytes for the store to grow again.
constexpr Tag message_count = 600;
std::size_t size_of_message(Tag tag) { return tag % 40 == 39 ? 100'000 : tag % 500; }

/// Whether the connection has survived the arrival of all the messages.
template <class Starve>
bool carry_all(Couple& couple, bool is_active, Starve starve, bool& has_run_out) {
  std::vector<std::byte> data(100'000);
  const auto ended = couple.far.closed();
  has_run_out = starve([&] {
    for (Tag tag = 0; tag < message_count && !ended.ready(); ++tag) {
      {
        // The sender is spared, and its allocations are not counted.
        const std::size_t before = asked;
        const std::size_t rationed = std::exchange(refusals, 0);
        const MutableBytes body = MutableBytes(data).first(size_of_message(tag));
        fill(body, tag);
        couple.sender.worker.progress();
        (is_active ? couple.near.send_active(1, bytes_of(tag), body) : couple.near.send(tag, body)).detach();
        asked = before;
        refusals = rationed;
      }
      for (int turn = 0; turn < 3; ++turn) couple.receiver.worker.progress();
    }
  });
  if (couple.far.counters().messages_received == message_count && !ended.ready()) return true;
  couple.receiver.progress_until([&] { return ended.ready(); });
  CHECK(ended.status() == Code::out_of_resources);
  CHECK(couple.near.close().wait() != Code::ok);
  return false;
}

}  // namespace

TEST_CASE("a message that there is no memory to keep ends its connection, and those before it stay whole") {
  for (const bool is_active : {false, true}) {
    int failures = 0;
    starve_in_turn([&](auto starve) {
      Couple couple;
      bool has_run_out = false;
      const bool has_survived = carry_all(couple, is_active, starve, has_run_out);
      if (!has_survived && failures++ == 0) CHECK(couple.receiver.log == Mentions{"no memory to keep a message"});

      std::vector<std::byte> buffer(100'000);
      Tag next = 0;
      couple.receiver.worker.set_handler(1, [&](const Message& message) {
        if (message.header_as<Tag>() == next && has_pattern(message.payload().value_or(Bytes()), next)) ++next;
      });
      couple.receiver.worker.progress();
      while (!is_active && next < message_count) {
        const auto receive = couple.far.recv(any_tag, buffer);
        if (!receive.status().ok()) break;
        if (receive.result().tag != next || !has_pattern(Bytes(buffer).first(size_of_message(next)), next)) break;
        ++next;
      }
      CHECK((next == message_count) == has_survived);
      CHECK(couple.receiver.worker.counters().unexpected_bytes == 0);
      return has_run_out;
    });
    CHECK(failures >= 4);
  }
}

TEST_CASE("a receive that there is no memory for says so, and takes no message") {
  constexpr Tag count = 70;  // more than the tables start with
  starve_in_turn([&](auto starve) {
    Couple couple;
    for (Tag tag = 0; tag < count; ++tag) couple.near.send(tag, {}).detach();
    couple.receiver.progress_until(
        [&] { return couple.sender.worker.progress(), couple.far.counters().messages_received == count; });
    // The later half wait, with a deadline so that they are indexed. The others pass messages by.
    std::vector<Operation<Received>> receives(2 * count);
    const bool has_run_out = starve([&] {
      for (Tag tag = 2 * count; tag-- > 0;) receives[tag] = couple.far.recv(tag, {}, {.timeout = 1h});
    });
    for (Tag tag = count; tag < 2 * count; ++tag) couple.near.send(tag, {}).detach();
    for (Tag tag = 0; tag < 2 * count; ++tag) {
      if (receives[tag].status() == Code::out_of_resources) receives[tag] = couple.far.recv(tag, {});
      couple.receiver.progress_until([&] { return couple.sender.worker.progress(), receives[tag].ready(); });
      if (receives[tag].get().tag != tag) FAIL("receive ", tag, " has another's message");
    }
    return has_run_out;
  });
}

TEST_CASE("a handler that there is no memory for says so, and leaves the old one") {
  starve_in_turn([&](auto starve) {
    Couple couple;
    int called = 0;
    couple.receiver.worker.set_default_handler([&](const Message&) { called = 1; });
    Handler handler = [&](const Message&) { called = 2; };
    Status status;
    const bool has_run_out =
        starve([&] { status = thrown_by([&] { couple.receiver.worker.set_handler(9, std::move(handler)); }); });
    CHECK(status == (has_run_out ? Code::out_of_resources : Code::ok));
    couple.near.send_active(9, {}).get();
    couple.receiver.progress_until([&] { return called != 0; });
    CHECK(called == (has_run_out ? 1 : 2));
    return has_run_out;
  });
}

TEST_CASE("a payload that there is no memory to take or refuse leaves its sender told, or can be taken again") {
  for (const bool takes : {true, false}) {
    starve_in_turn([&](auto starve) {
      Couple couple;
      Message kept;
      couple.receiver.worker.set_handler(1, [&](Message message) { kept = std::move(message); });
      Buffer from(1 << 20, 1);
      Buffer to(1 << 20);
      const auto send = couple.near.send_active(1, {}, from.bytes());
      const auto drive_until = [&](auto done) {
        couple.receiver.progress_until([&] { return couple.sender.worker.progress(), done(); });
      };
      drive_until([&] { return static_cast<bool>(kept); });
      // Uses up the spare requests, so that the next must be allocated.
      std::vector<Operation<Received>> others;
      others.reserve(1000);
      {
        const Shortage shortage(0, SIZE_MAX);
        while (others.size() < 1000 && !others.emplace_back(couple.far.recv(1, {})).ready()) {
        }
      }
      Operation<Received> receive;
      const bool has_run_out = starve([&] {
        receive = kept.receive_into(to.bytes());
        if (!takes) kept.refuse();
      });
      const bool is_taken = takes || receive.status() != Code::out_of_resources;
      if (takes && receive.status() == Code::out_of_resources) receive = kept.receive_into(to.bytes());
      drive_until([&] { return send.ready() && receive.ready(); });
      CHECK(send.status() == (is_taken ? Code::ok : Code::refused));
      if (is_taken) CHECK(to.fault(1) == "");
      return has_run_out;
    });
  }
}

}  // namespace heddle::test
