#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/address.hpp"
#include "base/clock.hpp"
#include "plugin/routes.hpp"

namespace heddle::detail {

class Rail;

/// Never empty.
using Routes = std::shared_ptr<const std::vector<Route>>;

/// What one worker knows of its providers' routes. Listing them opens every card, which is too slow for each handshake.
class RouteCache {
 public:
  /// Fixed at the first call, on the worker's thread, so that every listing puts the same card first.
  struct Position {
    std::uint32_t numa_node;
    std::uint32_t turn;
  };
  struct Entry {
    std::string provider;
    Address local;
    std::string gpu;  ///< The PCI address of the GPU that they were ranked for, if any.
    Routes routes;
    Clock::time_point listed_at;
    Routes ever;  ///< Those, and then the ones that earlier listings had, whose ports may come back.
    bool has_failed = false;

    [[nodiscard]] bool is_stale() const noexcept;
  };

  [[nodiscard]] Position position() noexcept;

  /// Null if they have not been listed for this address of a control socket. Valid until the next `store`.
  [[nodiscard]] const Entry* find(const std::string& provider, const Address& local) const noexcept;
  void store(const std::string& provider, const Address& local, std::string gpu, Routes routes);
  /// The host may have changed, so its routes will soon be listed again.
  void note_failure(const std::string& provider) noexcept;

  /// Null if it is not open.
  [[nodiscard]] Rail* rail(const std::string& provider, const std::string& route) const;
  void add_rail(const std::string& provider, const std::string& route, Rail& rail);

 private:
  std::optional<Position> position_;
  std::vector<Entry> entries_;  ///< Oldest first.
  std::map<std::pair<std::string, std::string>, Rail*> rails_;
};

}  // namespace heddle::detail
