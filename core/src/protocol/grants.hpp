#pragma once

#include <map>
#include <vector>

#include "protocol/window_closer.hpp"

namespace heddle::detail {

class Exposure;

class Grants;

/// One peer's right to one range of a region. The region owns it.
struct Grant : Hook<Grant> {
  Exposure* region = nullptr;
  Grants* holder = nullptr;
  MutableBytes memory;
  std::uint64_t address = 0;  ///< What its key calls the first byte.
  std::uint64_t secret = 0;   ///< See `KeyFields`.
  std::uint64_t id = 0;
  std::uint64_t question = 0;          ///< Which of the connection's `revoke` messages was its own. 0 before that.
  Lease window;                        ///< Empty if it has none.
  bool is_served_by_messages = false;  ///< It is device memory that the holder's card cannot reach.
  bool writes_device = false;          ///< It counts in `Link::device_grants`.
  bool secret_may_recur = false;       ///< The device may give it, with the same address, to a later grant.
};

/// The regions that one peer has keys for, and the owner's side of taking them back:
///
///     owner                                holder
///     revoke (region)              ->      fails what is queued, and waits for what its device has
///     deregisters                  <-      revoked (how many `revoke`s are dealt with)
///
/// A region that cannot wait for that says `gone` instead. But if its secret may recur, it still asks, and the secret
/// is kept out of use until the answer comes. So a late put never lands in memory that has been exposed again.
class Grants {
 public:
  Grants(Link& link, WindowCloser& closer) noexcept : link_(link), closer_(closer) {}

  /// Gives it its id. Throws `Error`, or if memory runs out.
  void add(Grant& grant);
  void ask_back(Grant& grant) noexcept;
  /// `may_be_used` unless the holder is known to have stopped. If memory runs out, the connection stops.
  void remove(Grant& grant, bool may_be_used) noexcept;
  void on_revoked(std::uint64_t count) noexcept;
  /// The connection has stopped.
  void clear() noexcept;

  /// `id` may come from the peer.
  [[nodiscard]] const Grant* find(std::uint64_t id) const noexcept;
  /// Whether it can be that of a region which has gone.
  [[nodiscard]] bool has_given(std::uint64_t id) const noexcept {
    return wire::slot_of(id) < slots_.size() && wire::number_of(id) - 1 < given_;
  }
  [[nodiscard]] Link& link() const noexcept { return link_; }
  [[nodiscard]] WindowCloser& closer() const noexcept { return closer_; }

 private:
  struct Slot {
    Grant* grant = nullptr;
    std::size_t next_free = 0;
  };

  /// The secret of a grant that has gone without its holder's answer. It is a window's, or else among the rail's.
  struct Stray {
    Lease window;
    std::uint64_t secret = 0;
  };

  void keep_out_of_use(Grant& grant) noexcept;
  void forget_strays(std::uint64_t questions) noexcept;

  Link& link_;
  WindowCloser& closer_;
  std::vector<Slot> slots_;
  std::size_t first_free_ = 0;  ///< The number of slots if none is.
  std::uint64_t given_ = 0;
  std::uint64_t questions_ = 0;
  List<Grant, Grant> asked_;               ///< Oldest first.
  std::map<std::uint64_t, Stray> strays_;  ///< By question.
};

}  // namespace heddle::detail
