// Active messages.
#include <algorithm>
#include <array>
#include <deque>

#include "conformance/side.hpp"

namespace heddle::test {
namespace {

/// Keeps every message for `id`.
void collect(Side& side, HandlerId id, std::deque<Message>& messages) {
  side.worker->set_handler(id, [&](Message message) { messages.push_back(std::move(message)); });
}

}  // namespace

TEST_CASE("a handler gets the header and a payload of any size, and can reply") {
  run_pair(
      [](Side& side) {
        const std::vector<std::size_t> sizes = side.sizes();
        std::size_t handled = 0;
        side.worker->set_handler(65535, [&](Message message) {
          const std::size_t size = sizes.at(handled);
          CHECK(message.handler() == 65535);
          CHECK(message.sender_id() == side.peer.id());
          CHECK(message.size() == size);
          CHECK(message.header().size() == handled % 3 * max_header / 2);
          CHECK(has_pattern(message.header(), ~size));
          if (message.payload()) CHECK(has_pattern(*message.payload(), size));
          auto in = std::make_shared<Buffer>(size);
          message.receive_into(in->bytes())
              .then([in, size, sender = message.sender()](const Status& status, Received got) mutable {
                CHECK(status == Code::ok);
                CHECK(got.length == size);
                CHECK(in->fault(size) == "");
                sender.send_active(0, bytes_of(size)).detach();
              });
          ++handled;
        });
        side.sync();
        CHECK(handled == sizes.size());
      },
      [](Side& side) {
        std::deque<Message> replies;
        collect(side, 0, replies);
        std::size_t sent = 0;
        for (const std::size_t size : side.sizes()) {
          Buffer header = Buffer::on_host(sent++ % 3 * max_header / 2, ~size);
          Buffer payload(size, size);
          auto send = side.peer.send_active(65535, header.bytes(), payload.bytes());
          wipe(header.bytes());
          REQUIRE(send.wait() == Code::ok);
          side.progress_until([&] { return !replies.empty(); });
          CHECK(std::ranges::equal(replies.front().header(), bytes_of(size)));
          replies.pop_front();
        }
        side.sync();
      });
}

TEST_CASE("messages wait for their handler in order, and a payload can be taken later, cut short or refused") {
  run_pair(
      [](Side& side) {
        side.progress_until([&] { return side.log == Mentions{"wait for handler 7"}; });
        std::deque<Message> kept;
        collect(side, 7, kept);
        side.progress_until([&] { return kept.size() == 5; });
        for (std::uint64_t i = 0; i < kept.size(); ++i) REQUIRE(std::ranges::equal(kept[i].header(), bytes_of(i)));
        side.sync();

        Buffer front(1000);
        Buffer back(large - 1000);
        const std::array<MutableBytes, 2> halves = {front.bytes(), back.bytes()};
        CHECK(kept[4].receive_into(Scatter(halves)).get().length == large);
        CHECK(front.fault(1) == "");
        CHECK(kept[4].receive_into(front.bytes()).status() == Mentions{"already taken"});
        Buffer cut(100);
        auto truncated = kept[3].receive_into(cut.bytes());
        kept.erase(kept.begin() + 3);
        CHECK(truncated.wait() == Code::truncated);
        CHECK(truncated.result().length == large);
        CHECK(cut.fault(1) == "");
        kept[2].refuse();
        CHECK(kept[2].receive_into(cut.bytes()).status() == Code::invalid_argument);
        kept.clear();
        CHECK(side.peer.counters().unexpected_bytes == 0);
      },
      [](Side& side) {
        Buffer payload(large, 1);
        CHECK(side.peer.send_active(7, payload.bytes().first(max_header + 1)).status() == Mentions{"limit is 192"});
        std::array<Operation<>, 5> sends;
        for (std::uint64_t i = 0; i < sends.size(); ++i) {
          sends[i] = side.peer.send_active(7, bytes_of(i), i == 0 ? Bytes{} : payload.bytes());
        }
        CHECK(sends[0].wait() == Code::ok);
        side.linger();
        CHECK(sends[4].status() == Code::pending);
        side.sync();
        CHECK(sends[1].wait() == Code::refused);
        CHECK(sends[2].wait() == Mentions{"refused a payload of 1052675 bytes"});
        CHECK(sends[3].wait() == Code::ok);
        CHECK(sends[4].wait() == Code::ok);
      });
}

TEST_CASE("kept messages fill their sender's budget, and headers that wait behind it were copied") {
  constexpr std::uint64_t count = 200;
  run_pair(
      [](Side& side) {
        std::deque<Message> kept;
        collect(side, 1, kept);
        side.sync();
        side.progress_until([&] { return side.peer.counters().unexpected_bytes > 4096 - 136; });
        side.linger();
        CHECK(kept.size() == 4096 / 136);
        CHECK(side.log == Mentions{"protocol.unexpected_budget"});
        for (std::uint64_t i = 0; i < count; ++i) {
          side.progress_until([&] { return !kept.empty(); });
          REQUIRE(std::ranges::equal(kept.front().header(), bytes_of(i)));
          kept.pop_front();
        }
      },
      [](Side& side) {
        side.sync();
        std::vector<Operation<>> sends(count);
        for (std::uint64_t i = 0; i < count; ++i) sends[i] = side.peer.send_active(1, bytes_of(i));
        finish_all(sends);
      },
      {{"protocol.unexpected_budget", "4KiB"}});
}

TEST_CASE("a kept message outlives its sender and its worker, but a payload that had not come is lost") {
  run_pair(
      [](Side& side) {
        std::deque<Message> kept;
        collect(side, 1, kept);
        side.progress_until([&] { return kept.size() == 3; });
        side.sync_idle();
        CHECK(side.ending() == Code::peer_lost);
        Buffer in(large);
        CHECK(kept[1].receive_into(in.bytes()).status() == Code::peer_lost);
        CHECK(in.is_blank());
        CHECK(kept[1].sender().send(1, {}).status() == Code::peer_lost);
        side.worker.reset();
        CHECK(kept[0].receive_into(in.bytes()).status() == Code::ok);
        CHECK(in.fault(1, 0, 8) == "");
        CHECK(kept[2].size() == large);
      },
      [](Side& side) {
        Buffer out(large, 1);
        for (const std::size_t size : {std::size_t{8}, large, large}) {
          side.peer.send_active(1, {}, out.bytes().first(size)).detach();
        }
        side.sync();
        die();
      },
      {{"protocol.rendezvous_threshold", "auto"}});
}

}  // namespace heddle::test
