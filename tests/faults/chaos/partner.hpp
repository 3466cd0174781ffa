#pragma once

#include <array>
#include <deque>
#include <optional>
#include <vector>

#include "faults/chaos/tracker.hpp"
#include "faults/dice.hpp"
#include "support/buffer.hpp"

namespace heddle::test::chaos {

/// One end of a connection. Both ends act alike: each runs a few lanes of random exchanges, and serves the other's.
///
/// A tag says what kind of exchange it belongs to, is unique in the run, and seeds both the exchange's plan and its
/// bytes. So a receiver knows from the tag what must arrive.
class Partner {
 public:
  static constexpr HandlerId request_handler = 1;
  static constexpr HandlerId reply_handler = 2;

  Partner(Worker& worker, Endpoint peer, std::uint32_t serial, bool is_server);

  /// Starts what can start. Returns whether it did anything.
  bool step();
  Errand on_request(Message message);
  void on_reply(const Message& message);

  [[nodiscard]] bool is_over() const { return tracker_.is_idle(); }
  /// The last checks.
  void retire();
  [[nodiscard]] std::string describe() const { return tracker_.describe(); }

 private:
  static constexpr unsigned lane_count = 4;
  static constexpr std::size_t slot_size = 300'000;

  enum class Topic : Tag { keys, stream, loose, active, landed, checked, farewell, never };
  static constexpr Tag tag_of(Topic topic) { return static_cast<Tag>(topic) << 60; }
  static constexpr Match any_of(Topic topic) { return {tag_of(topic), Tag{15} << 60}; }
  static constexpr unsigned lane_of(Tag tag) { return tag >> 36 & 7; }

  /// What the peer may reach: a word and a slot for each of its lanes.
  struct Exposed {
    std::array<std::uint64_t, lane_count> words;
    std::array<std::array<std::byte, slot_size>, lane_count> slots;
  };
  /// The slots are exposed twice, so that a batch can span regions.
  enum RegionName { words, slots, slots_again, region_count };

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

  // partner.cpp
  Errand live();
  Errand trade_keys();
  Errand hear_farewell();
  Errand say_farewell();
  void start_exchange(unsigned lane);
  [[nodiscard]] Tag make_tag(Topic topic, bool from_server, unsigned lane, std::uint32_t number) const;
  Tag new_tag(Topic topic, unsigned lane) { return make_tag(topic, is_server_, lane, ++last_number_); }
  static std::size_t draw_size(Dice& dice, std::size_t most);
  std::vector<MutableBytes> split(MutableBytes whole, std::size_t most_pieces);
  Tracked pause();
  Hazard draw_hazard();
  void quarantine(Buffer buffer);
  void check_bytes(const std::string& fault, Tag tag) const;

  template <class T>
  Tracked track(Deed deed, Operation<T> operation, const Hazard& hazard, Codes codes = 0) {
    if (hazard.cancels) operation.cancel();
    codes |= (hazard.cancels ? may_be(Code::cancelled) : 0) | (hazard.is_risky ? may_be(Code::timed_out) : 0);
    return tracker_.track(deed, std::move(operation), codes);
  }
  /// Call it when an operation with a hazard has ended.
  void note_ending(const Hazard& hazard, Code code);

  // messages.cpp
  Errand send_tagged(unsigned lane, Topic topic);
  Errand receive_stream();
  Errand receive_loose();
  Errand send_active(unsigned lane);
  Errand cancel_receive(unsigned lane);
  void check_received(const Ending& ending, Buffer& buffer, Tag tag, std::size_t size);

  // one_sided.cpp
  Errand put_and_get(unsigned lane);
  Tracked start_put(MutableBytes data, std::uint64_t offset, std::optional<Tag> notify, const Hazard& hazard);
  Tracked start_get(MutableBytes data, std::uint64_t offset, const Hazard& hazard);
  Errand check_landings();
  Errand change_word(unsigned lane);
  Errand add_at_once(unsigned lane);

  Worker& worker_;
  Endpoint peer_;
  const std::uint32_t serial_;
  const bool is_server_;
  Life& life_;
  Dice dice_;
  Tracker tracker_;

  Pages pages_{sizeof(Exposed)};
  Exposed& exposed_ = *reinterpret_cast<Exposed*>(pages_.bytes().data());
  /// What the slots should hold.
  Pages shadow_{sizeof exposed_.slots};
  std::array<Region, region_count> regions_;
  std::optional<std::array<Key, region_count>> keys_;
  std::array<Lane, lane_count> lanes_;
  /// The buffers of receives and gets that failed, which nothing may write any more.
  std::deque<Buffer> quarantined_;

  std::uint32_t last_number_ = 0;
  std::uint32_t streamed_ = 0;
  std::uint32_t stream_receives_ = 0;
  std::uint32_t last_request_ = 0;
  std::uint32_t replies_owed_ = 0;
  // Sums of tags: of the messages that we have sent, and received, and that the peer says it has sent.
  Tag sent_ = 0;
  Tag received_ = 0;
  std::optional<Tag> peer_sent_;

  bool has_said_farewell_ = false;
  bool is_closing_ = false;
  bool has_ended_ = false;
  bool ended_well_ = false;
};

}  // namespace heddle::test::chaos
