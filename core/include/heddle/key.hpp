#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "heddle/export.hpp"
#include "heddle/message.hpp"

namespace heddle {

namespace detail {
class Batches;

struct __attribute__((may_alias)) KeyFields {
  std::uint64_t address = 0;
  std::uint64_t length = 0;
  std::uint64_t secret = 0;  ///< What whoever serves puts and gets calls the region: the device, or else the worker.
  std::uint64_t region = 0;  ///< What the worker calls it, on this connection.
  std::uint32_t connection = 0;
  /// An `Access`. That of device memory lies two bits higher, which keeps its keys off the paths for host memory.
  std::uint8_t access = 0;
  std::uint8_t skew = 0;  ///< Added to `address`, it gives the real one modulo 8.
  std::uint8_t device_atomics = 0;
  std::uint8_t version = 1;
};
}  // namespace detail

/// What peers may do to a region. Atomics need both rights.
enum class Access : std::uint32_t { read = 1, write = 2, read_write = 3 };

/// Lets one peer put to or get from a range of a region. A plain value: it owns nothing and never allocates.
class HEDDLE_API Key {
 public:
  static constexpr std::size_t serialized_size = 44;
  using Serialized = std::array<std::byte, serialized_size>;

  /// Grants nothing.
  Key() noexcept = default;
  explicit Key(const detail::KeyFields& fields) noexcept : fields_(fields) {}

  /// Throws `Error` with `Code::invalid_argument` if the bytes are not those of a key.
  [[nodiscard]] static Key parse(Bytes bytes);
  [[nodiscard]] Serialized serialize() const noexcept;

  /// The key for part of this range. Only the holder's library checks it: `Region::key_for` makes one that the owner's
  /// side enforces.
  /// Throws `Error` with `Code::access_denied` if the part reaches past the end.
  [[nodiscard]] Key slice(std::uint64_t offset, std::uint64_t length) const;

  [[nodiscard]] std::uint64_t size() const noexcept { return fields_.length; }
  [[nodiscard]] bool allows(Access access) const noexcept {
    return (static_cast<std::uint32_t>(access) & ~(fields_.access | fields_.access >> 2)) == 0;
  }
  /// Whether the owner's device runs atomics on this region. Otherwise its worker does.
  [[nodiscard]] bool has_device_atomics() const noexcept { return fields_.device_atomics != 0; }

 private:
  friend class detail::Batches;
  friend class Endpoint;
  detail::KeyFields fields_;
};

/// One transfer of a batch.
struct Put {
  Bytes data;
  Key key;
  std::uint64_t offset = 0;
};
struct Get {
  MutableBytes data;
  Key key;
  std::uint64_t offset = 0;
};

}  // namespace heddle
