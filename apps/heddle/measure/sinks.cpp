#include "measure/sinks.hpp"

namespace heddle::app {

Sinks::Sinks(Runner& runner, std::uint64_t size)
    : thread_state_(&runner.thread_state()), plan_(&runner.plan()), size_(size) {
  const bool is_target = !is_message(plan_->op);
  for (Session& session : runner.sessions()) {
    sinks_.push_back({&session});
    const std::uint64_t places = is_target ? 1 : plan_->depth;
    session.receive_window().reset(places);
    for (std::uint64_t place = 0; place < places; ++place) {
      session.expect_from_flow(is_target ? MutableBytes{} : session.sink().take(slot_at(place), size));
    }
  }
}

void Sinks::drain() {
  for (Sink& sink : sinks_) {
    while (!sink.has_ended && sink.session->can_take_from_flow()) take(sink);
  }
}

void Sinks::await_end() {
  thread_state_->waiter.until([this] {
    drain();
    return ended_ == sinks_.size();
  });
  for (Sink& sink : sinks_) {
    if (sink.has_answered) sink.session->await(std::move(sink.answer));
  }
}

/// Messages match in order, so by the time that `stop` has its turn all data has been received.
void Sinks::take(Sink& sink) {
  Session& session = *sink.session;
  const Received message = session.take_from_flow();
  if (const Kind kind = Peer::kind_of(message); kind == Kind::stop || kind == Kind::cut) {
    is_cut_ = is_cut_ || kind == Kind::cut;
    sink.has_ended = true;
    ++ended_;
  } else if (!is_message(plan_->op)) {
    session.expect_from_flow({});
    if (kind != Kind::alive) serve_batch(sink, message);
  } else {
    session.require(message, Kind::data, size_);
    session.verify(session.sink().slot(slot_at(sink.place), size_));
    session.expect_from_flow(session.sink().take(slot_at(sink.place), size_));
    if (++sink.place == plan_->depth) sink.place = 0;
  }
}

void Sinks::serve_batch(Sink& sink, const Received& message) const {
  Session& session = *sink.session;
  const std::uint64_t count = Peer::number_of(message);
  if (Peer::kind_of(message) != Kind::batch || !plan_->verify || plan_->op == Op::call || count > plan_->depth)
    session.reject(message);
  for (std::uint64_t index = 0; index < count; ++index) {
    const MutableBytes slot = session.sink().slot(index, size_);
    plan_->op == Op::put ? session.verify(slot) : session.fill(slot);
  }
  // The answer is not waited for, since the peer may be doing just this, and not yet receiving.
  if (std::exchange(sink.has_answered, true)) session.await(std::move(sink.answer));
  sink.answer = session.send(Peer::tag_of(Kind::batch_done), {});
}

void serve_as_sink(Runner& runner, std::uint64_t size) {
  Sinks sinks(runner, size);
  runner.lead().signal(Kind::ready);
  sinks.await_end();
}

}  // namespace heddle::app
