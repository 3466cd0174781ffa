// A transport's connections, by queue pair number.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <unordered_map>

#include "connection.hpp"

namespace heddle::verbs {

class ConnectionTable {
 public:
  ConnectionTable() noexcept { numbers_.fill(none); }

  /// Null if there is none.
  Connection* find(std::uint32_t number) noexcept {
    const std::size_t slot = number % cached;
    if (numbers_[slot] == number) [[likely]] {
      if (!recent_[slot]) __builtin_unreachable();  // so that the caller's test for null goes
      return recent_[slot];
    }
    return look_up(number);
  }

  Connection& add(std::unique_ptr<Connection> connection) {
    const std::uint32_t number = connection->number();
    return *(all_[number] = std::move(connection));
  }

  void erase(std::uint32_t number) noexcept {
    numbers_[number % cached] = none;
    all_.erase(number);
  }

  void clear() noexcept {
    numbers_.fill(none);
    all_.clear();
  }

  [[nodiscard]] std::size_t size() const noexcept { return all_.size(); }

  template <class Visitor>
  void for_each(Visitor visit) {
    for (const auto& entry : all_) visit(*entry.second);
  }

 private:
  static constexpr std::size_t cached = 256;
  static constexpr std::uint32_t none = UINT32_MAX;  // queue pair numbers have 24 bits

  [[gnu::cold, gnu::noinline]] Connection* look_up(std::uint32_t number) noexcept {
    const auto found = all_.find(number);
    if (found == all_.end()) return nullptr;
    numbers_[number % cached] = number;
    return recent_[number % cached] = found->second.get();
  }

  // A direct-mapped cache, which spares each completion the hash table's division and chain.
  std::array<std::uint32_t, cached> numbers_;
  std::array<Connection*, cached> recent_{};
  std::unordered_map<std::uint32_t, std::unique_ptr<Connection>> all_;
};

}  // namespace heddle::verbs
