#include "protocol/grants.hpp"

#include "base/failure.hpp"
#include "protocol/exposure.hpp"

namespace heddle::detail {

void Grants::add(Grant& grant) {
  if (first_free_ == wire::max_regions || link_.outbox.notices().size() + strays_.size() >= wire::max_regions) {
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

void Grants::remove(Grant& grant, bool may_be_used) noexcept {
  const std::size_t slot = wire::slot_of(grant.id);
  slots_[slot] = {.next_free = std::exchange(first_free_, slot)};
  const bool is_stray = may_be_used && grant.secret_may_recur && !link_.is_stopped;
  if (grant.question == 0) is_stray ? ask_back(grant) : link_.outbox.notify_dispensable(wire::Kind::gone, grant.id);
  leave<Grant>(grant);
  if (is_stray) keep_out_of_use(grant);
}

void Grants::keep_out_of_use(Grant& grant) noexcept try {
  Stray& stray = strays_[grant.question];
  if (grant.window) return Window::of(grant.window).lend(stray.window);
  link_.rail().memory().stray_keys.insert(grant.secret);
  stray.secret = grant.secret;
} catch (const std::bad_alloc&) {
  strays_.erase(grant.question);
  link_.fail(Status(Code::out_of_resources));
}

void Grants::forget_strays(std::uint64_t questions) noexcept {
  for (; !strays_.empty() && strays_.begin()->first <= questions; strays_.erase(strays_.begin())) {
    const Stray& stray = strays_.begin()->second;
    if (stray.window) continue;
    auto& keys = link_.rail().memory().stray_keys;
    keys.erase(keys.find(stray.secret));
  }
}

void Grants::on_revoked(std::uint64_t count) noexcept {
  if (count > questions_) return link_.reject("it answered a revoke that was not sent");
  forget_strays(count);
  while (!asked_.empty() && asked_.front().question <= count) asked_.front().region->forget(asked_.front());
}

void Grants::clear() noexcept {
  forget_strays(questions_);
  for (const Slot& slot : slots_) {
    if (slot.grant) slot.grant->region->forget(*slot.grant);
  }
}

const Grant* Grants::find(std::uint64_t id) const noexcept {
  const Grant* grant = wire::slot_of(id) < slots_.size() ? slots_[wire::slot_of(id)].grant : nullptr;
  return grant && grant->id == id ? grant : nullptr;
}

}  // namespace heddle::detail
