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
std::vector<Place<T>> make_window(Lane& lane) {
  std::vector<Place<T>> window;
  window.reserve(lane.plan().depth * lane.sessions().size());
  for (std::uint64_t index = 0; index < lane.plan().depth; ++index) {
    for (Session& session : lane.sessions()) window.push_back({&session, lane.plan().needs_buffer_each() ? index : 0});
  }
  return window;
}

void finish(Place<void>& place) {
  place.session->await(std::move(place.operation));
  place.session->source().release(place.slot);
}

void finish(Place<std::uint64_t>& place) {
  place.session->verify_atomic(place.slot, place.session->await(std::move(place.operation)));
}

/// `post` is given the session and slot of a place whose last operation has ended.
template <class T, class Post>
void stream(Lane& lane, Pacer& pacer, const Post& post) {
  std::vector<Place<T>> window = make_window<T>(lane);
  std::size_t next = 0;
  std::size_t used = 0;
  const auto show_life = [&] {
    if (is_one_sided(lane.plan().op)) lane.lead().show_life();
  };
  pacer.restart();
  while (const std::uint64_t count = pacer.take(pacer.pass().burst)) {
    for (std::uint64_t index = 0; index < count; ++index) {
      Place<T>& place = window[next];
      used == window.size() ? finish(place) : void(++used);
      place.operation = post(*place.session, place.slot);
      if (++next == window.size()) next = 0;
    }
    lane.desk().waiter.do_chore();
    show_life();
  }
  // Oldest first, so that each wait is for one transfer and the watchdog sees them move.
  for (std::size_t index = 0; index < used; ++index) {
    finish(window[(next + index) % used]);
    if (index % pacer.pass().burst == 0) show_life();
  }
}

void announce_batches(Lane& lane, std::uint64_t count) {
  const std::size_t connections = lane.sessions().size();
  for (std::size_t index = 0; index < connections; ++index) {
    lane.sessions()[index].announce_batch((count + connections - 1 - index) / connections);
  }
}

void flush_all(Lane& lane) {
  std::vector<Operation<>> flushes;
  for (Session& session : lane.sessions()) flushes.push_back(session.begin_flush());
  for (std::size_t index = 0; index < flushes.size(); ++index) lane.sessions()[index].await(std::move(flushes[index]));
}

/// The target cannot see puts and gets, so they are verified a window at a time.
void verify_batches(Lane& lane, Pacer& pacer) {
  const bool is_put = lane.plan().op == Op::put;
  const std::uint64_t size = pacer.pass().size;
  std::vector<Place<void>> window = make_window<void>(lane);
  while (const std::uint64_t count = pacer.take(window.size())) {
    if (!is_put) announce_batches(lane, count);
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
    flush_all(lane);
    announce_batches(lane, count);
  }
}

}  // namespace

void pour(Lane& lane, Pacer& pacer) {
  const Op op = lane.plan().op;
  const std::uint64_t size = pacer.pass().size;
  if (!is_one_sided(op)) {
    stream<void>(lane, pacer, [size](Session& session, std::uint64_t slot) {
      const MutableBytes buffer = session.source().take(slot, size);
      session.fill(buffer);
      return session.pass_on(Kind::data, buffer);
    });
  } else if (op == Op::atomic) {
    stream<std::uint64_t>(lane, pacer, [](Session& session, std::uint64_t slot) { return session.atomic(slot); });
  } else if (lane.plan().verify) {
    verify_batches(lane, pacer);
  } else if (op == Op::put) {
    stream<void>(lane, pacer, [size](Session& session, std::uint64_t slot) {
      return session.put(session.source().take(slot, size), 0);
    });
    flush_all(lane);
  } else {
    stream<void>(lane, pacer, [size](Session& session, std::uint64_t slot) {
      return session.get(session.source().take(slot, size), 0);
    });
  }
}

}  // namespace heddle::app
