#pragma once

#include "faults/chaos/messages.hpp"
#include "faults/chaos/one_sided.hpp"

namespace heddle::test::chaos {

/// One end of a connection. Both ends act alike: each runs a few lanes of random exchanges, and serves the other's.
class Partner {
 public:
  Partner(Worker& worker, Endpoint peer, std::uint32_t serial, bool is_server);

  /// Starts what can start. Returns whether it did anything.
  bool step();
  Messages& messages() { return messages_; }

  [[nodiscard]] bool is_over() const { return side_.tracker.is_idle(); }
  /// The last checks.
  void retire();
  [[nodiscard]] std::string describe() const { return side_.tracker.describe(); }

 private:
  Errand live();
  Errand hear_farewell();
  Errand say_farewell();
  void start_exchange(unsigned lane);

  Side side_;
  Messages messages_;
  OneSided one_sided_;
  /// The sum of the tags that the peer says it has sent.
  std::optional<Tag> peer_sent_;

  bool has_said_farewell_ = false;
  bool is_closing_ = false;
  bool has_ended_ = false;
  bool ended_well_ = false;
};

}  // namespace heddle::test::chaos
