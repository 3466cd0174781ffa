#include "bw/bw.hpp"

#include <vector>

#include "cli/test_command.hpp"
#include "measure/session.hpp"

namespace heddle::app {

namespace {

/// Transfers whose bytes nobody looks at share one buffer, as in perftest.
std::uint64_t slots(const Plan& plan) { return plan.verify ? plan.depth : 1; }

MutableBytes buffer_at(const Session& session, std::size_t place, std::uint64_t size) {
  return session.slot(session.plan().verify ? place : 0, size);
}

/// Keeps the plan's depth of operations under way until the pass is over, then waits for them all. `post` is given
/// the buffer of a place whose last operation has ended.
template <class Post>
void stream(Session& session, Pacer& pacer, const Pass& pass, std::vector<Operation<>>& window, const Post& post) {
  std::size_t place = 0;
  std::size_t used = 0;
  while (const std::uint64_t count = pacer.take(pass.burst)) {
    for (std::uint64_t index = 0; index < count; ++index) {
      if (used == window.size()) {
        session.await(std::move(window[place]));
      } else {
        ++used;
      }
      window[place] = post(buffer_at(session, place, pass.size));
      if (++place == window.size()) place = 0;
    }
  }
  // Oldest first, so that each wait is for one transfer and the watchdog sees them move.
  for (std::size_t index = 0; index < used; ++index) session.await(std::move(window[(place + index) % used]));
}

/// The server cannot see one-sided transfers, so they are verified a window at a time.
void verify_batches(Session& session, Pacer& pacer, std::uint64_t size, std::vector<Operation<>>& window) {
  const bool is_put = session.plan().op == Op::put;
  while (const std::uint64_t count = pacer.take(window.size())) {
    if (!is_put) announce_batch(session, count);
    for (std::size_t place = 0; place < count; ++place) {
      const MutableBytes buffer = session.slot(place, size);
      if (is_put) session.fill(buffer);
      window[place] = is_put ? session.put(buffer, place) : session.get(buffer, place);
    }
    for (std::size_t place = 0; place < count; ++place) {
      session.await(std::move(window[place]));
      if (!is_put) session.verify(session.slot(place, size));
    }
    if (is_put) {
      session.flush();
      announce_batch(session, count);
    }
  }
}

Result drive(Session& session, const Pass& pass) {
  const Plan& plan = session.plan();
  std::vector<Operation<>> window(plan.depth);
  Pacer pacer(pass);
  if (plan.op == Op::send) {
    stream(session, pacer, pass, window, [&](MutableBytes buffer) {
      session.fill(buffer);
      return session.send(Peer::tag_of(Kind::data), buffer);
    });
    session.signal(Kind::stop);
    session.expect(Kind::arrived);
  } else if (plan.verify) {
    verify_batches(session, pacer, pass.size, window);
  } else if (plan.op == Op::put) {
    stream(session, pacer, pass, window, [&](MutableBytes buffer) { return session.put(buffer, 0); });
    session.flush();
  } else {
    stream(session, pacer, pass, window, [&](MutableBytes buffer) { return session.get(buffer, 0); });
  }
  const Result result{.iterations = pacer.taken(), .seconds = pacer.elapsed()};
  if (plan.op != Op::send) session.signal(Kind::stop);
  return result;
}

/// Messages match in order, so by the time that `stop` has its turn all data has been received.
void receive_stream(Session& session, std::uint64_t size) {
  std::vector<Operation<Received>> window(session.plan().depth);
  for (std::size_t place = 0; place < window.size(); ++place) {
    window[place] = session.receive(buffer_at(session, place, size));
  }
  session.signal(Kind::ready);
  for (std::size_t place = 0;; place = place + 1 == window.size() ? 0 : place + 1) {
    const Received message = session.await(std::move(window[place]));
    if (Peer::kind_of(message) == Kind::stop) break;
    session.require(message, Kind::data, size);
    const MutableBytes buffer = buffer_at(session, place, size);
    session.verify(buffer);
    window[place] = session.receive(buffer);
  }
  session.signal(Kind::arrived);
}

void serve(Session& session, std::uint64_t size) {
  if (session.plan().op == Op::send) {
    receive_stream(session, size);
  } else {
    serve_as_target(session, size);
  }
}

}  // namespace

const Benchmark bw{
    .name = "bw", .default_size = 65536, .has_depth = true, .slots = slots, .drive = drive, .serve = serve};

Command bw_command() {
  return test_command(bw, "Measure bandwidth and message rate, with many transfers under way",
                      "  heddle bw --local -P ofi:tcp                 both sides on this host, over TCP\n"
                      "  heddle bw                                    a server, for one client\n"
                      "  heddle bw node1 -s 1M -D 10                  its client, for ten seconds\n"
                      "  heddle bw node1 --op put -s 65537 --verify   check every byte");
}

}  // namespace heddle::app
