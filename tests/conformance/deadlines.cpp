// Timeouts, against a peer that is stopped or silent.
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <deque>

#include "conformance/side.hpp"

namespace heddle::test {
namespace {

constexpr Options soon{.timeout = 30ms};
const Overrides short_grace = {{"peer.grace", "100ms"}};

/// Keeps the other process stopped.
class Pause {
 public:
  explicit Pause(Side& side) : other_(side.trade(::getpid())) {
    side.sync();
    REQUIRE(::kill(other_, SIGSTOP) == 0);
  }
  Pause(const Pause&) = delete;
  Pause& operator=(const Pause&) = delete;
  ~Pause() { ::kill(other_, SIGCONT); }

  /// The other process's part. It makes no progress until our next `sync_idle`.
  static void undergo(Side& side) {
    side.trade(::getpid());
    side.sync();
    side.sync_idle();
  }

 private:
  pid_t other_;
};

void blank(Buffer& buffer) { overwrite(buffer.bytes(), Buffer(buffer.bytes().size()).bytes()); }

}  // namespace

TEST_CASE("C2: with the peer stopped, what has not started times out, and the connection lives on") {
  run_pair(
      [](Side& side) {
        Pause::undergo(side);
        for (int i = 0; i < 40; ++i) REQUIRE(side.peer.recv(any_tag, {}).get().tag == 1);
        CHECK(side.peer.recv(any_tag, {}).get().tag == 3);
        CHECK(side.peer.send(4, {}).wait() == Code::ok);
      },
      [](Side& side) {
        Buffer spare(8);
        std::vector<Operation<>> sends;
        {
          const Pause pause(side);
          const auto start = std::chrono::steady_clock::now();
          const Status expiry = side.peer.recv(4, spare.bytes(), soon).wait();
          CHECK(std::chrono::steady_clock::now() - start >= soon.timeout);
          CHECK(expiry == Code::timed_out);
          CHECK(expiry == Mentions{"30 ms"});
          for (int i = 0; i < 40; ++i) sends.push_back(side.peer.send(1, {}));
          std::array receives = {side.worker->recv(any_tag, spare.bytes(), soon), side.worker->probe(any_tag, soon)};
          std::array others = {side.peer.send(2, {}, {.timeout = soon.timeout}), side.peer.flush(soon),
                               side.peer.closed(soon)};
          std::array dials = {side.listener.accept(soon), side.worker->accept(soon),
                              side.worker->connect(side.address, {.timeout = soon.timeout})};
          for (auto& each : receives) CHECK(each.wait() == Code::timed_out);
          for (auto& each : others) CHECK(each.wait() == Code::timed_out);
          for (auto& each : dials) CHECK(each.wait() == Code::timed_out);
          CHECK(side.peer.counters().timeouts == 3);
        }
        side.sync_idle();
        CHECK(side.peer.send(3, {}, {.timeout = 1h}).wait() == Code::ok);
        CHECK(side.peer.recv(4, {}, {.timeout = 1h}).wait() == Code::ok);
        finish_all(sends);
        CHECK(spare.is_blank());
      },
      {{"protocol.unexpected_budget", "4KiB"}, {"protocol.offers", "8"}});
}

TEST_CASE("C2: a stopped peer that may read a send that has timed out loses its connection after its grace") {
  run_pair(
      [](Side& side) {
        Buffer in(large);
        auto receive = side.peer.recv(1, in.bytes());
        Pause::undergo(side);
        if (receive.wait() != Code::withdrawn) CHECK(receive.status() == Code::peer_lost);
        CHECK(!are_equal(in.bytes().first(64), Buffer(64, 2).bytes()));
        if (side.trade(false)) CHECK(side.ending() == Mentions{"peer.grace, 100 ms"});
      },
      [](Side& side) {
        Buffer out = Buffer::on_host(large, 1);
        // Otherwise the send is copied, and the peer holds nothing.
        const bool is_lent = side.peer.info().abortable && side.peer.info().transfer_limit != 0;
        {
          const Pause pause(side);
          auto other = side.peer.recv(2, {});
          const auto start = std::chrono::steady_clock::now();
          const Status expiry = side.peer.send(1, out.bytes(), {.timeout = soon.timeout}).wait();
          CHECK(expiry == Code::timed_out);
          CHECK(other.status() == (is_lent ? Code::aborted : Code::pending));
          if (is_lent) CHECK(expiry == Mentions{side.peer.info().peer_address});
          if (is_lent) CHECK(std::chrono::steady_clock::now() - start >= soon.timeout + 100ms);
          fill(out.bytes(), 2);
        }
        side.sync_idle();
        side.trade(is_lent);
        if (is_lent) CHECK(side.ending() == Code::aborted);
      },
      short_grace);
}

TEST_CASE("C2: the longest eager sends that an abort ends arrive as they were posted, or not at all") {
  constexpr std::uint64_t count = 12;
  run_pair(
      [](Side& side) {
        Buffer in(large);
        Pause::undergo(side);
        for (std::uint64_t tag = 0; tag < count; ++tag) {
          auto receive = side.peer.recv(tag, in.bytes());
          if (!receive.wait().ok()) break;
          CHECK(has_pattern(in.bytes().first(receive.result().length), tag));
        }
        side.sync();
        (void)side.ending();
      },
      [](Side& side) {
        std::deque<Buffer> buffers;
        std::vector<Operation<>> sends;
        {
          const Pause pause(side);
          for (std::uint64_t tag = 0; tag < count; ++tag) {
            Buffer& out = buffers.emplace_back(side.peer.info().rendezvous_threshold - 1, tag);
            sends.push_back(side.peer.send(tag, out.bytes()));
          }
          side.peer.abort();
          for (std::uint64_t tag = 0; tag < count; ++tag) {
            CHECK(sends[tag].wait() != Code::pending);
            fill(buffers[tag].bytes(), count);
          }
        }
        side.sync_idle();
        side.sync();
        CHECK(side.ending() == Code::aborted);
      },
      {{"protocol.rendezvous_threshold", "auto"}});
}

TEST_CASE("C6: late data for a get, a batch or a receive that timed out lands nowhere") {
  static constexpr std::size_t size = 16 * large;
  for (const int kind : {0, 1, 2}) {
    CAPTURE(kind);
    run_pair(
        [](Side& side) {
          Buffer source(size, 1);
          Region region = side.worker->expose(source.bytes(), Access::read);
          side.trade_keys(region.key_for(side.peer));
          auto send = side.peer.send(1, source.bytes());
          Pause::undergo(side);
          side.sync();
          side.peer.abort();
          (void)side.ending();
        },
        [kind](Side& side) {
          const Key key = side.trade_keys({});
          CHECK(side.peer.probe(1).get().length == size);
          Buffer in(size);
          {
            const Pause pause(side);
            // A card serves a stopped process too, so only its first moment is sure to find the transfer unfinished.
            const bool may_be_card =
                side.peer.info().transfer_limit != 0 && !side.peer.info().provider.ends_with("tcp");
            const Options limit{.timeout = may_be_card ? 0ms : soon.timeout};
            const std::array gets = {Get{in.bytes().first(large), key}, Get{in.bytes().subspan(large), key, large}};
            const Status outcome = kind == 0   ? side.peer.get(in.bytes(), key, limit).wait()
                                   : kind == 1 ? side.peer.get_batch(gets, limit).wait()
                                               : side.peer.recv(1, in.bytes(), limit).wait();
            if (outcome.ok() && may_be_card) {
              CHECK(in.fault(1) == "");
            } else {
              CHECK(outcome == Code::timed_out);
            }
            blank(in);
          }
          side.sync_idle();
          side.linger();
          side.sync();
          (void)side.ending();
          CHECK(in.is_blank());
        },
        short_grace);
  }
}

TEST_CASE("C2: a put and a get keep their deadlines with the peer stopped, though its provider may hold their work") {
  for (const bool puts : {false, true}) {
    CAPTURE(puts);
    run_pair(
        [](Side& side) {
          const Window window(side, 16 * large);
          Pause::undergo(side);
          side.sync();
          side.peer.abort();
          (void)side.ending();
        },
        [puts](Side& side) {
          Window window(side, 16 * large);
          // A provider that cannot abort one connection might otherwise get its work back by closing all.
          const auto bystanders = side.dial_self();
          const MutableBytes bytes = window.memory.bytes();
          Operation<> transfer;
          {
            const Pause pause(side);
            transfer = puts ? side.peer.put(bytes, window.key, {.timeout = soon.timeout})
                            : side.peer.get(bytes, window.key, soon);
            const Status outcome = transfer.wait_for(10s);
            // A card serves a stopped process too.
            if (!outcome.ok() || side.peer.info().provider.ends_with("tcp")) CHECK(outcome == Code::timed_out);
          }
          side.sync_idle();
          side.sync();
          (void)side.ending();
        },
        short_grace);
  }
}

TEST_CASE("transfers with a deadline that is kept move every byte, and an answer that came in time counts") {
  run_both([](Side& side) {
    Window window(side, large);
    Buffer out(large, 1);
    Buffer in(large);
    auto send = side.peer.send(1, out.bytes(), {.timeout = 1h});
    CHECK(side.worker->recv(1, in.bytes(), {.timeout = 1h}).wait() == Code::ok);
    CHECK(side.peer.put(in.bytes(), window.key, {.notify = 2, .timeout = 1h}).wait() == Code::ok);
    CHECK(side.peer.flush({.timeout = 1h}).wait() == Code::ok);
    blank(in);
    CHECK(side.peer.get(in.bytes(), window.key, {.timeout = 1h}).wait() == Code::ok);
    CHECK(in.fault(1) == "");
    CHECK(side.peer.recv(2, {}).wait() == Code::ok);
    CHECK(send.wait() == Code::ok);

    side.sync();
    side.sync_idle();
    if (side.is_server) {
      auto overdue = side.peer.recv(3, {}, {.timeout = 1ns});
      side.sync_idle();
      side.sync_idle();
      CHECK(overdue.wait() == Code::ok);
    } else {
      side.sync_idle();
      side.peer.send(3, {}).detach();
      for (int i = 0; i < 6; ++i) side.linger();
      side.sync_idle();
    }
  });
}

TEST_CASE("C2: an atomic, a notification and a close each keep their deadline when the peer is stopped") {
  for (const int kind : {0, 1, 2}) {
    CAPTURE(kind);
    run_pair(
        [kind](Side& side) {
          const Window window = Window::for_atomics(side, 16 * large);
          Pause::undergo(side);
          side.sync();
          CHECK(side.ending() == (kind == 2 ? Code::ok : Code::peer_lost));
        },
        [kind](Side& side) {
          Window window = Window::for_atomics(side, 16 * large);
          {
            const Pause pause(side);
            const Status outcome =
                kind == 0 ? side.peer.fetch_add(window.key, Window::aligned, 1, soon).wait()
                : kind == 1
                    ? side.peer.put(window.memory.bytes(), window.key, {.notify = 1, .timeout = soon.timeout}).wait()
                    : side.peer.close(soon).wait();
            CHECK(outcome == Code::timed_out);
          }
          side.sync_idle();
          if (kind == 0) CHECK(side.peer.fetch_add(window.key, Window::aligned, 0).wait() == Code::ok);
          side.sync();
          side.peer.abort();
          CHECK(side.ending() == (kind == 2 ? Code::timed_out : Code::aborted));
        },
        {{"protocol.one_sided", "false"}, {"peer.grace", "100ms"}});
  }
}

}  // namespace heddle::test
