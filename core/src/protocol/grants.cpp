#include "protocol/grants.hpp"

#include "base/failure.hpp"
#include "protocol/exposure.hpp"

namespace heddle::detail {

void Grants::add(Grant& grant) {
  if (first_free_ == wire::max_regions || link_.outbox.notices().size() >= wire::max_regions) {
    raise(Code::out_of_resources, "{} already has keys for {} regions, or has not yet heard that they have gone",
          link_.info.peer_address, wire::max_regions);
  }
  if (first_free_ == slots_.size()) slots_.push_back({.next_free = first_free_ + 1});
  Slot& slot = slots_[first_free_];
  slot.grant = &grant;
  grant.id = wire::region_id(++given_, std::exchange(first_free_, slot.next_free));
}

void Grants::ask_back(Grant& grant) noexcept {
  grant.question = ++questions_;
  asked_.push_back(grant);
  link_.outbox.notify_dispensable(wire::Kind::revoke, grant.id);
}

void Grants::remove(Grant& grant) noexcept {
  const std::size_t slot = wire::slot_of(grant.id);
  slots_[slot] = {.next_free = std::exchange(first_free_, slot)};
  if (grant.question == 0) link_.outbox.notify_dispensable(wire::Kind::gone, grant.id);
}

void Grants::on_revoked(std::uint64_t count) noexcept {
  if (count > questions_) return link_.reject("it answered a revoke that was not sent");
  while (!asked_.empty() && asked_.front().question <= count) asked_.front().region->forget_holder(*this);
}

void Grants::clear() noexcept {
  for (const Slot& slot : slots_) {
    if (slot.grant) slot.grant->region->forget_holder(*this);
  }
}

const Exposure* Grants::find(std::uint64_t id) const noexcept {
  const Grant* grant = wire::slot_of(id) < slots_.size() ? slots_[wire::slot_of(id)].grant : nullptr;
  return grant && grant->id == id ? grant->region : nullptr;
}

}  // namespace heddle::detail
