#pragma once

#include "connection/route_cache.hpp"
#include "plugin/catalog.hpp"
#include "rail/rail.hpp"

namespace heddle::detail {

/// The ways that one side of a connection could take, as they were at its handshake.
struct RailPlan {
  /// `all` are the provider's routes, and `taken` names the one of the first lane. Throws if memory runs out.
  RailPlan(const Tuning& tuning, Candidate its_candidate, const Rail& rail, Routes all, std::string taken,
           const Address& control);

  /// The bits of `Terms::features` that this side can offer.
  [[nodiscard]] std::uint64_t features() const noexcept;
  /// Null if it has none of that name.
  [[nodiscard]] const Route* route(const std::string& name) const noexcept;
  /// Throws `Error` unless the other can carry all that was agreed for the first.
  void require_like_first(const Rail& other) const;

  Candidate candidate;
  const Rail* first_rail;
  Routes routes;  ///< Best first. For a provider that takes sockets, they are tcp.interfaces.
  std::string first;
  Address local;  ///< The control socket's.
  std::size_t most_rails;
  bool may_bond = false;  ///< It has a way beside the first.
};

}  // namespace heddle::detail
