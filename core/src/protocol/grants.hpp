#pragma once

#include <vector>

#include "link/link.hpp"

namespace heddle::detail {

class Exposure;

/// One peer's right to one region. The region owns it.
struct Grant : Hook<Grant> {
  Exposure* region = nullptr;
  std::uint64_t id = 0;
  std::uint64_t question = 0;  ///< Which of the connection's `revoke` messages was its own. 0 before that.
};

/// The regions that one peer has keys for, and the owner's side of taking them back:
///
///     owner                                holder
///     revoke (region)              ->      fails what is queued, and waits for what its device has
///     deregisters                  <-      revoked (how many `revoke`s are dealt with)
///
/// A region that cannot wait for that says `gone` instead.
class Grants {
 public:
  explicit Grants(Link& link) noexcept : link_(link) {}

  /// Gives it its id. Throws `Error`, or if memory runs out.
  void add(Grant& grant);
  void ask_back(Grant& grant) noexcept;
  void remove(Grant& grant) noexcept;
  void on_revoked(std::uint64_t count) noexcept;
  /// The connection has stopped.
  void clear() noexcept;

  /// `id` may come from the peer.
  [[nodiscard]] const Exposure* find(std::uint64_t id) const noexcept;
  /// Whether it can be that of a region which has gone.
  [[nodiscard]] bool has_given(std::uint64_t id) const noexcept {
    return wire::slot_of(id) < slots_.size() && wire::number_of(id) - 1 < given_;
  }
  [[nodiscard]] Link& link() const noexcept { return link_; }

 private:
  struct Slot {
    Grant* grant = nullptr;
    std::size_t next_free = 0;
  };

  Link& link_;
  std::vector<Slot> slots_;
  std::size_t first_free_ = 0;  ///< The number of slots if none is.
  std::uint64_t given_ = 0;
  std::uint64_t questions_ = 0;
  List<Grant, Grant> asked_;  ///< Oldest first.
};

}  // namespace heddle::detail
