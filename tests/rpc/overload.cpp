#include "rpc/rig.hpp"

namespace heddle::test {
namespace {

std::size_t count_of(const std::vector<Pending>& calls, Code code) {
  return std::ranges::count_if(calls, [&](const Pending& call) { return call.status() == code; });
}

/// Posts calls that are held, and returns once each is held or refused.
std::vector<Pending> flood(Rig& rig, rpc::Client& client, std::size_t count, Bytes request = {}) {
  const std::size_t before = rig.held.size();
  std::vector<Pending> calls;
  while (calls.size() < count) calls.push_back(client.call("hold", request));
  rig.until([&] { return rig.held.size() - before + count_of(calls, Code::overloaded) == count; });
  return calls;
}

TEST_CASE("a greedy client gets half of max_calls, and the next half of the rest") {
  Rig rig({.max_calls = 40});
  rpc::Client greedy(*rig.client_worker, rig.address), second(*rig.client_worker, rig.address);
  const std::vector first_calls = flood(rig, greedy, 100);
  CHECK(rig.held.size() == 20);
  CHECK(first_calls.back().status() == Mentions{"max_calls, 40"});
  CHECK(!rpc::may_have_run(first_calls.back().status()));
  const std::vector second_calls = flood(rig, second, 100);
  CHECK(rig.held.size() == 30);
  CHECK(rig.served().overloaded == 170);
  CHECK(rig.finish(rig.client.call("echo")) == Code::ok);
  rig.held.clear();
  rig.until([&] { return rig.served().calls == 0; });
  CHECK(rig.finish(greedy.call("echo")) == Code::ok);
}

TEST_CASE("a greedy client gets half of max_bytes") {
  Rig rig({.max_bytes = 8 * large});
  Buffer request(large), too_long(4 * large + 1);
  rpc::Client greedy(*rig.client_worker, rig.address);
  const std::vector calls = flood(rig, greedy, 10, request.bytes());
  CHECK(rig.served().bytes == 4 * large);
  CHECK(calls.back().status() == Mentions{"share of the service's max_bytes"});
  CHECK(rig.finish(rig.client.call("echo", request.bytes())) == Code::ok);
  rig.held.clear();
  const Status status = rig.finish(rig.client.call("echo", too_long.bytes()));
  CHECK(status == Code::overloaded);
  CHECK(status == Mentions{"may have " + std::to_string(4 * large) + " bytes"});
  rig.check_unharmed();
}

TEST_CASE("replies that a stopped client does not take count against its share") {
  Rig rig({.max_bytes = 16 * large});
  Buffer reply(large);
  Worker worker(rig.context);
  rpc::Client stopped(worker, rig.address);
  std::vector<Pending> calls;
  while (calls.size() < 30) calls.push_back(stopped.call("hold"));
  rig.until([&] { return rig.held.size() == 30; }, {&worker, &*rig.server_worker});
  for (const rpc::Call& call : std::exchange(rig.held, {})) call.reply(reply.bytes());
  CHECK(rig.served().bytes == 12 * large);
  CHECK(rig.finish(rig.client.call("echo", reply.bytes())) == Code::ok);

  rig.until([&] { return count_of(calls, Code::pending) == 0; }, {&worker, &*rig.server_worker});
  CHECK(count_of(calls, Code::ok) == 12);
  CHECK(count_of(calls, Code::out_of_resources) == 18);
  rig.check_unharmed();
}

TEST_CASE("a client refuses calls beyond its own max_calls at once") {
  Rig rig({}, {.max_calls = 3});
  std::vector<Pending> calls;
  while (calls.size() < 4) calls.push_back(rig.client.call("echo"));
  CHECK(calls[3].status() == Code::overloaded);
  CHECK(calls[3].status() == Mentions{"3 calls open"});
  rig.until([&] { return count_of(calls, Code::ok) == 3; });
  rig.check_unharmed();
}

TEST_CASE("answers wait for room in a full backlog") {
  Rig rig({}, {}, {{"protocol.backlog", "4"}});
  Buffer reply(large);
  std::vector<Pending> calls;
  while (calls.size() < 12) {
    calls.push_back(rig.client.call("hold"));
    rig.until_held(calls.size());
  }
  for (const rpc::Call& call : std::exchange(rig.held, {})) call.reply(reply.bytes());
  calls.push_back(rig.client.call("missing"));
  rig.until([&] { return count_of(calls, Code::pending) == 0; });
  CHECK(count_of(calls, Code::ok) == 12);
  CHECK(calls.back().status() == Code::unknown_method);
  rig.check_unharmed();
}

}  // namespace
}  // namespace heddle::test
