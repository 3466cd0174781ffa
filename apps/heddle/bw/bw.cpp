#include "bw/bw.hpp"

#include <vector>

#include "cli/test_command.hpp"
#include "measure/session.hpp"

namespace heddle::app {

namespace {

Layout layout(const Plan& plan, Role role) {
  if (role == Role::server && plan.op != Op::send) {
    return {.slots = plan.verify ? plan.depth : 1,
            .buffers = plan.buffers == Buffers::shared ? Buffers::shared : Buffers::reuse,
            .exposed = true};
  }
  return {.slots = plan.needs_buffer_each() ? plan.depth : 1, .buffers = plan.buffers};
}

/// The slot of a place in the window, on a side that posts buffers.
std::uint64_t slot_at(const Session& session, std::size_t place) {
  return session.plan().needs_buffer_each() ? place : 0;
}

/// Keeps the plan's depth of operations under way until the pass is over, then waits for them all. `post` is given
/// the buffer of a place whose last operation has ended.
template <class Post>
void stream(Session& session, Pacer& pacer, const Pass& pass, std::vector<Operation<>>& window, const Post& post) {
  std::size_t place = 0;
  std::size_t used = 0;
  const auto finish = [&](std::size_t oldest) {
    session.await(std::move(window[oldest]));
    session.arena().release(slot_at(session, oldest));
  };
  while (const std::uint64_t count = pacer.take(pass.burst)) {
    for (std::uint64_t index = 0; index < count; ++index) {
      if (used == window.size()) {
        finish(place);
      } else {
        ++used;
      }
      window[place] = post(session.arena().take(slot_at(session, place), pass.size));
      if (++place == window.size()) place = 0;
    }
  }
  // Oldest first, so that each wait is for one transfer and the watchdog sees them move.
  for (std::size_t index = 0; index < used; ++index) finish((place + index) % used);
}

/// The server cannot see one-sided transfers, so they are verified a window at a time.
void verify_batches(Session& session, Pacer& pacer, std::uint64_t size, std::vector<Operation<>>& window) {
  const bool is_put = session.plan().op == Op::put;
  while (const std::uint64_t count = pacer.take(window.size())) {
    if (!is_put) announce_batch(session, count);
    for (std::size_t place = 0; place < count; ++place) {
      const MutableBytes buffer = session.arena().take(place, size);
      if (is_put) session.fill(buffer);
      window[place] = is_put ? session.put(buffer, place) : session.get(buffer, place);
    }
    for (std::size_t place = 0; place < count; ++place) {
      session.await(std::move(window[place]));
      if (!is_put) session.verify(session.slot(place, size));
      session.arena().release(place);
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
  const auto post = [&](std::size_t place) {
    window[place] = session.receive(session.arena().take(slot_at(session, place), size));
  };
  for (std::size_t place = 0; place < window.size(); ++place) post(place);
  session.signal(Kind::ready);
  for (std::size_t place = 0;; place = place + 1 == window.size() ? 0 : place + 1) {
    const Received message = session.await(std::move(window[place]));
    if (Peer::kind_of(message) == Kind::stop) break;
    session.require(message, Kind::data, size);
    session.verify(session.slot(slot_at(session, place), size));
    post(place);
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

const Benchmark bw{.name = "bw",
                   .default_size = 65536,
                   .has_depth = true,
                   .has_buffers = true,
                   .layout = layout,
                   .drive = drive,
                   .serve = serve};

Command bw_command() {
  return test_command(bw, "Measure bandwidth and message rate, with many transfers under way",
                      "  heddle bw --local -P ofi:tcp                 both sides on this host, over TCP\n"
                      "  heddle bw                                    a server, for one client\n"
                      "  heddle bw node1 -s 1M -D 10                  its client, for ten seconds\n"
                      "  heddle bw node1 -s 1M --buffers fresh        register every buffer anew\n"
                      "  heddle bw node1 --op put -s 65537 --verify   check every byte");
}

}  // namespace heddle::app
