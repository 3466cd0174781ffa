#pragma once

#include <cstdint>
#include <vector>

#include "measure/runner.hpp"

namespace heddle::app {

/// The passive end of a pass, on each connection of a runner: it receives data, or is the target of one-sided
/// transfers or calls.
class Sinks {
 public:
  /// Posts the receives.
  Sinks(Runner& runner, std::uint64_t size);

  /// Deals with what has arrived.
  void drain();
  /// Does so until every flow has ended.
  void await_end();

  /// Whether the peer has stopped early.
  [[nodiscard]] bool is_cut() const { return is_cut_; }

 private:
  struct Sink {
    Session* session;
    std::uint64_t place = 0;  ///< Of the oldest receive.
    bool has_ended = false;
    Operation<> answer;
    bool has_answered = false;
  };

  [[nodiscard]] std::uint64_t slot_at(std::uint64_t place) const { return plan_->needs_buffer_each() ? place : 0; }
  void take(Sink& sink);
  void serve_batch(Sink& sink, const Received& message) const;

  ThreadState* thread_state_;
  const Plan* plan_;
  std::uint64_t size_;
  std::vector<Sink> sinks_;
  std::size_t ended_ = 0;
  bool is_cut_ = false;
};

/// The whole of a server's part in a pass where it is only that.
void serve_as_sink(Runner& runner, std::uint64_t size);

}  // namespace heddle::app
