#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <unordered_map>

#include "base/counted.hpp"
#include "heddle/key.hpp"
#include "link/link.hpp"
#include "memory/context_memory.hpp"

namespace heddle::detail {

class Exposure;

/// A worker's live regions, by their secrets.
using Regions = std::unordered_map<std::uint64_t, Exposure*>;

/// What a `Region` is: a range, its rights, and its registration with each rail that a key was made for.
class Exposure {
 public:
  Exposure(Counted& worker, Regions& regions, ContextMemory& context, MutableBytes memory, Access access,
           bool device_atomics);
  Exposure(const Exposure&) = delete;
  Exposure& operator=(const Exposure&) = delete;
  ~Exposure();

  [[nodiscard]] MutableBytes memory() const noexcept { return memory_; }
  [[nodiscard]] Counted& worker() const noexcept { return *worker_; }
  /// Throws `Error`.
  [[nodiscard]] Key key_for(Link& link);
  void revoke() noexcept;
  /// The worker is going, and all its connections with it.
  void shut_down() noexcept;

  /// Where a put or get that came as a message may go. Null unless the region grants all of it.
  [[nodiscard]] std::byte* resolve(std::uint64_t offset, std::uint64_t length, Access wanted) const noexcept;
  /// Likewise for an atomic, at an address as the key for `link` counts.
  [[nodiscard]] std::uint64_t* resolve_word(const Link& link, std::uint64_t address) const noexcept;

 private:
  const heddle_registration& registration_with(Rail& rail);
  void check_memory();
  void offer_segment(Link& link, const heddle_registration& registration) noexcept;
  void settle_atomics(Link& link);

  Ref<Counted> worker_;
  Regions& regions_;
  ContextMemory& context_;
  MutableBytes memory_;
  std::uint32_t access_;
  std::uint64_t secret_;
  std::shared_ptr<const Segment> segment_;  ///< Once a provider has been told of it.
  std::map<const Rail*, Registration> registrations_;
  const Rail* atomics_device_ = nullptr;  ///< Null if the worker runs them.
  bool wants_device_atomics_;             ///< Until the first key decides.
  bool is_checked_ = false;
  bool is_revoked_ = false;
};

}  // namespace heddle::detail
