// Lending memory through windows.
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <utility>

#include "rig.hpp"
#include "spy.hpp"

namespace heddle::test {
namespace {

constexpr std::uint32_t for_windows = HEDDLE_ACCESS_LOCAL_WRITE | HEDDLE_ACCESS_WINDOWS;
constexpr std::uint32_t both_ways = HEDDLE_ACCESS_REMOTE_READ | HEDDLE_ACCESS_REMOTE_WRITE;

bool has_windows(const Node& node) {
  REQUIRE_MESSAGE(!node.error, std::string(node.error->message));
  return (node.capabilities.flags & HEDDLE_CAP_WINDOWS) != 0;
}

/// The far end of a link lends the middle third of its memory.
struct Loan {
  static constexpr std::size_t length = 1000;

  explicit Loan(const std::string& path, const Overrides& settings = {}, std::uint32_t access = for_windows)
      : owner(path, settings), link(connect(peer, owner)), registration(owner.pin(memory, access)) {
    REQUIRE_MESSAGE(has_windows(owner), owner.warnings);
  }

  heddle_result try_open(const heddle_work& work, std::uint32_t access, heddle_window*& window) const {
    static heddle_window untouched;
    window = &untouched;
    return owner.table->open_window(link.far.connection, &work, access, &window);
  }

  heddle_window* open(const heddle_work& work, std::uint32_t access = both_ways) {
    heddle_window* window = nullptr;
    run_until({&owner}, [&] { return try_open(work, access, window) == HEDDLE_OK; });
    return window;
  }

  heddle_work lent(std::uint32_t flags = 0) {
    return {.data = &memory[length], .length = length, .registration = registration, .flags = flags};
  }

  /// Sends the message after which the peer may use the window.
  heddle_window* offer(std::uint32_t access = both_ways) {
    heddle_window* window = open(lent(HEDDLE_POST_MORE), access);
    REQUIRE(window);
    run_until({&owner}, [&] { return link.far.inject(pattern(16, 0)) == HEDDLE_OK; });
    run_until({&owner, &peer}, [&] { return !link.near.messages.empty(); });
    link.near.messages.clear();
    return window;
  }

  /// Returns what the peer knows of it.
  heddle_window close(heddle_window* window) {
    link.far.completed.clear();
    run_until({&owner}, [&] { return owner.table->close_window(link.far.connection, window, window) == HEDDLE_OK; });
    run_until({&owner}, [&] { return link.far.error || std::ranges::count(link.far.completed, window) == 1; });
    REQUIRE_MESSAGE(!link.far.error, std::string(link.far.error->message));
    const heddle_window known = *window;
    owner.table->free_window(window);
    return known;
  }

  /// Whether the peer's device can move `length` bytes between `copy` and that address.
  bool moves(End& end, decltype(heddle_provider::read) call, heddle_window at) {
    const heddle_work work{copy.data(), length, copy_registration, at.remote_address, at.remote_key, this};
    end.completed.clear();
    run_until({&peer}, [&] { return call(end.connection, &work) == HEDDLE_OK; });
    run_until({&peer}, [&] { return end.error || !end.completed.empty(); });
    if (end.error) CHECK(end.error->cause == HEDDLE_CAUSE_ACCESS);
    return !end.error;
  }
  bool reads(heddle_window at) { return moves(link.near, peer.table->read, at); }
  bool writes(heddle_window at) { return moves(link.near, peer.table->write, at); }

  Data memory = pattern(3 * length, 1);
  Data copy = Data(length);
  Node peer{"generic"};
  Node owner;
  Link link;
  const heddle_registration* registration;
  const heddle_registration* copy_registration = peer.pin(copy, HEDDLE_ACCESS_LOCAL_WRITE);
};

TEST_SUITE_BEGIN("softnic");

TEST_CASE("a peer reads and writes the bytes of a window, whatever the address of its registration") {
  for (const std::string& path : paths()) {
    for (const std::uint32_t access : {for_windows, for_windows | HEDDLE_ACCESS_REMOTE_ONLY}) {
      INFO(path, " ", access);
      Loan loan(path, {}, access);
      Data expected = loan.memory;
      heddle_window* window = loan.offer();
      REQUIRE(loan.reads(*window));
      CHECK(std::ranges::equal(loan.copy, std::span(expected).subspan(Loan::length, Loan::length)));
      std::ranges::fill(loan.copy, 7);
      std::ranges::copy(loan.copy, &expected[Loan::length]);
      REQUIRE(loan.writes(*window));
      loan.close(window);
      CHECK(loan.memory == expected);
    }
  }
}

TEST_CASE("a window is refused to another range, right or peer, and once it is closed") {
  using Attempt = bool (*)(Loan&, heddle_window*&);
  const std::array<std::pair<std::string, Attempt>, 7> attempts{{
      {"a byte before",
       [](Loan& it, heddle_window*& at) { return it.reads({at->remote_address - 1, at->remote_key}); }},
      {"a byte after", [](Loan& it, heddle_window*& at) { return it.reads({at->remote_address + 1, at->remote_key}); }},
      {"a write", [](Loan& it, heddle_window*& at) { return it.writes(*at); }},
      {"its registration's key",
       [](Loan& it, heddle_window*& at) { return it.reads({at->remote_address, it.registration->remote_key}); }},
      {"another peer",
       [](Loan& it, heddle_window*& at) {
         return it.moves(connect(it.peer, it.owner).near, it.peer.table->read, *at);
       }},
      {"closed", [](Loan& it, heddle_window*& at) { return it.reads(it.close(std::exchange(at, nullptr))); }},
      {"opened again",
       [](Loan& it, heddle_window*& at) {
         const heddle_window old = it.close(at);
         at = it.offer();
         return it.reads(old);
       }},
  }};
  for (const std::string& path : paths()) {
    for (const auto& attempt : attempts) {
      INFO(path, ": ", attempt.first);
      Loan loan(path);
      heddle_window* window = loan.offer(HEDDLE_ACCESS_REMOTE_READ);
      CHECK_FALSE(attempt.second(loan, window));
      CHECK(loan.memory == pattern(3 * Loan::length, 1));
      CHECK(loan.copy == Data(Loan::length));
      loan.link.far.disconnect();
      if (window) loan.owner.table->free_window(window);
    }
  }
}

// The software NIC fails the run if the WQE behind a UMR has no fence, or if the ring overruns.
TEST_CASE("a stream of windows allocates one, and any kind of work may follow a bind or an invalidate") {
  for (const std::string& path : paths()) {
    for (const char* inline_bytes : {"16", "220"}) {
      INFO(path, " ", std::string(inline_bytes));
      Spy spy;
      Loan loan(path, {{"verbs.send_queue", "16"}, {"verbs.inline", inline_bytes}});
      const heddle_provider& table = *loan.owner.table;
      heddle_connection* const connection = loan.link.far.connection;
      const heddle_registration* target = loan.peer.pin(loan.copy, HEDDLE_ACCESS_REMOTE_WRITE);
      const heddle_short_write write{loan.memory.data(), 8, target->remote_address, target->remote_key};
      const std::array writes{write, write, write};
      const auto post = [&](int kind) {
        if (kind == 0) return loan.link.far.inject(pattern(loan.owner.capabilities.max_inject, 0)) == HEDDLE_OK;
        if (kind == 1) return table.flush(connection, &spy) == HEDDLE_OK;
        if (kind == 2 && table.inject_writes) return table.inject_writes(connection, writes.data(), 3, 8) != 0;
        return kind == 4 ||
               table.inject_write(connection, write.data, 8, write.remote_address, write.remote_key, 0) == HEDDLE_OK;
      };
      const int allocated = spy.windows;
      for (int round = 0; round < 25; ++round) {
        heddle_window* window = loan.open(loan.lent(round % 2 * HEDDLE_POST_MORE));
        if (!window) FAIL("no window");
        run_until({&loan.owner}, [&] { return post(round % 5); });
        loan.close(window);
        run_until({&loan.owner}, [&] { return post(round / 5); });
      }
      CHECK(spy.windows == allocated);
    }
  }
}

TEST_CASE("only those binds are signalled that the send window needs") {
  Spy spy;
  Loan loan("generic");
  for (int round = 0; round < 8; ++round) loan.close(loan.offer());  // which widens the send window
  int signalled = 0;
  spy.on_post = [&](const ibv_send_wr& request) {
    signalled += request.opcode == IBV_WR_BIND_MW && (request.send_flags & IBV_SEND_SIGNALED) != 0;
  };
  for (int round = 0; round < 8; ++round) loan.close(loan.offer());
  CHECK(signalled == 0);
}

TEST_CASE("a bind waits behind a send that the peer has no slot for") {
  for (const std::string& path : paths()) {
    INFO(path);
    Loan loan(path);
    Node slow("generic", {{"verbs.receive_queue", "16"}});
    const Link link = connect(loan.owner, slow);
    constexpr std::size_t count = 20;
    for (std::size_t i = 0; i < count; ++i)
      run_until({&loan.owner}, [&] { return link.near.inject(pattern(16, i)) == HEDDLE_OK; });
    heddle_window* window = nullptr;
    const heddle_work lent = loan.lent();
    REQUIRE(loan.owner.table->open_window(link.near.connection, &lent, both_ways, &window) == HEDDLE_OK);
    REQUIRE(loan.owner.table->flush(link.near.connection, &slow) == HEDDLE_OK);
    run_until({&loan.owner, &slow}, [&] { return link.near.error || !link.near.completed.empty(); });
    CHECK_MESSAGE(!link.near.error, std::string(link.near.error->message));
    link.near.disconnect();
    if (window) loan.owner.table->free_window(window);
  }
}

// The software NIC fails the run if memory is deregistered under a window.
TEST_CASE("memory may be deregistered when disconnect returns, or when a close comes back, with binds still queued") {
  for (const std::string& path : paths()) {
    for (const bool disconnects : {true, false}) {
      INFO(path, " ", disconnects);
      Spy spy;
      Loan loan(path, {{"verbs.ack_timeout", "14"}, {"verbs.retries", "1"}});
      End& end = loan.link.far;
      for (int round = 0; round < 8; ++round) loan.close(loan.offer());
      heddle_registration* registration = nullptr;
      heddle_error error{};
      REQUIRE(end.table->register_memory(loan.owner.transport, loan.memory.data(), loan.memory.size(), for_windows,
                                         &registration, &error) == HEDDLE_OK);
      loan.registration = registration;
      std::vector windows{loan.offer()};
      loan.link.near.disconnect();
      run_until({&loan.peer}, [&] { return loan.link.near.released; });
      REQUIRE(end.inject(pattern(16, 0), HEDDLE_POST_MORE) == HEDDLE_OK);  // holds up all that follows
      if (heddle_window* queued = nullptr; loan.try_open(loan.lent(), both_ways, queued) == HEDDLE_OK && queued)
        windows.push_back(queued);
      // On a slow host the retries may have run out by now.
      const bool closes = end.table->close_window(end.connection, windows.front(), &spy) == HEDDLE_OK;
      if (closes && !disconnects) {
        run_until({&loan.owner}, [&] { return !end.returned.empty(); });
      } else {
        end.disconnect();
      }
      end.table->deregister(registration);
      CHECK(spy.still_in_use == 0);
      for (heddle_window* window : windows) end.table->free_window(window);

      if (!end.disconnected) end.disconnect();
      run_until({&loan.owner}, [&] { return end.released; });
      CHECK(end.returned.size() == (closes ? 1 : 0));
      CHECK(loan.owner.warnings == "");
    }
  }
}

TEST_CASE("no window is given for a registration that takes none, or when the device gives no more") {
  for (const std::string& path : paths()) {
    INFO(path);
    Spy spy;
    Loan loan(path);
    heddle_work plain = loan.lent();
    plain.registration = loan.owner.pin(loan.memory, HEDDLE_ACCESS_LOCAL_WRITE);
    CHECK(loan.open(plain) == nullptr);

    spy.window_error = ENOMEM;
    heddle_window* pooled = loan.offer();
    CHECK(loan.open(loan.lent()) == nullptr);
    CHECK(loan.owner.log_text == Mentions{"cannot allocate a memory window"});
    spy.window_error = 0;
    heddle_window* fresh = loan.offer();
    CHECK(loan.reads(*fresh));
    CHECK(loan.reads(*pooled));
    loan.close(pooled);
    loan.close(fresh);
  }
}

TEST_CASE("windows that fail their self-test are not claimed, and the transport works without them") {
  for (const std::string& path : paths()) {
    INFO(path);
    Spy spy;
    spy.window_error = ENOSPC;
    Node node(path);
    CHECK_FALSE(has_windows(node));
    CHECK(node.capabilities.path == path);
    CHECK(node.warnings == Mentions{"uses no memory windows"});
    CHECK(node.warnings == Mentions{"at a bind: no memory window could be allocated"});
    exchange(node, node, connect(node, node));
  }
}

TEST_CASE("windows that cannot be tested are not claimed") {
  Spy spy;
  spy.pkey = 0x7fff;
  const Node node("generic");
  CHECK_FALSE(has_windows(node));
  CHECK(node.log_text == Mentions{"cannot reach itself to test them"});
}

TEST_CASE("another maker's windows are claimed only if they refuse a byte too many") {
  Spy spy;
  spy.is_foreign = true;
  Loan loan("generic");
  heddle_window* window = loan.offer();
  CHECK(loan.reads(*window));
  loan.close(window);

  spy.on_post = [](const ibv_send_wr& request) {
    if (request.opcode == IBV_WR_BIND_MW && request.bind_mw.bind_info.length % 2 == 1)
      ++const_cast<ibv_send_wr&>(request).bind_mw.bind_info.length;
  };
  const Node lax("generic");
  CHECK_FALSE(has_windows(lax));
  CHECK(lax.warnings == Mentions{"one byte more than a window has: the device allowed it"});
}

TEST_SUITE_END();

TEST_CASE("a window has up to 2 GiB" * doctest::test_suite("odp-enough")) {
  constexpr std::size_t most = std::size_t{2} << 30;
  void* const space = mmap(nullptr, most + 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  REQUIRE(space != MAP_FAILED);
  for (const std::string& path : paths()) {
    Loan loan(path);
    const std::span bytes(static_cast<std::uint8_t*>(space), most + 1);
    heddle_work work{space, most + 1, loan.owner.pin(bytes, for_windows | HEDDLE_ACCESS_ON_DEMAND)};
    CHECK(loan.open(work) == nullptr);
    work.length = most;
    heddle_window* window = loan.open(work);
    REQUIRE(window);
    loan.close(window);
  }
  munmap(space, most + 1);
}

TEST_CASE("Soft-RoCE's windows are not used" * doctest::test_suite("softroce")) {
  const Node node("auto");
  CHECK_FALSE(has_windows(node));
  CHECK(node.log_text == Mentions{"Soft-RoCE lets a peer reach beyond a window's bounds"});
}

TEST_CASE("a device without windows says so, and not as a warning" * doctest::test_suite("host-mixed")) {
  const Node node("auto", {{"verbs.device", "modest"}});
  CHECK_FALSE(has_windows(node));
  CHECK(node.log_text == Mentions{"modest uses no memory windows"});
  CHECK(node.warnings == "");
}

}  // namespace
}  // namespace heddle::test
