// Notifications, and messages marked `after_prior`.
#include <algorithm>

#include "conformance/side.hpp"

namespace heddle::test {
namespace {

constexpr std::array<std::size_t, 5> ordered_sizes = {0, 8, 5000, 70'000, 4 * large};

/// The client moves data and then says so. The server acts on that at once, with no more progress.
void announce_transfers(Side& side) {
  Window window(side, 4 * large + 8);
  for (const std::size_t size : ordered_sizes) {
    CAPTURE(size);
    const MutableBytes landing = window.memory.bytes().first(size);
    if (side.is_server) {
      for (const Tag tag : {1, 2}) {
        CHECK(side.peer.recv(any_tag, {}).get().tag == tag);
        CHECK(has_pattern(landing, size + tag));
        side.sync();
      }
      CHECK(side.peer.recv(3, {}).wait() == Code::ok);
      wipe(landing);
    } else {
      Buffer data(size, size + 1);
      CHECK(side.peer.put(data.bytes(), window.key, {.notify = 1}).wait() == Code::ok);
      fill(data.bytes(), size + 2);
      side.sync();
      side.peer.put(data.bytes(), window.key).detach();
      CHECK(side.peer.send(2, {}, {.after_prior = true}).wait() == Code::ok);
      side.sync();
      Buffer back(size);
      auto get = side.peer.get(back.bytes(), window.key);
      CHECK(side.peer.send(3, {}, {.after_prior = true}).wait() == Code::ok);
      CHECK(get.status() == Code::ok);
      CHECK(back.fault(size + 2) == "");
    }
    side.sync();
  }
}

}  // namespace

TEST_CASE("a notification, or a message after prior transfers, is seen only once they are done") {
  run_both(announce_transfers);
  run_both(announce_transfers, {{"protocol.one_sided", "false"}});
}

TEST_CASE("a message is never seen after a transfer that was refused or cancelled, until a flush") {
  // More than sockets hold.
  static constexpr auto size_for = [](Side& side) { return side.peer.info().emulated ? large : 12 * large; };
  run_pair(
      [](Side& side) {
        const Window window(side, size_for(side));
        side.sync();
        side.sync_idle();
        for (const Tag tag : {3, 4, 6, 8}) CHECK(side.peer.recv(any_tag, {}).get().tag == tag);
      },
      [](Side& side) {
        const Window window(side, size_for(side));
        Buffer data(size_for(side), 1);
        side.sync();
        CHECK(side.peer.put(data.bytes(), window.key, 1, {.notify = 1}).status() == Code::access_denied);
        const Status refusal = side.peer.send_active(1, {}, Bytes{}, {.after_prior = true}).status();
        CHECK(refusal == Code::prior_failed);
        CHECK(refusal == Mentions{"the key covers"});
        CHECK(side.peer.put(data.bytes(), window.key, {.notify = 2}).status() == Code::prior_failed);
        std::vector<Operation<>> survivors;
        survivors.push_back(side.peer.send(3, {}));
        survivors.push_back(side.peer.flush());

        // The server makes no progress, so this put holds up those behind it.
        survivors.push_back(side.peer.put(data.bytes(), window.key, {.notify = 4}));
        side.linger();
        auto withdrawn = side.peer.put(data.bytes(), window.key, {.notify = 5});
        survivors.push_back(side.peer.send(6, {}));
        const std::array<Bytes, 2> list = {data.bytes().first(5000), data.bytes().last(5000)};
        auto follower = side.peer.send(7, {}, {.after_prior = true});
        auto held_back = side.peer.put(data.bytes(), window.key, {.notify = 9});
        withdrawn.cancel();
        CHECK(withdrawn.status() == Code::cancelled);
        // Its status is never read, and still it holds nothing back after the flush.
        CHECK(held_back.withdraw());
        CHECK(side.peer.put(Gather(list), window.key, 0, {.timeout = 1ms}).wait() == Code::timed_out);
        survivors.push_back(side.peer.flush());
        survivors.push_back(side.peer.send(8, {}, {.after_prior = true}));
        side.sync_idle();
        CHECK(follower.wait() == Code::prior_failed);
        finish_all(survivors);
      },
      {{"protocol.one_sided", "false"}, {"ofi.receive_slots", "8"}, {"verbs.receive_queue", "16"}});
}

TEST_CASE("a flush reports a detached transfer that was refused, or met a full backlog") {
  run_both(
      [](Side& side) {
        Window window(side, large);
        Buffer data(large, 1);
        side.peer.put(data.bytes(), window.key, 1).detach();
        CHECK(side.peer.flush().wait() == Mentions{"a detached transfer failed: cannot put"});
        CHECK(side.peer.flush().wait() == Code::ok);
        // A put might end at once, but a get holds its place in the backlog until there has been progress.
        Buffer in(large);
        auto first = side.peer.get(in.bytes(), window.key);
        side.peer.put(data.bytes(), window.key).detach();
        CHECK(first.wait() == Code::ok);
        CHECK(side.peer.send(1, {}, {.after_prior = true}).status() == Code::prior_failed);
        CHECK(side.peer.flush().wait() == Mentions{"backlog is full"});
        side.sync();
      },
      {{"protocol.backlog", "1"}});
}

TEST_CASE("a notification is never seen after a put that the owner's side refused") {
  run_pair(
      [](Side& side) {
        Window window(side, 1000);
        side.sync_idle();
        window.region = {};
        side.sync_idle();
        CHECK(!side.peer.recv(any_tag, {}).wait().ok());
        CHECK(!side.ending().ok());
        CHECK(window.memory.is_blank());
      },
      [](Side& side) {
        const Window window(side, 1000);
        side.sync_idle();
        side.sync_idle();
        Buffer data = Buffer::on_host(1000, 1);
        auto put = side.peer.put(data.bytes(), window.key, {.notify = 1});
        CHECK(!side.peer.close().wait().ok());
        (void)side.ending();
      },
      {{"close.timeout", "1s"}});
}

}  // namespace heddle::test
