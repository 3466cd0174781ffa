#pragma once

#include <vector>

#include "rails/side.hpp"

namespace heddle::test {

/// Every kind of operation, of sizes from a byte to several stripes, in both directions at once. Each byte is checked,
/// and so is the order. Memory that a put has filled is then filled anew by its owner, so a late or repeated write
/// shows. Both sides have one. See `OnDevice` for where its buffers are.
class MixedTraffic {
 public:
  MixedTraffic(BondSide& side, std::uint64_t seed);
  MixedTraffic(const MixedTraffic&) = delete;
  MixedTraffic& operator=(const MixedTraffic&) = delete;
  ~MixedTraffic();

  /// Makes progress until each kind has got further, in this side's direction.
  void await_headway();
  /// Stops once the dialler has called it too, and checks that all has ended well.
  void finish();

  /// Those of the device that failed alone.
  std::uint64_t lost_atomics = 0;

 private:
  void check();
  Task<> send_messages(std::uint64_t& headway);
  Task<> receive_messages();
  Task<> write_slot(Tag slot, std::uint64_t& headway);
  Task<> serve_slot(Tag slot);
  Task<> count(Tag tag, std::uint64_t& headway);
  Task<> serve_counter(Tag tag, bool on_device);

  BondSide& side_;
  std::uint64_t seed_;
  bool is_stopping_ = false;
  std::array<std::uint64_t, 7> headway_{};
  std::vector<Operation<>> tasks_;
};

}  // namespace heddle::test
