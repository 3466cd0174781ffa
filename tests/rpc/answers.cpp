// Requests, replies and failures.
#include "rpc/rig.hpp"

namespace heddle::test {
namespace {

TEST_CASE("requests and replies of any size arrive, in an owned reply or the caller's buffer") {
  Rig rig;
  for (const std::size_t size : {0UL, 1UL, 48UL, 49UL, 4096UL, 5000UL, 65536UL, large, (16UL << 20) + 1}) {
    CAPTURE(size);
    Buffer request(size, size), reply(size);
    Pending owned = rig.client.call("echo", request.bytes());
    Pending placed = rig.client.call("echo", request.bytes(), {.reply_into = reply.bytes()});
    REQUIRE(rig.finish(owned) == Code::ok);
    REQUIRE(rig.finish(placed) == Code::ok);
    const rpc::Reply got = owned.get();
    CHECK(got.bytes().size() == size);
    CHECK(has_pattern(got.bytes(), size));
    CHECK(placed.get().bytes().size() == size);
    CHECK(reply.fault(size) == "");
  }
  rig.check_unharmed();
}

TEST_CASE("a reply that is too long fails only its call, and says how long it is") {
  Rig rig({}, {.max_reply = 1000});
  for (const std::size_t size : {2000UL, large}) {
    Buffer request(size, 1), reply(100);
    Pending placed = rig.client.call("echo", request.bytes(), {.reply_into = reply.bytes()});
    CHECK(rig.finish(placed) == Code::truncated);
    const rpc::Reply got = placed.result();
    CHECK(got.size() == size);
    CHECK(got.bytes().size() == 100);
    CHECK(reply.fault(1) == "");

    const Status owned = rig.finish(rig.client.call("echo", request.bytes()));
    CHECK(owned == Code::out_of_resources);
    CHECK(owned == Mentions{"max_reply is 1000"});
    CHECK(rpc::may_have_run(owned));
  }
  rig.check_unharmed();
}

TEST_CASE("a reply with an owner is sent without a copy, and then released") {
  Rig rig;
  auto data = std::make_shared<Buffer>(large, 7);
  Pending call = rig.client.call("hold");
  rig.until_held(1);
  rig.held[0].reply(data->bytes(), data);
  CHECK(data.use_count() == 2);
  REQUIRE(rig.finish(call) == Code::ok);
  CHECK(has_pattern(call.get().bytes(), 7));
  rig.until([&] { return data.use_count() == 1; });
}

TEST_CASE("a call is answered while 41 requests of 100 KB are held, and they are answered in any order") {
  Rig rig;
  std::vector<Buffer> requests;
  std::vector<Pending> calls;
  requests.reserve(41);
  for (std::size_t i = 0; i < 41; ++i) {
    Buffer& request = requests.emplace_back(100 << 10, i);
    calls.push_back(rig.client.call("hold", request.bytes()));
  }
  rig.until_held(41);
  CHECK(rig.server_worker->counters().unexpected_bytes == 0);
  CHECK(rig.finish(rig.client.call("echo")) == Code::ok);

  for (; !rig.held.empty(); rig.held.pop_back()) rig.held.back().reply(rig.held.back().request());
  for (std::size_t i = 0; i < calls.size(); ++i) {
    REQUIRE(rig.finish(calls[i]) == Code::ok);
    CHECK(has_pattern(calls[i].get().bytes(), i));
  }
  rig.check_unharmed();
}

TEST_CASE("an unknown method has not run, and the error names it") {
  Rig rig;
  Buffer request(large);
  const Status status = rig.finish(rig.client.call("missing", request.bytes()));
  CHECK(status == Code::unknown_method);
  CHECK(status == Mentions{"'missing' to " + rig.address});
  CHECK(!rpc::may_have_run(status));
  rig.check_unharmed();
}

TEST_CASE("a handler that fails, throws or drops its call answers with a failure") {
  Rig rig;
  Worker& worker = *rig.server_worker;
  rig.service.handle("fail", [](const rpc::Call& call) { call.fail("disk\nfull" + std::string(5000, '!')); });
  rig.service.handle("throw", [](const rpc::Call&) { throw std::runtime_error("disk full"); });
  rig.service.handle("drop", [](const rpc::Call&) {});
  rig.service.handle("throw at once", [](rpc::Call) -> Task<> {
    throw Error(Code::overloaded, "disk full");
    co_return;
  });
  rig.service.handle("throw later", [&](rpc::Call) -> Task<> {
    co_await worker.timer(1ms);
    throw Error(Code::unavailable, "disk full");
  });
  rig.service.handle("drop later", [&](rpc::Call) -> Task<> { co_await worker.timer(1ms); });
  for (const std::string method : {"fail", "throw", "drop", "throw at once", "throw later", "drop later"}) {
    const Status status = rig.finish(rig.client.call(method));
    CHECK(status == Code::handler_failed);
    CHECK(status == Mentions{method.starts_with("drop") ? "dropped the call" : "disk full"});
  }
  rig.check_unharmed();
}

TEST_CASE("only the first answer counts") {
  Rig rig;
  rig.service.handle("thrice", [](const rpc::Call& call) {
    call.reply(text("first"));
    call.reply(text("second"));
    throw std::runtime_error("third");
  });
  Pending call = rig.client.call("thrice");
  REQUIRE(rig.finish(call) == Code::ok);
  CHECK(text_of(call.get().bytes()) == "first");
  rig.check_unharmed();
}

TEST_CASE("a handler that passes on a nested call's failure has still run") {
  Rig rig;
  rpc::Client nested(*rig.server_worker, rig.address);
  rig.service.handle("relay", [&](rpc::Call call) -> Task<> {
    const rpc::Method inner(text_of(call.request()));
    Pending pending = nested.call(inner, call.request(), {.timeout = call.time_left()});
    const Status status = co_await pending.outcome();
    status.ok() ? call.reply(pending.get().bytes()) : call.fail(status);
  });
  CHECK(rig.finish(rig.client.call("relay", text("echo"))) == Code::ok);
  const Status status = rig.finish(rig.client.call("relay", text("missing")));
  CHECK(status == Mentions{"no such method"});
  CHECK(rpc::may_have_run(status));
}

TEST_CASE("calls work with callbacks, co_await and when_all") {
  Rig rig;
  std::string heard;
  rig.client.call("echo", text("a")).then([&](const Status&, rpc::Reply reply) { heard += text_of(reply.bytes()); });
  rig.until([&] { return !heard.empty(); });
  const auto both = [&]() -> Task<> {
    const auto [b, c] = co_await when_all(rig.client.call("echo", text("b")), rig.client.call("echo", text("c")));
    heard += text_of(b.bytes()) + text_of(c.bytes());
  };
  CHECK(rig.finish(start(*rig.client_worker, both())) == Code::ok);
  CHECK(heard == "abc");
}

TEST_CASE("many methods each reach their own handler") {
  Rig rig;
  for (int i = 0; i < 300; ++i)
    rig.service.handle("method " + std::to_string(i), [i](const rpc::Call& call) { call.reply(bytes_of(i)); });
  for (int i = 0; i < 300; ++i) {
    Pending call = rig.client.call("method " + std::to_string(i));
    REQUIRE(rig.finish(call) == Code::ok);
    CHECK(call.get().as<int>() == i);
  }
}

TEST_CASE("mistakes in setting up are named") {
  Rig rig;
  Worker& worker = *rig.server_worker;
  const auto nothing = [](const rpc::Call&) {};
  CHECK(thrown_by([&] { rig.service.handle("echo", nothing); }) == Mentions{"'echo' already has a handler"});
  CHECK(thrown_by([&] { rig.service.handle("", nothing); }) == Mentions{"name is empty"});
  CHECK(thrown_by([&] { rig.service.handle("x", std::function<void(rpc::Call)>()); }) == Mentions{"is empty"});
  CHECK(thrown_by([&] { rig.service.serve({}); }) == Mentions{"endpoint handle is empty"});
  CHECK(thrown_by([&] { rpc::Service(worker, {.max_calls = 1}); }) == Mentions{"max_calls is 1"});
  CHECK(thrown_by([&] { rpc::Client(worker, rig.address, {.max_calls = 65537}); }) == Mentions{"from 1 to 65536"});
  REQUIRE(rig.finish(rig.client.connect()) == Code::ok);
  CHECK(thrown_by([&] { rig.service.serve(rig.client.endpoint()); }) == Mentions{"another worker's"});
  CHECK(thrown_by([&] { rpc::Client(*rig.client_worker, rig.client.endpoint()); }) == Mentions{"already uses"});
  rig.check_unharmed();
}

}  // namespace
}  // namespace heddle::test
