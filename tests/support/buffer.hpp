#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "heddle/message.hpp"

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

/// Bytes at an odd address, between guards that show any write outside them.
class Buffer {
 public:
  /// Blank: every byte is that of the guards.
  explicit Buffer(std::size_t size);
  /// Filled with the pattern for `seed`, which differs at every offset.
  Buffer(std::size_t size, std::uint64_t seed);

  [[nodiscard]] MutableBytes bytes() { return {storage_.data() + guard_size, storage_.size() - 2 * guard_size}; }

  /// "" if the bytes from `offset` are the first `length` of the seed's pattern and all else is blank, guards included.
  /// Otherwise says where the first wrong byte is.
  [[nodiscard]] std::string fault(std::uint64_t seed, std::size_t offset, std::size_t length) const;
  [[nodiscard]] std::string fault(std::uint64_t seed) const { return fault(seed, 0, storage_.size() - 2 * guard_size); }
  [[nodiscard]] bool is_blank() const { return fault(0, 0, 0).empty(); }

 private:
  static constexpr std::size_t guard_size = 67;
  std::vector<std::byte> storage_;
};

}  // namespace heddle::test
