// The four bytes that travel beside a tag, and the calls that act at once or not at all.
#include "conformance/side.hpp"

namespace heddle::test {
namespace {

/// Differs with the size, and uses the highest bit.
std::uint32_t immediate_for(std::size_t size) { return 0x80000001 + static_cast<std::uint32_t>(size); }

/// The immediate takes room in a message, so each limit is also met four bytes sooner.
std::vector<std::size_t> sizes_with_immediate(Side& side) {
  std::vector<std::size_t> sizes;
  for (const std::size_t size : side.sizes()) {
    if (size >= 4 && size < large) sizes.push_back(size - 4);
    sizes.push_back(std::min(size, large));
  }
  return sizes;
}

}  // namespace

TEST_CASE("a message of any size, or from a list, brings its immediate to a receive that waits") {
  run_pair(
      [](Side& side) {
        for (const std::size_t size : sizes_with_immediate(side)) {
          CAPTURE(size);
          for (const std::uint32_t immediate : {immediate_for(size), ~immediate_for(size), 0U}) {
            Buffer in(size);
            auto receive = side.peer.recv(1, in.bytes());
            side.sync();
            const Received got = receive.get();
            CHECK(got.immediate == immediate);
            CHECK(got.length == size);
            CHECK(in.fault(size) == "");
          }
        }
      },
      [](Side& side) {
        for (const std::size_t size : sizes_with_immediate(side)) {
          Buffer out(size, size);
          const std::array<Bytes, 2> halves{out.bytes().first(size / 2), out.bytes().subspan(size / 2)};
          side.sync();
          side.peer.send(1, out.bytes(), {.immediate = immediate_for(size)}).get();
          side.sync();
          side.peer.send(1, Gather(halves), {.immediate = ~immediate_for(size)}).get();
          side.sync();
          side.peer.send(1, out.bytes()).get();
        }
      });
}

TEST_CASE("probes, claims and late or short receives all find the immediate") {
  run_pair(
      [](Side& side) {
        for (const std::size_t size : {std::size_t{100}, large}) {
          CAPTURE(size);
          auto early_probe = side.peer.probe(1);
          auto early_claim = side.peer.claim(2);
          side.sync();
          CHECK(early_probe.get().immediate == 11);
          CHECK(side.peer.probe(3).get().immediate == 13);
          CHECK(side.worker->probe(1).get().immediate == 11);
          auto late_claim = side.worker->claim(3);
          for (auto [claim, immediate] : {std::pair{&early_claim, 12U}, {&late_claim, 13U}}) {
            Message message = claim->get();
            Buffer in(size);
            CHECK(message.immediate() == immediate);
            CHECK(message.receive_into(in.bytes()).get().immediate == immediate);
            CHECK(in.fault(size) == "");
          }
          Buffer part(size - 1);
          auto late = side.peer.recv(1, part.bytes());
          CHECK(late.wait() == Code::truncated);
          CHECK(late.result().immediate == 11);
          CHECK(part.fault(size) == "");
        }
      },
      [](Side& side) {
        for (const std::size_t size : {std::size_t{100}, large}) {
          Buffer out(size, size);
          side.sync();
          std::vector<Operation<>> sends;
          for (const std::uint32_t tag : {1U, 2U, 3U})
            sends.push_back(side.peer.send(tag, out.bytes(), {.immediate = 10 + tag}));
          finish_all(sends);
        }
      });
}

TEST_CASE("a message that overflows the budget keeps its immediate, and credit still adds up") {
  constexpr std::uint32_t count = 2000;
  run_pair(
      [](Side& side) {
        side.peer.recv(2, {}).get();
        for (std::uint32_t number = 1; number <= count; ++number) {
          Buffer in(60);
          REQUIRE(side.peer.recv(1, in.bytes()).get().immediate == number);
        }
        CHECK(side.peer.counters().unexpected_bytes == 0);
      },
      [](Side& side) {
        Buffer out(60, 1);
        std::vector<Operation<>> sends;
        for (std::uint32_t number = 1; number <= count; ++number)
          sends.push_back(side.peer.send(1, out.bytes(), {.immediate = number}));
        sends.push_back(side.peer.send(2, {}));
        finish_all(sends);
      },
      {{"protocol.unexpected_budget", "64KiB"}});
}

TEST_CASE("try_send sends a message that fits inline, and has done nothing if it returns false") {
  run_pair(
      [](Side& side) {
        for (const std::uint32_t immediate : {0U, 7U}) {
          Buffer in(8);
          const Received got = side.peer.recv(any_tag, in.bytes()).get();
          CHECK(got.tag == 2);
          CHECK(got.immediate == immediate);
          CHECK(in.fault(1) == "");
        }
      },
      [](Side& side) {
        Buffer out(large, 1);
        CHECK_FALSE(Endpoint().try_send(1, {}));
        for (const std::uint32_t immediate : {0U, 7U}) {
          CHECK_FALSE(side.peer.try_send(1, out.bytes(), {.immediate = immediate}));
          CHECK_FALSE(side.peer.try_send(1, {}, {.after_prior = true, .immediate = immediate}));
          const Bytes eight = out.bytes().first(8);
          const bool is_sent = side.peer.try_send(2, eight, {.immediate = immediate});
          if (side.peer.info().inline_limit >= eight.size() + sizeof immediate) CHECK(is_sent == !is_on_device(eight));
          if (!is_sent) side.peer.send(2, eight, {.immediate = immediate}).get();
        }
      },
      {{"protocol.rendezvous_threshold", "auto"}});
}

TEST_CASE("a canceller withdraws a receive only before it has matched") {
  run_pair(
      [](Side& side) {
        Buffer in(large);
        Code ending = Code::pending;
        const auto post = [&] {
          ending = Code::pending;
          auto receive = side.peer.recv(1, in.bytes());
          const Canceller canceller = receive.canceller();
          receive.then([&](const Status& status, const Received&) { ending = status.code(); });
          return canceller;
        };
        const Canceller unmatched = post();
        CHECK(unmatched.withdraw());
        side.progress_until([&] { return ending != Code::pending; });
        CHECK(ending == Code::cancelled);

        side.sync();
        side.peer.probe(1).get();
        const Canceller matched = post();
        CHECK_FALSE(matched.withdraw());
        CHECK_FALSE(unmatched.withdraw());
        side.progress_until([&] { return ending != Code::pending; });
        CHECK(ending == Code::ok);
        CHECK(in.fault(1) == "");
      },
      [](Side& side) {
        Buffer out(large, 1);
        side.sync();
        CHECK(side.peer.send(1, out.bytes()).wait() == Code::ok);
      });
}

}  // namespace heddle::test
