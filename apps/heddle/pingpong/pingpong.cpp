#include "pingpong/pingpong.hpp"

#include "cli/test_command.hpp"
#include "measure/session.hpp"
#include "pingpong/histogram.hpp"

namespace heddle::app {

namespace {

// The server's part in a get fills its first slot.
constexpr std::uint64_t outgoing = 0;
constexpr std::uint64_t incoming = 1;

/// Starts one leg of a round trip, whose end the peer sees as a `data` message.
Operation<> start_leg(Session& session, std::uint64_t size) {
  const MutableBytes payload = session.slot(outgoing, size);
  session.fill(payload);
  if (session.plan().op == Op::send) return session.send(Peer::tag_of(Kind::data), payload);
  // The bytes of a put may land in any order, so watching its last one would prove nothing.
  Operation<> put = session.put(payload, incoming);
  session.flush();
  session.await(std::move(put));
  return session.send(Peer::tag_of(Kind::data), {});
}

Operation<Received> expect_leg(Session& session, std::uint64_t size) {
  return session.receive(session.slot(incoming, session.plan().op == Op::send ? size : 0));
}

void accept_leg(Session& session, const Received& message, std::uint64_t size) {
  session.require(message, Kind::data, session.plan().op == Op::send ? size : 0);
  session.verify(session.slot(incoming, size));
}

Clock::duration time_round_trip(Session& session, std::uint64_t size) {
  const Clock::time_point start = Clock::now();
  Operation<> ping = start_leg(session, size);
  const Received pong = session.await(expect_leg(session, size));
  session.await(std::move(ping));
  accept_leg(session, pong, size);
  return Clock::now() - start;
}

Clock::duration time_get(Session& session, std::uint64_t size) {
  if (session.plan().verify) announce_batch(session, 1);
  const Clock::time_point start = Clock::now();
  session.await(session.get(session.slot(incoming, size), outgoing));
  const Clock::duration taken = Clock::now() - start;
  session.verify(session.slot(incoming, size));
  return taken;
}

Result summarize(const Histogram& samples, double legs) {
  const auto each = [legs](std::uint64_t nanoseconds) { return static_cast<double>(nanoseconds) / legs; };
  return {.iterations = samples.count(),
          .seconds = static_cast<double>(samples.sum()) / 1e9,
          .latency = Latency{.mean = each(samples.sum()) / static_cast<double>(samples.count()),
                             .p50 = each(samples.percentile(500)),
                             .p99 = each(samples.percentile(990)),
                             .p999 = each(samples.percentile(999)),
                             .max = each(samples.max())}};
}

Result drive_pings(Session& session, const Pass& pass) {
  const bool is_get = session.plan().op == Op::get;
  Histogram samples;
  Pacer pacer(pass);
  while (const std::uint64_t count = pacer.take(pass.burst)) {
    for (std::uint64_t index = 0; index < count; ++index) {
      const std::chrono::nanoseconds taken =
          is_get ? time_get(session, pass.size) : time_round_trip(session, pass.size);
      // A coarse clock may not tick during an operation, and rates divide by the total.
      samples.record(std::max<std::int64_t>(taken.count(), 1));
    }
  }
  session.signal(Kind::stop);
  return summarize(samples, is_get ? 1 : 2);
}

void serve_round_trips(Session& session, std::uint64_t size) {
  Operation<Received> ping = expect_leg(session, size);
  session.signal(Kind::ready);
  for (;;) {
    const Received message = session.await(std::move(ping));
    if (Peer::kind_of(message) == Kind::stop) return;
    accept_leg(session, message, size);
    Operation<> pong = start_leg(session, size);
    ping = expect_leg(session, size);
    session.await(std::move(pong));
  }
}

void serve_pings(Session& session, std::uint64_t size) {
  if (session.plan().op == Op::get) {
    serve_as_target(session, size);
  } else {
    serve_round_trips(session, size);
  }
}

Layout layout_pings(const Plan& plan, Role role) {
  return {.slots = 2, .exposed = plan.op == Op::put || (plan.op == Op::get && role == Role::server)};
}

}  // namespace

const Benchmark pingpong{.name = "pingpong",
                         .default_size = 8,
                         .has_depth = false,
                         .has_buffers = false,
                         .layout = layout_pings,
                         .drive = drive_pings,
                         .serve = serve_pings};

Command pingpong_command() {
  return test_command(pingpong, "Measure latency, one transfer at a time",
                      "  heddle pingpong --local                    both sides on this host\n"
                      "  heddle pingpong                            a server, for one client\n"
                      "  heddle pingpong node1 -s 8,4K -n 10000     its client\n"
                      "  heddle pingpong node1 --op get -a --json   gets of every size, for a script");
}

}  // namespace heddle::app
