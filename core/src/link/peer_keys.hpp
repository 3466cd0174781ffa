#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "heddle/key.hpp"
#include "wire/messages.hpp"

namespace heddle::detail {

/// Which of a peer's keys may be used. A key is a plain value that may turn up at any time, so none is ever forgotten.
/// But the peer reuses a slot only once its region has gone, so one word for each slot is enough.
class PeerKeys {
 public:
  /// `token` marks the keys that the peer makes for this connection.
  void open(std::uint32_t token) noexcept { token_ = token_while_all_live_ = token; }

  [[nodiscard]] bool is_live(const KeyFields& key) const noexcept {
    return key.connection == token_while_all_live_ || (is_its_own(key) && !is_revoked(key.region));
  }
  [[nodiscard]] bool is_its_own(const KeyFields& key) const noexcept { return key.connection == token_; }
  /// False for 0, which is no region.
  [[nodiscard]] bool is_revoked(std::uint64_t region) const noexcept {
    const std::uint64_t slot = wire::slot_of(region);
    return slot < last_revoked_.size() && region - 1 < last_revoked_[slot];
  }
  [[nodiscard]] bool any_is_revoked() const noexcept { return token_while_all_live_ == 0; }

  /// Throws if memory runs out.
  void revoke(std::uint64_t region) {
    const std::uint64_t slot = wire::slot_of(region);
    if (slot >= last_revoked_.size()) last_revoked_.resize(slot + 1);
    last_revoked_[slot] = std::max(last_revoked_[slot], region);
    token_while_all_live_ = 0;
  }

 private:
  std::uint32_t token_while_all_live_ = 0;  ///< Only an empty key has the token 0, and that has no rights.
  std::uint32_t token_ = 0;
  std::vector<std::uint64_t> last_revoked_;
};

}  // namespace heddle::detail
