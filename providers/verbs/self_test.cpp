#include "self_test.hpp"

#include <fmt/core.h>
#include <poll.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <span>
#include <vector>

namespace heddle::verbs {
namespace {

using namespace std::chrono_literals;

constexpr std::chrono::milliseconds step_limit = 2s;
constexpr std::size_t piece = HEDDLE_MIN_MESSAGE;
constexpr std::size_t short_length = 8;  // fits one block, and comes back within the CQE

class Loopback {
 public:
  /// `access` holds HEDDLE_ACCESS_* bits.
  Loopback(OpenPath& path, std::uint32_t access)
      : path_(path),
        table_(*path.table),
        tries_atomics_((access & HEDDLE_ACCESS_REMOTE_ATOMIC) != 0),
        registration_(path.transport->queues().shared_device(), memory_, HEDDLE_ACCESS_LOCAL_WRITE | access) {
    for (std::size_t i = 0; i < piece; ++i) memory_[i] = static_cast<std::byte>(i * 7 + 1);
  }
  Loopback(const Loopback&) = delete;
  Loopback& operator=(const Loopback&) = delete;
  ~Loopback() {
    if (connection_) path_.transport.reset();  // the device must let go of our memory first
  }

  void run() {
    heddle_capabilities limits{};
    path_.transport->queues().describe(limits);
    connect();
    check_send();
    for (const std::size_t length : {short_length, piece}) {
      if (limits.max_inject != 0)
        check_inject(std::min<std::size_t>(sizeof(heddle_header) + length, limits.max_inject));
      if (limits.max_inject_write != 0) check_inject_write(std::min<std::size_t>(length, limits.max_inject_write));
      check_transfer("a write", table_.write, source(length), target(length));
      check_transfer("a read", table_.read, target(length), source(length));
    }
    if (tries_atomics_) check_atomic();
    disconnect();
  }

  /// The second bind takes the same window, and so succeeds only if the first was invalidated.
  void run_windows() {
    connect();
    check_window("a read through a window", table_.read, target(piece), source(piece), HEDDLE_ACCESS_REMOTE_READ);
    check_window("a write through a window", table_.write, source(piece), target(piece), HEDDLE_ACCESS_REMOTE_WRITE);
    // A refusal shows in a card's error counters. A ConnectX is spared that, since its windows are keys like any other.
    if (path_.transport->queues().device().is_mellanox()) return disconnect();
    check_window_bounds();
  }

 private:
  using Bytes = std::span<std::byte>;

  void connect() {
    connection_ = &path_.transport->create_connection(this);
    connection_->connect(connection_->address());
    await("connecting", [&] { return seen_[HEDDLE_EVENT_CONNECTED] != 0; });
  }

  void disconnect() {
    connection_->disconnect();
    await("teardown", [&] { return seen_[HEDDLE_EVENT_RELEASED] != 0; });
    connection_ = nullptr;
  }

  Bytes source(std::size_t length) { return Bytes(memory_).first(std::min(length, piece)); }
  Bytes target(std::size_t length) { return Bytes(memory_).subspan(piece, length); }
  static std::uint64_t address(Bytes bytes) { return reinterpret_cast<std::uintptr_t>(bytes.data()); }

  heddle_work work(Bytes local, Bytes remote) {
    return {local.data(), local.size(), &registration_, address(remote), registration_.remote_key, this, 0};
  }

  void check_send() {
    const heddle_work message = work(source(piece), {});
    complete("a send", [&] { return table_.send(connection_, &message); });
    expect_message("a send", source(piece));
  }

  void check_inject(std::size_t length) {
    const Bytes message = source(length);
    heddle_header header{};
    std::memcpy(&header, message.data(), sizeof header);
    const Bytes payload = message.subspan(sizeof header);
    post("an inline send", [&] { return table_.inject(connection_, header, payload.data(), payload.size(), 0); });
    expect_message("an inline send", message);
  }

  void check_inject_write(std::size_t length) {
    // With its doorbell deferred, the device fetches it from the ring, where the lone WQEs go by BlueFlame.
    post("an inline write", [&] {
      return table_.inject_write(connection_, memory_.data(), length, address(target(length)), registration_.remote_key,
                                 HEDDLE_POST_MORE);
    });
    expect_copy("an inline write", length);
  }

  void check_transfer(const char* step, decltype(heddle_provider::write) call, Bytes local, Bytes remote) {
    const heddle_work transfer = work(local, remote);
    complete(step, [&] { return call(connection_, &transfer); });
    expect_copy(step, local.size());
  }

  heddle_window* open_window(Bytes bytes, std::uint32_t access) {
    const heddle_work lent = work(bytes, {});
    heddle_window* window = nullptr;
    post("a bind", [&] { return table_.open_window(connection_, &lent, access, &window); });
    if (!window) fail("a bind", "no memory window could be allocated");
    return window;
  }

  heddle_work work_through(const heddle_window& window, Bytes local) {
    return {local.data(), local.size(), &registration_, window.remote_address, window.remote_key, this, 0};
  }

  void check_window(const char* step, decltype(heddle_provider::write) call, Bytes local, Bytes remote,
                    std::uint32_t access) {
    heddle_window* window = open_window(remote, access);
    const heddle_work transfer = work_through(*window, local);
    complete(step, [&] { return call(connection_, &transfer); });
    expect_copy(step, local.size());
    complete("an invalidate", [&] { return table_.close_window(connection_, window, this); });
    table_.free_window(window);
  }

  /// This breaks the connection, and so also ends it.
  void check_window_bounds() {
    const char* step = "a read of one byte more than a window has";
    heddle_window* window = open_window(source(piece - 1), HEDDLE_ACCESS_REMOTE_READ);
    const heddle_work excess = work_through(*window, target(piece));
    const std::size_t completed = seen_[HEDDLE_EVENT_COMPLETED];
    post(step, [&] { return table_.read(connection_, &excess); });
    expects_failure_ = true;
    await(step, [&] { return seen_[HEDDLE_EVENT_FAILED] != 0 || seen_[HEDDLE_EVENT_COMPLETED] != completed; });
    if (seen_[HEDDLE_EVENT_FAILED] == 0) fail(step, "the device allowed it");
    disconnect();
    table_.free_window(window);
  }

  /// A compare-and-swap, which has both operands. The word is unlike its reverse, so a wrong byte order shows.
  void check_atomic() {
    std::uint64_t old = 0;
    const Bytes word = source(sizeof old);
    std::memcpy(&old, word.data(), sizeof old);
    const std::uint64_t next = old + 1;
    const heddle_work swap = work(target(sizeof old), word);
    complete("an atomic", [&] { return table_.atomic(connection_, &swap, HEDDLE_ATOMIC_COMPARE_SWAP, next, old); });
    if (std::memcmp(word.data(), &next, sizeof next) != 0) fail("an atomic", "it stored the wrong value");
    if (std::memcmp(swap.data, &old, sizeof old) != 0) fail("an atomic", "it gave the wrong old value");
  }

  void expect_message(const char* step, Bytes sent) {
    await(step, [&] { return !message_.empty(); });
    if (!std::ranges::equal(message_, sent)) fail(step, "the wrong bytes arrived");
    message_.clear();
  }

  void expect_copy(const char* step, std::size_t length) {
    complete(step, [&] { return table_.flush(connection_, this); });
    if (!std::ranges::equal(source(length), target(length))) fail(step, "the wrong bytes arrived");
    std::ranges::fill(target(length), std::byte{});
  }

  template <class Post>
  void post(const char* step, Post call) {
    await(step, [&] { return call() == HEDDLE_OK; });
  }

  template <class Post>
  void complete(const char* step, Post call) {
    const std::size_t before = seen_[HEDDLE_EVENT_COMPLETED];
    post(step, call);
    await(step, [&] { return seen_[HEDDLE_EVENT_COMPLETED] != before; });
  }

  template <class Condition>
  void await(const char* step, Condition done) {
    const Clock::time_point deadline = Clock::now() + step_limit;
    constexpr int max_rounds = 100'000;
    for (int round = 0; !done(); ++round) {
      if (round == max_rounds) fail(step, "the device keeps waking us without a result");
      // The deadline is judged only when there is nothing to do, so a process that was stopped first catches up.
      if (take_events(step) != 0 || !path_.transport->arm()) continue;
      if (!sleep_until(deadline))
        fail(step, fmt::format("the device raised no event within {} ms", step_limit.count()));
    }
  }

  /// Returns false if the deadline came first.
  bool sleep_until(Clock::time_point deadline) {
    pollfd descriptor{.fd = path_.transport->queues().waiter().descriptor(), .events = POLLIN};
    for (;;) {
      const auto left = std::max(std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now()), 0ms);
      const int ready = ::poll(&descriptor, 1, static_cast<int>(left.count()));
      if (ready >= 0 || left == 0ms) return ready > 0;
    }
  }

  std::size_t take_events(const char* step) {
    std::array<heddle_event, 8> events{};
    const std::size_t count = table_.poll(path_.transport.get(), events.data(), events.size());
    for (const heddle_event& event : std::span(events).first(count)) {
      ++seen_[event.kind];
      if (event.kind == HEDDLE_EVENT_FAILED && !expects_failure_)
        fail(step, static_cast<const heddle_error*>(event.data)->message);
      if (event.kind != HEDDLE_EVENT_MESSAGE) continue;
      if (event.length > piece) fail(step, "the message has the wrong length");
      const auto* bytes = static_cast<const std::byte*>(event.data);
      message_.assign(bytes, bytes + event.length);
    }
    return count;
  }

  [[noreturn]] void fail(const char* step, std::string_view problem) const {
    throw Failure(HEDDLE_CAUSE_OTHER, fmt::format("the {} path failed its self-test on {} at {}: {}", path_.name,
                                                  path_.transport->queues().route().place(), step, problem));
  }

  OpenPath& path_;
  const heddle_provider& table_;
  bool tries_atomics_;
  bool expects_failure_ = false;
  UnforkedPages pages_{2 * piece};
  Bytes memory_ = pages_.bytes();
  Registration registration_;
  Connection* connection_ = nullptr;
  std::array<std::size_t, HEDDLE_EVENT_OUTAGE + 1> seen_{};
  std::vector<std::byte> message_;
};

}  // namespace

void run_self_test(OpenPath& path, bool on_demand) {
  std::uint32_t access = HEDDLE_ACCESS_REMOTE_READ | HEDDLE_ACCESS_REMOTE_WRITE;
  if (on_demand) {
    access |= HEDDLE_ACCESS_ON_DEMAND;
  } else if (path.transport->queues().device().has_atomics()) {
    access |= HEDDLE_ACCESS_REMOTE_ATOMIC;
  }
  Loopback(path, access).run();
}

void run_window_test(OpenPath& path) { Loopback(path, HEDDLE_ACCESS_WINDOWS).run_windows(); }

}  // namespace heddle::verbs
