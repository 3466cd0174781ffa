#include "support/buffer.hpp"

#include <algorithm>
#include <cstring>

namespace heddle::test {
namespace {

constexpr std::byte blank{0xee};

void fill(MutableBytes bytes, std::uint64_t seed) {
  std::uint64_t state = seed * 0x9e3779b97f4a7c15 + 1;
  for (std::size_t offset = 0; offset < bytes.size(); offset += 8) {
    state = state * 6364136223846793005 + 1442695040888963407;
    // The cleared bit keeps every byte from looking blank.
    const std::uint64_t word = (state ^ state >> 32) & 0xfdfdfdfdfdfdfdfd;
    if (bytes.size() - offset >= 8) {
      std::memcpy(bytes.data() + offset, &word, 8);
    } else {
      std::memcpy(bytes.data() + offset, &word, bytes.size() - offset);
    }
  }
}

}  // namespace

Buffer::Buffer(std::size_t size) : storage_(size + 2 * guard_size, blank) {}

Buffer::Buffer(std::size_t size, std::uint64_t seed) : Buffer(size) { fill(bytes(), seed); }

std::string Buffer::fault(std::uint64_t seed, std::size_t offset, std::size_t length) const {
  Buffer expected(storage_.size() - 2 * guard_size);
  fill(expected.bytes().subspan(offset, length), seed);
  if (std::memcmp(storage_.data(), expected.storage_.data(), storage_.size()) == 0) return "";
  const auto wrong = std::ranges::mismatch(storage_, expected.storage_).in1;
  return "wrong byte at " + std::to_string(wrong - storage_.begin() - static_cast<std::ptrdiff_t>(guard_size)) +
         " of " + std::to_string(expected.bytes().size());
}

}  // namespace heddle::test
