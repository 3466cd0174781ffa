#include "rpc/rig.hpp"

namespace heddle::test {
namespace {

TEST_CASE("a cancel ends only its call, and the handler is told") {
  Rig rig;
  Pending first = rig.client.call("hold");
  Pending second = rig.client.call("hold");
  rig.until_held(2);
  CHECK(rig.held[0].time_left() == no_timeout);
  Operation<> told = rig.held[0].cancelled();
  Operation<> not_told = rig.held[1].cancelled();
  first.cancel();
  CHECK(first.status() == Code::cancelled);
  CHECK(rpc::may_have_run(first.status()));
  CHECK(rig.finish(told) == Code::ok);
  CHECK(rig.held[0].status() == Code::cancelled);
  CHECK(rig.held[1].status() == Code::ok);
  rig.held[1].reply();
  CHECK(not_told.status() == Code::closed);
  CHECK(rig.finish(second) == Code::ok);
  rig.held.clear();
  rig.check_unharmed();
}

TEST_CASE("the late reply to a call is not taken for the next one's") {
  Rig rig;
  Buffer reply(large, 1), into(large);
  Pending first = rig.client.call("hold", {}, {.reply_into = into.bytes()});
  rig.until_held(1);
  rig.held[0].reply(reply.bytes());
  first.cancel();
  Pending second = rig.client.call("echo", text("second"));
  REQUIRE(rig.finish(second) == Code::ok);
  CHECK(text_of(second.get().bytes()) == "second");
  rig.held.clear();
  rig.check_unharmed();
  CHECK(into.is_blank());
}

TEST_CASE("each side keeps a call's deadline, even if the other has stopped") {
  Rig rig;
  REQUIRE(rig.finish(rig.client.call("echo")) == Code::ok);
  const auto posted = Clock::now();
  Pending call = rig.client.call("hold", {}, {.timeout = 50ms});
  SUBCASE("the client") {
    rig.until([&] { return call.ready(); }, {&*rig.client_worker});
  }
  SUBCASE("the server") {
    rig.until_held(1);
    CHECK(rig.held[0].deadline() >= posted + 50ms);
    CHECK(rig.held[0].deadline() <= Clock::now() + 50ms);
    rig.until([&] { return !rig.held[0].status().ok(); }, {&*rig.server_worker});
    CHECK(rig.held[0].status() == Code::timed_out);
  }
  CHECK(Clock::now() >= posted + 50ms);
  CHECK(rig.finish(call) == Code::timed_out);
  rig.until([&] { return rig.served().timed_out == 1; });
  rig.held.clear();
  rig.check_unharmed();
}

TEST_CASE("a call with no time left has not run") {
  Rig rig;
  REQUIRE(rig.finish(rig.client.connect()) == Code::ok);
  for (const auto timeout : {0ns, -1ns, std::chrono::nanoseconds::min()})
    CHECK(rig.finish(rig.client.call("hold", {}, {.timeout = timeout})) == Code::unavailable);
  rig.check_unharmed();
  CHECK(rig.held.empty());
}

TEST_CASE("a call is cancelled at each step of a long request and reply") {
  Rig rig;
  REQUIRE(rig.finish(rig.client.connect()) == Code::ok);
  Buffer request(4 * large, 1), reply(4 * large);
  for (int turns = 0; turns < 24; ++turns) {
    Pending call = rig.client.call("echo", request.bytes(), {.reply_into = reply.bytes()});
    int left = turns;
    rig.until([&] { return left-- == 0; });
    call.cancel();
    const Status status = rig.finish(call);
    CHECK_MESSAGE((status == Code::cancelled || (status.ok() && reply.fault(1).empty())), status);
    fill(reply.bytes(), 2);
    rig.check_unharmed();
    CHECK(reply.fault(2) == "");
  }
}

TEST_CASE("a handler is told when its client dies") {
  Rig rig;
  Pending call = rig.client.call("hold");
  rig.until_held(1);
  rig.client.endpoint().abort();
  CHECK(rig.finish(rig.held[0].cancelled()) == Code::ok);
  CHECK(rig.held[0].status() == Code::peer_lost);
  CHECK(!rig.held[0].client());
  rig.held.clear();
  CHECK(rig.served().calls == 0);
  CHECK(rig.served().open_connections == 0);
}

}  // namespace
}  // namespace heddle::test
