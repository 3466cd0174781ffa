#include "bw/source.hpp"

#include <span>
#include <vector>

namespace heddle::app {

namespace {

template <class T>
struct Place {
  Session* session;
  std::uint64_t slot;
  Operation<T> operation;
};

/// The connections take turns.
template <class T>
std::vector<Place<T>> make_window(Runner& runner) {
  std::vector<Place<T>> window;
  window.reserve(runner.plan().depth * runner.sessions().size());
  for (std::uint64_t index = 0; index < runner.plan().depth; ++index) {
    for (Session& session : runner.sessions())
      window.push_back({&session, runner.plan().needs_buffer_each() ? index : 0});
  }
  return window;
}

template <class T>
void finish(Place<T>& place) {
  place.session->await(std::move(place.operation));
  place.session->source().release(place.slot);
}

void finish(Place<std::uint64_t>& place) {
  place.session->verify_atomic(place.slot, place.session->await(std::move(place.operation)));
}

/// `post` is given the session and slot of a place whose last operation has ended.
template <class T, class RankAddress>
void stream(Runner& runner, Pacer& pacer, const RankAddress& post) {
  std::vector<Place<T>> window = make_window<T>(runner);
  std::size_t next = 0;
  std::size_t used = 0;
  const auto send_keepalive = [&] {
    if (is_one_sided(runner.plan().op)) runner.lead().send_keepalive();
  };
  pacer.restart();
  while (const std::uint64_t count = pacer.take(pacer.pass().burst)) {
    for (std::uint64_t index = 0; index < count; ++index) {
      Place<T>& place = window[next];
      used == window.size() ? finish(place) : void(++used);
      place.operation = post(*place.session, place.slot);
      if (++next == window.size()) next = 0;
    }
    runner.thread_state().waiter.run_task();
    send_keepalive();
  }
  // Oldest first, so that each wait is for one transfer and the watchdog sees them move.
  for (std::size_t index = 0; index < used; ++index) {
    finish(window[(next + index) % used]);
    if (index % pacer.pass().burst == 0) send_keepalive();
  }
}

void announce_batches(Runner& runner, std::uint64_t count) {
  const std::size_t connections = runner.sessions().size();
  for (std::size_t index = 0; index < connections; ++index) {
    runner.sessions()[index].announce_batch((count + connections - 1 - index) / connections);
  }
}

void flush_all(Runner& runner) {
  std::vector<Operation<>> flushes;
  for (Session& session : runner.sessions()) flushes.push_back(session.begin_flush());
  for (std::size_t index = 0; index < flushes.size(); ++index)
    runner.sessions()[index].await(std::move(flushes[index]));
}

/// The target cannot see puts and gets, so they are verified a window at a time.
void verify_batches(Runner& runner, Pacer& pacer) {
  const bool is_put = runner.plan().op == Op::put;
  const std::uint64_t size = pacer.pass().size;
  std::vector<Place<void>> window = make_window<void>(runner);
  while (const std::uint64_t count = pacer.take(window.size())) {
    if (!is_put) announce_batches(runner, count);
    for (auto& [session, slot, operation] : std::span(window).first(count)) {
      const MutableBytes buffer = session->source().take(slot, size);
      if (is_put) session->fill(buffer);
      operation = is_put ? session->put(buffer, slot) : session->get(buffer, slot);
    }
    for (auto& [session, slot, operation] : std::span(window).first(count)) {
      session->await(std::move(operation));
      if (!is_put) session->verify(session->source().slot(slot, size));
      session->source().release(slot);
    }
    if (!is_put) continue;
    flush_all(runner);
    announce_batches(runner, count);
  }
}

}  // namespace

void stream_out(Runner& runner, Pacer& pacer) {
  const Op op = runner.plan().op;
  const std::uint64_t size = pacer.pass().size;
  if (is_message(op)) {
    stream<void>(runner, pacer, [size](Session& session, std::uint64_t slot) {
      const MutableBytes buffer = session.source().take(slot, size);
      session.fill(buffer);
      return session.send_in_flow(Kind::data, buffer);
    });
  } else if (op == Op::call) {
    stream<rpc::Reply>(runner, pacer, [size](Session& session, std::uint64_t slot) {
      return session.calls().call(session.source().take(slot, size), slot);
    });
  } else if (op == Op::atomic) {
    stream<std::uint64_t>(runner, pacer, [](Session& session, std::uint64_t slot) { return session.atomic(slot); });
  } else if (runner.plan().verify) {
    verify_batches(runner, pacer);
  } else if (op == Op::put) {
    stream<void>(runner, pacer, [size](Session& session, std::uint64_t slot) {
      return session.put(session.source().take(slot, size), 0);
    });
    flush_all(runner);
  } else {
    stream<void>(runner, pacer, [size](Session& session, std::uint64_t slot) {
      return session.get(session.source().take(slot, size), 0);
    });
  }
}

}  // namespace heddle::app
