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
  /// Null if there is none.
  Connection* find(std::uint32_t number) noexcept {
    Connection* recent = recent_[number % recent_.size()];
    if (recent && recent->number() == number) [[likely]]
      return recent;
    return look_up(number);
  }

  Connection& add(std::unique_ptr<Connection> connection) {
    const std::uint32_t number = connection->number();
    return *(all_[number] = std::move(connection));
  }

  void erase(std::uint32_t number) noexcept {
    recent_[number % recent_.size()] = nullptr;
    all_.erase(number);
  }

  void clear() noexcept {
    recent_.fill(nullptr);
    all_.clear();
  }

  [[nodiscard]] std::size_t size() const noexcept { return all_.size(); }

  template <class Visitor>
  void for_each(Visitor visit) {
    for (const auto& entry : all_) visit(*entry.second);
  }

 private:
  [[gnu::noinline]] Connection* look_up(std::uint32_t number) noexcept {
    const auto found = all_.find(number);
    return found == all_.end() ? nullptr : recent_[number % recent_.size()] = found->second.get();
  }

  std::array<Connection*, 256> recent_{};  // spares each completion the hash table's division and chain
  std::unordered_map<std::uint32_t, std::unique_ptr<Connection>> all_;
};

}  // namespace heddle::verbs
