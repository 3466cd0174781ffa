// What the exchanges on one end of a connection share.
//
// A tag says what kind of exchange it belongs to, is unique in the run, and seeds both the exchange's plan and its
// bytes. So a receiver knows from the tag what must arrive.
#pragma once

#include <array>
#include <deque>
#include <vector>

#include "faults/chaos/tracker.hpp"
#include "faults/dice.hpp"
#include "support/buffer.hpp"

namespace heddle::test::chaos {

inline constexpr unsigned lane_count = 4;

enum class Topic : Tag { keys, stream, loose, active, landed, checked, farewell, never };
constexpr Tag tag_of(Topic topic) { return static_cast<Tag>(topic) << 60; }
constexpr Match any_of(Topic topic) { return {tag_of(topic), Tag{15} << 60}; }
constexpr unsigned lane_of(Tag tag) { return tag >> 36 & 7; }

struct Lane {
  bool is_busy = false;
  std::uint64_t word = 0;
};

/// Keeps a lane busy for as long as an exchange runs.
class Occupancy {
 public:
  explicit Occupancy(Lane& lane) : lane_(lane) { lane_.is_busy = true; }
  Occupancy(const Occupancy&) = delete;
  Occupancy& operator=(const Occupancy&) = delete;
  ~Occupancy() { lane_.is_busy = false; }

 private:
  Lane& lane_;
};

/// What may be done to an operation to make it end early.
struct Hazard {
  std::chrono::nanoseconds timeout = no_timeout;
  bool cancels = false;
  bool is_risky = false;
};

/// Each power of two is as likely as the next, and so are their neighbours.
std::size_t draw_size(Dice& dice, std::size_t most);

class Side {
 public:
  Side(Worker& owner, Endpoint endpoint, std::uint32_t number, bool serves);

  [[nodiscard]] Tag make_tag(Topic topic, bool from_server, unsigned lane, std::uint32_t number) const;
  Tag new_tag(Topic topic, unsigned lane) { return make_tag(topic, is_server, lane, ++last_number_); }
  std::vector<MutableBytes> split(MutableBytes whole, std::size_t most_pieces);
  Tracked pause();
  Hazard draw_hazard();
  void quarantine(Buffer buffer);
  void check_quarantine() const;
  void check_bytes(const std::string& fault, Tag tag) const;

  template <class T>
  Tracked track(Deed deed, Operation<T> operation, const Hazard& hazard, Codes codes = 0) {
    if (hazard.cancels) operation.withdraw();
    codes |= (hazard.cancels ? may_be(Code::cancelled) : 0) | (hazard.is_risky ? may_be(Code::timed_out) : 0);
    return tracker.track(deed, std::move(operation), codes);
  }
  /// Call it when an operation with a hazard has ended.
  void note_ending(const Hazard& hazard, Code code);

  Worker& worker;
  Endpoint peer;
  const std::uint32_t serial;
  const bool is_server;
  Life& life;
  Dice dice;
  Tracker tracker;
  std::array<Lane, lane_count> lanes;

 private:
  /// The buffers of receives and gets that failed, which nothing may write any more.
  std::deque<Buffer> quarantined_;
  std::uint32_t last_number_ = 0;
};

}  // namespace heddle::test::chaos
