// A fuzzer's input, read as choices, and the ways in which it may spoil a packet.
#pragma once

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <span>

#include "fuzz/mock.hpp"

namespace heddle::fuzz {

inline void insist(bool holds, const char* promise) {
  if (holds) return;
  std::fprintf(stderr, "broken: %s\n", promise);
  std::abort();
}

/// Yields zeros once it is used up.
class Script {
 public:
  Script(const std::uint8_t* data, std::size_t size) : rest_(std::as_bytes(std::span(data, size))) {}

  [[nodiscard]] bool is_done() const { return rest_.empty(); }

  Packet bytes(std::size_t most) {
    const auto taken = rest_.first(std::min(most, rest_.size()));
    rest_ = rest_.subspan(taken.size());
    return {taken.begin(), taken.end()};
  }

  template <class T>
  T number() {
    T value = 0;
    std::ranges::copy(bytes(sizeof value), reinterpret_cast<std::byte*>(&value));
    return value;
  }

  /// `bound` is from 1 to 256.
  std::size_t below(std::size_t bound) { return number<std::uint8_t>() % bound; }
  bool flip() { return below(2) != 0; }
  /// Mostly small, and otherwise up to some 4,000.
  std::size_t length() { return flip() ? below(256) * 16 + below(16) : below(256); }

  /// Keeps a packet's words, among which are the ids and secrets that no fuzzer could guess.
  void overhear(std::span<const std::byte> packet) {
    for (std::size_t at = 0; at + 8 <= std::min<std::size_t>(packet.size(), 64); at += 8) {
      std::memcpy(&overheard_.emplace_back(), &packet[at], 8);
    }
  }

  /// Makes one change.
  void spoil(Packet& packet) {
    const std::size_t way = below(6);
    if (way == 0) return packet.resize(length());
    if (way == 1) return packet.resize(packet.size() - std::min(packet.size(), below(16)));
    const std::size_t at = std::min(below(256), packet.size());
    const std::size_t width = std::min<std::size_t>(way == 2 ? 1 : 8, packet.size() - at);
    std::uint64_t word = 0;
    std::copy_n(packet.data() + at, width, reinterpret_cast<std::byte*>(&word));
    if (way == 2) word = below(256);
    if (way == 3) word = number<std::uint64_t>();
    if (way == 4) word += below(256) - 128;
    if (way == 5 && !overheard_.empty()) word = overheard_.rbegin()[static_cast<long>(below(overheard_.size()))];
    std::copy_n(reinterpret_cast<const std::byte*>(&word), width, packet.data() + at);
  }

 private:
  std::span<const std::byte> rest_;
  std::vector<std::uint64_t> overheard_;
};

}  // namespace heddle::fuzz
