#include "bw/bw.hpp"

#include "bw/source.hpp"
#include "cli/test_command.hpp"
#include "measure/sinks.hpp"

namespace heddle::app {

namespace {

/// A side that also receives must look at that often, or its peer runs out of credits.
constexpr std::uint64_t two_way_burst = 16;

Layouts lay_out_streams(const Plan& plan, Role role) {
  const Buffers buffers = plan.buffers_of(role);
  const Layout posted{
      .slots = plan.needs_buffer_each() ? plan.depth : 1, .buffers = buffers, .working_set = plan.working_set};
  const Layout target{.slots = plan.verify ? plan.depth : 1,
                      .buffers = buffers == Buffers::shared || buffers == Buffers::device ? buffers : Buffers::reuse,
                      .working_set = plan.working_set};
  Layouts layouts;
  if (role == Role::client || plan.bidirectional) layouts.source = posted;
  if (role == Role::server || plan.bidirectional) layouts.sink = is_one_sided(plan.op) ? target : posted;
  return layouts;
}

void end_flows(Runner& runner, const Pacer& pacer) {
  const Kind last = pacer.taken() < pacer.pass().iterations ? Kind::cut : Kind::stop;
  for (Session& session : runner.sessions()) session.await(session.send_in_flow(last));
}

void stream_both_ways(Runner& runner, Pacer& pacer, Sinks& sinks) {
  {
    const Waiter::BackgroundTask receiving(runner.thread_state().waiter, [&] {
      sinks.drain();
      if (sinks.is_cut()) pacer.stop();
    });
    stream_out(runner, pacer);
    end_flows(runner, pacer);
  }
  sinks.await_end();
}

Tally drive_both_ways(Runner& runner, Pass pass) {
  pass.burst = std::min(pass.burst, two_way_burst);
  Sinks sinks(runner, pass.size);
  const Clock::time_point start = Clock::now();
  runner.lead().signal(Kind::go, pass.iterations);
  Pacer pacer(pass);
  stream_both_ways(runner, pacer, sinks);
  return {.iterations = pacer.taken(), .start = start};
}

Tally drive_streams(Runner& runner, const Pass& pass) {
  if (runner.plan().bidirectional) return drive_both_ways(runner, pass);
  Pacer pacer(pass);
  stream_out(runner, pacer);
  Tally tally{.iterations = pacer.taken(), .start = pacer.start()};
  if (!is_message(runner.plan().op)) tally.end = Clock::now();
  end_flows(runner, pacer);
  return tally;
}

std::uint64_t serve_streams(Runner& runner, std::uint64_t size) {
  if (!runner.plan().bidirectional) {
    serve_as_sink(runner, size);
    return 0;
  }
  Sinks sinks(runner, size);
  runner.lead().signal(Kind::ready);
  Pacer pacer({.size = size, .iterations = runner.lead().expect(Kind::go), .burst = size > 65536 ? 1 : two_way_burst});
  stream_both_ways(runner, pacer, sinks);
  return pacer.taken();
}

}  // namespace

const Benchmark bw{.name = "bw",
                   .default_size = 65536,
                   .streams = true,
                   .layouts = lay_out_streams,
                   .drive = drive_streams,
                   .serve = serve_streams};

Command bw_command() {
  return test_command(bw, "Measure bandwidth and message rate, with many transfers under way",
                      "  heddle bw --local -P tcp                       both sides on this host, over TCP\n"
                      "  heddle bw --serve                              a server, until it is stopped\n"
                      "  heddle bw node1 -s 1M -D 10 --report_gbits     its client, for ten seconds\n"
                      "  heddle bw node1 --op put -d mlx5_0 -b -q 4     as ib_write_bw with those options\n"
                      "  heddle bw node1 -s 1M --buffers fresh          register every buffer anew\n"
                      "  heddle bw node1 -s 64M --buffers device        from a GPU to a GPU\n"
                      "  heddle bw node1 --op put -s 65537 --verify     check every byte\n"
                      "  mpirun -n 16 heddle bw --pattern alltoall      name the slowest pair");
}

}  // namespace heddle::app
