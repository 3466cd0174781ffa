#pragma once

#include <algorithm>
#include <cstdint>
#include <tuple>
#include <utility>
#include <vector>

#include "connection/route_cache.hpp"

namespace heddle::detail {

/// The order in which a dialler tries pairs of one provider's routes: its own, and the listener's that may reach it.
///
/// Pairs go by the sum of their ranks, so that one bad port on either side costs two attempts at most.
class RouteSearch {
 public:
  static constexpr std::uint32_t max_failures = 8;

  RouteSearch() noexcept = default;
  explicit RouteSearch(Routes routes) : routes_(std::move(routes)) {
    for (std::uint32_t own = 0; own < routes_->size(); ++own) pairs_.push_back({own, 0});
  }

  /// Whether there is a current pair.
  [[nodiscard]] bool is_active() const noexcept { return !pairs_.empty() && failures_ < max_failures; }
  [[nodiscard]] bool has_failed_before() const noexcept { return failures_ != 0; }
  [[nodiscard]] const Route& own() const noexcept { return (*routes_)[pairs_.front().own]; }
  [[nodiscard]] const Routes& routes() const noexcept { return routes_; }
  /// Which of its routes the listener should take, from 0.
  [[nodiscard]] std::uint32_t listeners() const noexcept { return pairs_.front().listeners; }

  /// The current pair has failed. `count` is how many of the listener's routes may reach ours, as far as is known.
  void advance(std::uint32_t count) {
    ++failures_;
    ++pairs_.front().listeners < count ? sort() : void(pairs_.erase(pairs_.begin()));
  }

  /// Gives up each of our routes for which `is_hopeless`.
  template <class Predicate>
  void drop_if(Predicate is_hopeless) {
    std::erase_if(pairs_, [&](const Pair& pair) { return is_hopeless((*routes_)[pair.own]); });
  }

 private:
  struct Pair {
    std::uint32_t own;
    std::uint32_t listeners;
  };

  void sort() noexcept {
    std::ranges::sort(pairs_, {}, [](const Pair& pair) { return std::tuple(pair.own + pair.listeners, pair.own); });
  }

  Routes routes_;
  std::vector<Pair> pairs_;  ///< The next for each of our routes, in order.
  std::uint32_t failures_ = 0;
};

}  // namespace heddle::detail
