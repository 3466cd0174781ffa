#include "connection/route_cache.hpp"

#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>

namespace heddle::detail {
namespace {

/// Nothing tells a worker that a port has come up on a card that it does not use.
constexpr std::chrono::minutes route_lifetime(1);
constexpr std::chrono::seconds route_lifetime_after_failure(1);
/// A listener on every interface can be dialled at any number of addresses.
constexpr std::size_t max_route_lists = 64;

}  // namespace

bool RouteCache::Entry::is_stale() const noexcept {
  return Clock::now() - listed_at >= (has_failed ? route_lifetime_after_failure : route_lifetime);
}

RouteCache::Position RouteCache::position() noexcept {
  if (position_) return *position_;
  static std::atomic<std::uint32_t> workers = 0;
  unsigned node = 0;
  ::syscall(SYS_getcpu, nullptr, &node, nullptr);
  // From the process's id, so that ranks with one worker each spread too.
  return position_.emplace(Position{node, static_cast<std::uint32_t>(::getpid()) + workers++});
}

const RouteCache::Entry* RouteCache::find(const std::string& provider, const Address& local) const noexcept {
  const auto found = std::ranges::find_if(
      entries_, [&](const Entry& entry) { return entry.provider == provider && entry.local.same_host(local); });
  return found == entries_.end() ? nullptr : &*found;
}

void RouteCache::store(const std::string& provider, const Address& local, std::string gpu, Routes routes) {
  const Entry* const old = find(provider, local);
  std::vector<Route> ever = *routes;
  for (const Route& route : old ? *old->ever : std::vector<Route>()) {
    if (std::ranges::count(*routes, route.name, &Route::name) == 0) ever.push_back(route);
  }
  Entry entry{provider,          local,        std::move(gpu),
              std::move(routes), Clock::now(), std::make_shared<const std::vector<Route>>(std::move(ever))};
  if (old) entries_.erase(entries_.begin() + (old - entries_.data()));
  if (entries_.size() == max_route_lists) entries_.erase(entries_.begin());
  entries_.push_back(std::move(entry));
}

void RouteCache::note_failure(const std::string& provider) noexcept {
  for (Entry& entry : entries_) entry.has_failed |= entry.provider == provider;
}

Rail* RouteCache::rail(const std::string& provider, const std::string& route) const {
  const auto found = rails_.find({provider, route});
  return found == rails_.end() ? nullptr : found->second;
}

void RouteCache::add_rail(const std::string& provider, const std::string& route, Rail& rail) {
  rails_[{provider, route}] = &rail;
}

}  // namespace heddle::detail
