#include "measure/pattern.hpp"

#include <endian.h>

#include <array>
#include <bit>
#include <cstring>

namespace heddle::app {

namespace {

using Word = std::array<std::byte, 8>;

/// One to one, and every bit of the input reaches the low bytes, which are all that a tiny message has.
std::uint64_t scramble(std::uint64_t value) {
  constexpr std::uint64_t odd_multiplier = 0x9e3779b97f4a7c15;
  value = (value ^ (value >> 32)) * odd_multiplier;
  return value ^ (value >> 29);
}

/// The bytes of one transfer, the same on hosts of either byte order.
class Stream {
 public:
  explicit Stream(std::uint64_t seed) : start_(scramble(scramble(seed + 1))) {}

  [[nodiscard]] Word word_at(std::size_t offset) const {
    return std::bit_cast<Word>(htole64(scramble(start_ + offset / sizeof(Word))));
  }
  [[nodiscard]] std::byte byte_at(std::size_t offset) const { return word_at(offset)[offset % sizeof(Word)]; }

 private:
  std::uint64_t start_;
};

}  // namespace

void fill_pattern(MutableBytes buffer, std::uint64_t seed) {
  const Stream stream(seed);
  std::size_t offset = 0;
  for (; offset + sizeof(Word) <= buffer.size(); offset += sizeof(Word)) {
    std::memcpy(&buffer[offset], stream.word_at(offset).data(), sizeof(Word));
  }
  for (; offset < buffer.size(); ++offset) buffer[offset] = stream.byte_at(offset);
}

std::optional<Mismatch> find_mismatch(Bytes buffer, std::uint64_t seed) {
  const Stream stream(seed);
  std::size_t offset = 0;
  for (; offset + sizeof(Word) <= buffer.size(); offset += sizeof(Word)) {
    if (std::memcmp(&buffer[offset], stream.word_at(offset).data(), sizeof(Word)) != 0) break;
  }
  for (; offset < buffer.size(); ++offset) {
    if (buffer[offset] != stream.byte_at(offset)) return Mismatch{offset, buffer[offset], stream.byte_at(offset)};
  }
  return std::nullopt;
}

}  // namespace heddle::app
