#pragma once

#include <cstdint>
#include <map>
#include <memory>

#include "heddle/key.hpp"
#include "memory/registration.hpp"
#include "worker/engine.hpp"

namespace heddle::detail {

class Segment;

/// What a `Region` is: a range, its rights, and its registration with each transport that a key was made for.
class Exposure {
 public:
  Exposure(Engine& engine, MutableBytes memory, Access access, bool device_atomics);
  Exposure(const Exposure&) = delete;
  Exposure& operator=(const Exposure&) = delete;
  ~Exposure();

  [[nodiscard]] MutableBytes memory() const noexcept { return memory_; }
  [[nodiscard]] Key key_for(Channel& channel);
  Ticket revoke() noexcept;
  /// The worker is going, and all its connections with it.
  void shut_down() noexcept;

  /// Where a put or get that came as a message may go. Null unless the region with that secret grants all of it.
  static std::byte* resolve(Engine& engine, std::uint64_t secret, std::uint64_t offset, std::uint64_t length,
                            Access wanted) noexcept;
  /// Likewise for an atomic, at an address as the key for `channel` counts.
  static std::uint64_t* resolve_word(Channel& channel, std::uint64_t secret, std::uint64_t address) noexcept;

 private:
  const heddle_registration& registration_with(Transport& transport);
  void check_memory();
  void offer_segment(Channel& channel, const heddle_registration& registration) noexcept;
  void settle_atomics(Channel& channel);
  void void_keys() noexcept;

  EngineRef engine_;
  MutableBytes memory_;
  std::uint32_t access_;
  std::uint64_t secret_;
  std::shared_ptr<const Segment> segment_;  ///< Once a provider has been told of it.
  std::map<const Transport*, Registration> registrations_;
  const Transport* atomics_device_ = nullptr;  ///< Null if the worker runs them.
  bool wants_device_atomics_;                  ///< Until the first key decides.
  bool is_checked_ = false;
  bool is_revoked_ = false;
};

}  // namespace heddle::detail
