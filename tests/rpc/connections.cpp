// Dialling, draining, sharing a worker, and the order of destruction.
#include "rpc/rig.hpp"

namespace heddle::test {
namespace {

void restart(Rig& rig) {
  rig.service = rpc::Service(*rig.server_worker);
  rig.add_methods(rig.service);
  rig.service.listen(rig.address);
}

TEST_CASE("a call waits for a listener, and has not run if none comes in time") {
  Rig rig;
  REQUIRE(rig.finish(rig.service.drain()) == Code::ok);
  Pending patient = rig.client.call("echo");
  const Status status = rig.finish(rig.client.call("hold", {}, {.timeout = 50ms}));
  CHECK(status == Code::unavailable);
  CHECK(status == Mentions{rig.address});
  CHECK(rig.finish(rig.client.connect({.timeout = 1ms})) == Code::unavailable);
  restart(rig);
  CHECK(rig.finish(patient) == Code::ok);
  CHECK(rig.held.empty());
}

TEST_CASE("what dialling again cannot mend fails a call that has no timeout") {
  Rig rig;
  const auto screen = [](std::string_view, std::string_view greeting) { return "no " + std::string(greeting); };
  rpc::Client screened(*rig.client_worker, rig.service.listen("127.0.0.1:0", {.screen = screen}), {},
                       {.greeting = "guests"});
  const Status status = rig.finish(screened.call("echo"));
  CHECK(status == Code::refused);
  CHECK(status == Mentions{"no guests"});
  CHECK(!rpc::may_have_run(status));
  CHECK(rig.finish(rpc::Client(*rig.client_worker, "no port").call("echo")) == Code::refused);
}

TEST_CASE("a listener that is no service gets no call") {
  Rig rig;
  Listener plain = rig.server_worker->listen("127.0.0.1:0");
  rpc::Client client(*rig.client_worker, plain.address());
  Pending call = client.call("hold");
  Operation<Endpoint> accepted = plain.accept();
  REQUIRE(rig.finish(accepted) == Code::ok);
  rig.until([&] { return accepted.get().counters().messages_received == 1; });
  const Status status = rig.finish(client.call("hold", {}, {.timeout = 10ms}));
  CHECK(status == Code::unavailable);
  CHECK(status == Mentions{"no service has answered"});
  rig.service.serve(accepted.get());
  rig.until_held(1);
}

TEST_CASE("a call whose connection is lost may have run, and is not sent again") {
  Rig rig;
  Pending call = rig.client.call("hold");
  rig.until_held(1);
  rig.held[0].client().abort();
  CHECK(rig.finish(call) == Code::peer_lost);
  CHECK(rpc::may_have_run(call.status()));
  CHECK(rig.finish(rig.client.call("echo")) == Code::ok);
  CHECK(rig.held.size() == 1);
  CHECK(rig.client.metrics().counters().connections == 2);
}

TEST_CASE("a call that finds its connection dead takes the next") {
  Rig rig;
  Buffer lent(100);
  for (const std::size_t count : {0, 1}) {
    REQUIRE(rig.finish(rig.client.connect()) == Code::ok);
    rig.client.endpoint().abort();
    CHECK(rig.finish(rig.client.call("echo", {}, std::vector(count, rpc::writable(lent.bytes())))) == Code::ok);
  }
}

TEST_CASE("a drain answers the calls that it has, and refuses new ones") {
  Rig rig;
  Buffer reply(large, 1);
  Pending old = rig.client.call("hold");
  rig.until_held(1);
  CHECK(rig.finish(rig.service.drain({.timeout = 10ms})) == Mentions{"still draining, with 1 calls"});
  Operation<> drained = rig.service.drain();
  CHECK(rig.finish(rig.client.call("echo")) == Code::unavailable);
  CHECK(!drained.ready());
  rig.held[0].reply(reply.bytes());
  CHECK(rig.finish(drained) == Code::ok);
  REQUIRE(rig.finish(old) == Code::ok);
  CHECK(has_pattern(old.get().bytes(), 1));
  restart(rig);
  CHECK(rig.finish(rig.client.call("echo")) == Code::ok);
}

TEST_CASE("a call that crosses the end of a drain has not run") {
  Rig rig;
  REQUIRE(rig.finish(rig.client.call("echo")) == Code::ok);
  REQUIRE(rig.service.drain().wait_for(60s) == Code::ok);
  CHECK(rig.finish(rig.client.call("hold", {}, {.timeout = 2s})) == Code::unavailable);
  CHECK(rig.held.empty());
}

TEST_CASE("a handler may begin a drain, which waits for its coroutine") {
  Rig rig;
  Operation<> drained;
  bool has_ended = false;
  rig.service.handle("stop", [&](rpc::Call call) -> Task<> {
    drained = rig.service.drain();
    co_await rig.server_worker->timer(5ms);
    call.reply();
    co_await rig.server_worker->timer(50ms);
    has_ended = true;
  });
  CHECK(rig.finish(rig.client.call("stop")) == Code::ok);
  CHECK(rig.finish(drained) == Code::ok);
  CHECK(has_ended);
}

TEST_CASE("services and clients share a worker and a connection with the program's own messages") {
  Rig rig;
  Worker& worker = *rig.server_worker;
  Listener listener = worker.listen("127.0.0.1:0");
  Endpoint near = worker.connect(listener.address()).get(), far = listener.accept().get();
  int own_messages = 0;
  worker.set_default_handler([&](Message) { ++own_messages; });
  rpc::Service other(worker);
  other.handle("echo", [](const rpc::Call& call) { call.reply(text("other")); });
  other.serve(near);
  rig.service.serve(far);
  rpc::Client forwards(worker, near), backwards(worker, far);
  near.send_active(rpc::first_reserved_handler - 1, {}).get();
  CHECK(text_of(forwards.call("echo", text("one")).get().bytes()) == "one");
  CHECK(text_of(backwards.call("echo", text("one")).get().bytes()) == "other");

  CHECK(other.drain().wait() == Code::ok);
  CHECK(backwards.call("echo").wait() == Code::unavailable);
  CHECK(forwards.call("echo").wait() == Code::ok);
  CHECK(own_messages == 1);
  rpc::Service later(worker);
  CHECK(thrown_by([&] { later.serve(near); }) == Mentions{"make a new connection"});
}

TEST_CASE("an endpoint has one client after another, and a late answer reaches neither") {
  Rig rig;
  Worker& worker = *rig.server_worker;
  Listener listener = worker.listen("127.0.0.1:0");
  Endpoint near = worker.connect(listener.address()).get();
  rig.service.serve(listener.accept().get());
  {
    rpc::Client first(worker, near);
    const Pending call = first.call("hold");
    rig.until_held(1);
    rig.held[0].reply(text("first"));
  }
  rpc::Client second(worker, near);
  Pending call = second.call("hold");
  rig.until_held(2);
  rig.held[1].reply(text("second"));
  CHECK(text_of(call.get().bytes()) == "second");
  rig.held.clear();
}

TEST_CASE("a service spreads its clients over workers") {
  Rig rig;
  Worker second(rig.context);
  rpc::Service there(second);
  rig.add_methods(there);
  there.serve_assigned();
  const auto assign = [mailbox = second.mailbox()](std::string_view, std::string_view) { return mailbox; };
  rpc::Client client(*rig.client_worker, rig.service.listen("127.0.0.1:0", {.assign = assign}));
  const std::jthread thread([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) second.wait_for(1ms);
  });
  CHECK(rig.finish(client.call("echo")) == Code::ok);
  CHECK(rig.finish(rig.client.call("echo")) == Code::ok);
  CHECK(there.metrics().counters().succeeded == 1);
  CHECK(rpc::prometheus_text({rig.service.metrics(), there.metrics()}) == Mentions{R"(method="echo",outcome="ok"} 2)"});
}

TEST_CASE("destroying a service fails its calls, and destroys their coroutines") {
  Rig rig;
  const auto local = std::make_shared<int>();
  rig.service.handle("sleep", [&](rpc::Call) -> Task<> {
    const auto copy = local;  // NOLINT(performance-unnecessary-copy-initialization): its count shows the frame's life
    co_await rig.server_worker->timer(1h);
  });
  Pending sleeping = rig.client.call("sleep");
  Pending held = rig.client.call("hold");
  rig.until([&] { return rig.held.size() == 1 && local.use_count() == 2; });
  restart(rig);
  CHECK(local.use_count() == 1);
  CHECK(rig.held[0].status() == Code::aborted);
  CHECK(rig.finish(sleeping) == Code::aborted);
  CHECK(rig.finish(held) == Mentions{"the service was destroyed"});
}

TEST_CASE("services, clients and calls outlive their workers") {
  Rig rig;
  Buffer lent(100);
  Pending call = rig.client.call("hold", {}, rpc::writable(lent.bytes()), {.timeout = 1h});
  rig.until_held(1);
  rig.server_worker.reset();
  rig.client_worker.reset();
  CHECK(call.status() == Code::cancelled);
  CHECK(!rig.client.call("echo").wait().ok());
  CHECK(!rig.client.connect().wait().ok());
  CHECK(!rig.held[0].write(0, lent.bytes()).wait().ok());
  rig.held[0].reply();
  CHECK(!rig.service.drain().wait().ok());
  CHECK(thrown_by([&] { rig.service.listen("127.0.0.1:0"); }) == Mentions{"worker was destroyed"});

  // They have the addresses of the old ones.
  rig.server_worker.emplace(rig.context);
  rig.client_worker.emplace(rig.context);
  restart(rig);
  rig.client = rpc::Client(*rig.client_worker, rig.address);
  rig.check_unharmed();
}

}  // namespace
}  // namespace heddle::test
