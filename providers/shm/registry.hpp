#pragma once

#include <span>

#include "common/random_words.hpp"
#include "system.hpp"

namespace heddle::shm {

class Transport;

/// A peer that reads our memory by cross-memory attach reads this too, to learn whether it was allowed to.
struct Permit : heddle_registration {
  /// Set in the key of a region. Other keys go with a message, and stay good until its receiver has released it.
  static constexpr std::uint64_t of_region = std::uint64_t{1} << 63;

  [[nodiscard]] bool allows(std::uint64_t key, std::uint64_t address, std::uint64_t size,
                            std::uint64_t right) const noexcept {
    const std::uint64_t offset = address - remote_address;
    std::uint64_t end = 0;
    return key == remote_key && (access & right) != 0 && !__builtin_add_overflow(offset, size, &end) && end <= length;
  }

  std::uint64_t length;
  std::uint64_t access;
};
static_assert(sizeof(Permit) == 40);

struct Registration : Permit {
  Transport* transport;
  Registration* next_free;
  bool is_granted;  ///< Some peer may have mapped it.
};
static_assert(sizeof(Registration) == cache_line);

/// A transport's registrations, in one array, so that a key tells a peer where to find its own. All its peers share
/// them, so the rest of a key is random.
class Registry {
 public:
  static constexpr std::uint64_t capacity = 1 << 20;

  /// Throws, as does `add`.
  Registry();

  Registration& add(Transport& transport, std::span<std::byte> memory, std::uint32_t access);
  void remove(Registration& registration) noexcept;

  /// Null unless the key, which the peer chose, grants all of it.
  [[nodiscard]] std::byte* resolve(std::uint64_t key, std::uint64_t address, std::uint64_t length,
                                   std::uint64_t right) const noexcept {
    const bool allowed = key % capacity < used_ && all()[key % capacity].allows(key, address, length, right);
    return allowed ? reinterpret_cast<std::byte*>(address) : nullptr;
  }

  [[nodiscard]] std::uint64_t address() const noexcept { return reinterpret_cast<std::uintptr_t>(all()); }
  static std::uint64_t address_of(std::uint64_t key, std::uint64_t registry) noexcept {
    return registry + key % capacity * sizeof(Registration);
  }

 private:
  [[nodiscard]] Registration* all() const noexcept { return reinterpret_cast<Registration*>(pages_.get()); }

  Mapping pages_;
  std::uint64_t used_ = 0;
  Registration* free_ = nullptr;
  RandomWords random_;
};

}  // namespace heddle::shm
