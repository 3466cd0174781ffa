#include "pingpong/pingpong.hpp"

#include "cli/test_command.hpp"
#include "measure/sinks.hpp"

namespace heddle::app {

namespace {

/// Starts one leg of a round trip, whose end the peer sees as a `data` message.
Operation<> start_leg(Session& session, std::uint64_t size) {
  const MutableBytes payload = session.source().slot(0, size);
  session.fill(payload);
  if (session.plan().op != Op::put) return session.send_in_flow(Kind::data, payload);
  // The bytes of a put may land in any order, so watching its last one would prove nothing.
  return session.put_and_notify(payload);
}

std::uint64_t leg_length(const Session& session, std::uint64_t size) { return session.plan().op == Op::put ? 0 : size; }

void expect_leg(Session& session, std::uint64_t size) {
  session.expect_from_flow(session.sink().slot(0, leg_length(session, size)));
}

void accept_leg(Session& session, const Received& message, std::uint64_t size) {
  session.require(message, Kind::data, leg_length(session, size));
  session.verify(session.sink().slot(0, size));
}

Clock::duration time_two_legs(Session& session, std::uint64_t size) {
  const Clock::time_point start = Clock::now();
  Operation<> ping = start_leg(session, size);
  expect_leg(session, size);
  const Received pong = session.take_from_flow();
  session.await(std::move(ping));
  accept_leg(session, pong, size);
  return Clock::now() - start;
}

Clock::duration time_get(Session& session, std::uint64_t size) {
  if (session.plan().verify) session.announce_batch(1);
  const MutableBytes buffer = session.source().slot(0, size);
  const Clock::time_point start = Clock::now();
  session.await(session.get(buffer, 0));
  const Clock::duration taken = Clock::now() - start;
  session.verify(buffer);
  return taken;
}

Clock::duration time_atomic(Session& session, std::uint64_t /*size*/) {
  const Clock::time_point start = Clock::now();
  session.verify_atomic(0, session.await(session.atomic(0)));
  return Clock::now() - start;
}

Clock::duration time_call(Session& session, std::uint64_t size) {
  const Clock::time_point start = Clock::now();
  const rpc::Reply reply = session.await(session.calls().call(session.source().slot(0, size), 0));
  session.calls().verify_echo(reply, size);
  return Clock::now() - start;
}

auto timer_for(Op op) {
  switch (op) {
    case Op::get: return time_get;
    case Op::atomic: return time_atomic;
    case Op::call: return time_call;
    default: return time_two_legs;
  }
}

Tally drive_pings(Runner& runner, const Pass& pass) {
  Session& session = runner.lead();
  const auto time_one = timer_for(runner.plan().op);
  session.receive_window().reset(1);
  Histogram samples;
  Pacer pacer(pass);
  while (const std::uint64_t count = pacer.take(pass.burst)) {
    for (std::uint64_t index = 0; index < count; ++index) {
      const std::chrono::nanoseconds taken = time_one(session, pass.size);
      // A coarse clock may not tick during an operation, and rates divide by the total.
      samples.record(std::max<std::int64_t>(taken.count(), 1));
    }
    if (is_round_trip(runner.plan().op)) session.send_keepalive();
  }
  session.await(session.send_in_flow(Kind::stop));
  return {.iterations = samples.count(), .start = pacer.start(), .samples = std::move(samples)};
}

void answer_pings(Session& session, std::uint64_t size) {
  session.receive_window().reset(1);
  expect_leg(session, size);
  session.signal(Kind::ready);
  for (;;) {
    const Received message = session.take_from_flow();
    if (Peer::kind_of(message) == Kind::stop) return;
    accept_leg(session, message, size);
    Operation<> pong = start_leg(session, size);
    expect_leg(session, size);
    session.await(std::move(pong));
  }
}

std::uint64_t serve_pings(Runner& runner, std::uint64_t size) {
  is_round_trip(runner.plan().op) ? serve_as_sink(runner, size) : answer_pings(runner.lead(), size);
  return 0;
}

Layouts lay_out_pings(const Plan& plan, Role role) {
  const auto one_if = [&](Role needy) {
    return Layout{.slots = role == needy || !is_round_trip(plan.op) ? 1U : 0U, .buffers = plan.buffers_of(role)};
  };
  return {.source = one_if(Role::client), .sink = one_if(plan.op == Op::call ? role : Role::server)};
}

}  // namespace

const Benchmark pingpong{.name = "pingpong",
                         .default_size = 8,
                         .streams = false,
                         .layouts = lay_out_pings,
                         .drive = drive_pings,
                         .serve = serve_pings};

Command pingpong_command() {
  return test_command(pingpong, "Measure latency, one transfer at a time",
                      "  heddle pingpong --local                    both sides on this host\n"
                      "  heddle pingpong                            a server, for one client\n"
                      "  heddle pingpong node1 -s 8,4K -n 10000     its client\n"
                      "  heddle pingpong node1 --op get -a --json   gets of every size, for a script\n"
                      "  heddle pingpong node1 --op call -s 32      calls, each with a reply as long\n"
                      "  mpirun -n 16 heddle pingpong               eight pairs at once");
}

}  // namespace heddle::app
