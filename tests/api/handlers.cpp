// What a handler may do to its own worker.
#include <memory>
#include <optional>
#include <stdexcept>
#include <thread>
#include <vector>

#include "api/node.hpp"
#include "support/buffer.hpp"

namespace heddle::test {

TEST_CASE_FIXTURE(Loop, "a handler may replace or remove itself, and the messages that follow keep their order") {
  std::string seen;
  const auto note = [&](const Message& message) { seen += static_cast<char>(message.header()[0]); };
  worker.set_handler(1, [&, own = std::string(100, 'x')](const Message& message) {
    worker.set_handler(1, {});
    note(message);
    CHECK(own == std::string(100, 'x'));
  });
  worker.set_handler(2, [&](const Message& message) {
    worker.set_handler(1, note);
    note(message);
  });
  for (const auto& [id, letter] : {std::pair<HandlerId, char>{1, 'a'}, {1, 'c'}, {2, 'b'}, {1, 'd'}}) {
    near.send_active(id, bytes_of(letter)).detach();
  }
  progress_until([&] { return seen.size() == 4; });
  CHECK(seen == "abcd");
}

static_assert(PlainValue<int[2]> && !PlainValue<int*> && !PlainValue<Bytes> &&
              !PlainValue<std::string_view> &&  // NOLINT(*-c-arrays)
              !PlainValue<std::string>);

TEST_CASE_FIXTURE(Loop, "a header is read as a value only if it has that size") {
  std::optional<std::uint32_t> seen;
  worker.set_handler(1, [&](const Message& message) {
    CHECK(!message.header_as<std::uint16_t>());
    CHECK(!message.header_as<std::uint64_t>());
    seen = message.header_as<std::uint32_t>().value_or(0);
  });
  near.send_active(1, bytes_of(std::uint32_t{0x01020304})).detach();
  progress_until([&] { return seen; });
  CHECK(seen == 0x01020304);
}

TEST_CASE_FIXTURE(Loop, "a worker's wait ends when a handler or a job has run, and not while nothing happens") {
  for (int turns = 0; worker.wait_for(20ms) != Code::pending; ++turns) REQUIRE(turns < 100);
  CHECK(worker.wait_for(0s) == Code::pending);

  bool has_run = false;
  const std::jthread other([&, mailbox = worker.mailbox()] {
    std::this_thread::sleep_for(20ms);
    CHECK(mailbox.post([&] { has_run = true; }) == Code::ok);
  });
  for (int turns = 0; turns < 10 && !has_run; ++turns) REQUIRE(worker.wait().ok());
  REQUIRE(has_run);

  std::optional<Status> inside;
  worker.set_handler(1, [&](const Message&) { inside = worker.wait(); });
  near.send_active(1, {}).detach();
  for (int turns = 0; !inside; ++turns) REQUIRE((turns < 10 && worker.wait().ok()));
  CHECK(*inside == Code::would_deadlock);
}

TEST_CASE_FIXTURE(Loop, "a handler cannot wait, and one that throws is logged and refuses its payload") {
  Buffer payload(1 << 20, 1);
  worker.set_handler(1, [&](const Message&) {
    CHECK(far.recv(1, {}).wait() == Code::would_deadlock);
    throw std::runtime_error("no room");
  });
  CHECK(near.send_active(1, {}, payload.bytes()).wait() == Code::refused);
  CHECK(log == Mentions{"an exception left handler 1: no room"});
}

TEST_CASE("a handler may destroy its worker, and the other messages are then dropped") {
  const Node node;
  std::optional<Worker> worker(std::in_place, node.context);
  Listener listener = worker->listen("127.0.0.1:0");
  Endpoint near = worker->connect(listener.address()).get();
  for (const char letter : {'a', 'b'}) near.send_active(1, bytes_of(letter)).detach();
  CHECK(near.flush().wait() == Code::ok);
  const auto calls = std::make_shared<int>(0);
  worker->set_handler(1, [&worker, calls](const Message& message) {
    worker.reset();
    ++*calls;
    CHECK(static_cast<char>(message.header()[0]) == 'a');
  });
  worker->progress();
  CHECK(*calls == 1);
  CHECK(calls.use_count() == 1);
}

TEST_CASE_FIXTURE(Loop, "progress runs no more handlers than it is allowed, and arm knows of the rest") {
  (void)worker.descriptor();
  for (int i = 0; i < 3; ++i) near.send_active(1, {}).detach();
  CHECK(near.flush().wait() == Code::ok);
  int calls = 0;
  worker.set_handler(1, [&](const Message&) { ++calls; });
  worker.progress(2);
  CHECK(calls == 2);
  CHECK(!worker.arm());
  worker.progress(2);
  CHECK(calls == 3);
}

TEST_CASE_FIXTURE(Loop, "a default handler takes the ids that have no other, even from a peer that has left") {
  std::vector<int> seen;
  worker.set_handler(0, [&](const Message&) { seen.push_back(-1); });
  for (const HandlerId id : {9, 0, 300}) near.send_active(id, {}).detach();
  CHECK(near.close().wait() == Code::ok);
  CHECK(far.closed().wait() == Code::ok);
  CHECK(worker.counters().unexpected_bytes > 0);
  worker.set_default_handler([&](const Message& message) { seen.push_back(message.handler()); });
  worker.progress();
  CHECK(seen == std::vector{-1, 9, 300});
  CHECK(worker.counters().unexpected_bytes == 0);
}

TEST_CASE("refusals return all their credit") {
  Node node({{"protocol.unexpected_budget", "4KiB"}, {"protocol.rendezvous_threshold", "0"}});
  Endpoint near = node.worker.connect(node.listener.address()).get();
  node.worker.set_handler(1, [](Message message) { message.refuse(); });
  for (int i = 0; i < 100; ++i) REQUIRE(near.send_active(1, {}, bytes_of(i), {.timeout = 30s}).wait() == Code::refused);
}

TEST_CASE("an empty message gives nothing") {
  Message message;
  message.refuse();
  CHECK((!message && !message.sender() && !message.payload() && message.header().empty() && message.size() == 0));
  CHECK(message.receive_into({}).status() == Code::invalid_argument);
}

}  // namespace heddle::test
