#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "heddle/message.hpp"
#include "support/device_bytes.hpp"

namespace heddle::test {

/// Writes the pattern for `seed`, which differs at every offset.
void fill(MutableBytes bytes, std::uint64_t seed);
[[nodiscard]] bool has_pattern(Bytes bytes, std::uint64_t seed);

/// Fresh pages of their own, unmapped at the end.
class Pages {
 public:
  /// Private and anonymous, or else a shared mapping of `file`.
  explicit Pages(std::size_t size, int file = -1);
  Pages(const Pages&) = delete;
  Pages& operator=(const Pages&) = delete;
  ~Pages();

  [[nodiscard]] MutableBytes bytes() const { return bytes_; }
  void make_read_only() const;
  void unmap_last_page() const;

 private:
  MutableBytes bytes_;
};

/// Like anonymous `Pages`, but see `OnDevice`.
class Zeros {
 public:
  explicit Zeros(std::size_t size) : device_(OnDevice::allocate(size)) {
    if (device_.bytes().empty()) host_.emplace(size);
  }

  [[nodiscard]] MutableBytes bytes() const { return host_ ? host_->bytes() : device_.bytes(); }

 private:
  Memory device_;
  std::optional<Pages> host_;
};

/// Bytes at an odd address, between guards that show any write outside them. See `OnDevice`.
class Buffer {
 public:
  /// Blank: every byte is that of the guards.
  explicit Buffer(std::size_t size);
  /// Filled with the pattern for `seed`, which differs at every offset.
  Buffer(std::size_t size, std::uint64_t seed);

  /// For what only host memory can do, such as take a worker's atomics.
  [[nodiscard]] static Buffer on_host(std::size_t size) { return {size, Memory()}; }
  /// Likewise, such as be sent with no progress, or be lent to any peer.
  [[nodiscard]] static Buffer on_host(std::size_t size, std::uint64_t seed);

  [[nodiscard]] MutableBytes bytes() { return whole_.subspan(guard_size, size()); }

  /// "" if the bytes from `offset` are the first `length` of the seed's pattern and all else is blank, guards included.
  /// Otherwise says where the first wrong byte is.
  [[nodiscard]] std::string fault(std::uint64_t seed, std::size_t offset, std::size_t length) const;
  [[nodiscard]] std::string fault(std::uint64_t seed) const { return fault(seed, 0, size()); }
  [[nodiscard]] bool is_blank() const { return fault(0, 0, 0).empty(); }

 private:
  static constexpr std::size_t guard_size = 67;

  Buffer(std::size_t size, Memory device);
  [[nodiscard]] std::size_t size() const { return whole_.size() - 2 * guard_size; }

  Memory device_;
  std::vector<std::byte> host_;
  MutableBytes whole_;
};

}  // namespace heddle::test
