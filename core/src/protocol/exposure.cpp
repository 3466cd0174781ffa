#include "protocol/exposure.hpp"

#include <algorithm>

#include "base/failure.hpp"

namespace heddle::detail {
namespace {

bool grants(std::uint32_t access, Access wanted) noexcept {
  return (~access & static_cast<std::uint32_t>(wanted)) == 0;
}

}  // namespace

Exposure::Exposure(Completions& completions, Environment& context, MutableBytes memory, Access access,
                   bool device_atomics)
    : worker_(&completions.worker()),
      completions_(completions),
      context_(context),
      memory_(memory),
      access_(static_cast<std::uint32_t>(access)),
      wants_device_atomics_(device_atomics) {
  if (access != Access::read && access != Access::write && access != Access::read_write) {
    raise(Code::invalid_argument, "cannot expose memory with access {}: use read, write or read_write", access_);
  }
  if (device_atomics && access != Access::read_write) {
    raise(Code::invalid_argument, "cannot expose memory for device atomics: they need Access::read_write");
  }
  if (!memory.data() && !memory.empty()) raise(Code::invalid_argument, "cannot expose memory at a null address");
}

Exposure::~Exposure() { end_access(); }

Ticket Exposure::revoke(std::chrono::nanoseconds timeout) noexcept {
  if (!std::exchange(is_revoked_, true)) {
    // First, so that ending the access need not wait for a holder that has answered.
    for (const auto& [rail, registration] : registrations_) {
      if (segment_ && registration && rail->calls().unshare) rail->calls().unshare(registration.get());
    }
    for (auto& [holder, grant] : grants_) holder->ask_back(grant);
  }
  Request* const revoke = grants_.empty() ? nullptr : completions_.begin(this);
  if (!revoke) {
    end_access();
    return completions_.succeeded();
  }
  revokes_.push_back(*revoke);
  revoke->started = true;
  revoke->buffer.hold(memory_);
  const Tuning& tuning = context_.tuning();
  if (timeout == no_timeout) timeout = tuning.revoke_timeout;
  revoke->is_giving_up = timeout == no_timeout;
  revoke->grace = {signs_of_life()};
  completions_.set_timeout(*revoke, revoke->is_giving_up ? Grace::between_looks(tuning) : timeout);
  return completions_.ticket(revoke);
}

std::uint64_t Exposure::signs_of_life() const noexcept {
  std::uint64_t signs = 0;
  for (const auto& [holder, grant] : grants_) signs += holder->link().credits().received();
  return signs;
}

/// The device refuses a stale key, so a silent holder need not lose its connection unless it uses one.
void Exposure::time_out(Request& revoke, const Status& /*why*/) noexcept {
  const Tuning& tuning = context_.tuning();
  const auto moves = [&](const auto& each) {
    return each.first->link().lane.has_moved_within(Grace::between_looks(tuning));
  };
  if (!revoke.is_giving_up || revoke.grace.look(signs_of_life(), std::ranges::any_of(grants_, moves), tuning))
    return end_access();
  completions_.set_timeout(revoke, Grace::between_looks(tuning));
}

void Exposure::forget_holder(Grants& holder) noexcept {
  holder.remove(grants_.extract(&holder).mapped());
  if (is_revoked_ && grants_.empty()) end_access();
}

void Exposure::end_access() noexcept {
  is_revoked_ = true;
  for (auto& [holder, grant] : grants_) holder->remove(grant);
  grants_.clear();
  registrations_.clear();
  segment_.reset();
  completions_.end_all(revokes_, {});
}

std::uint64_t Exposure::grant(Grants& holder) {
  const auto [place, is_new] = grants_.try_emplace(&holder);
  Grant& grant = place->second;
  if (!is_new) return grant.id;
  grant.region = this;
  try {
    holder.add(grant);
  } catch (...) {
    grants_.erase(place);
    throw;
  }
  return grant.id;
}

/// Unless the device pins it, the first peer to use a key would otherwise be the one to find a fault.
void Exposure::check_memory(Rail& rail) {
  if (is_checked_) return;
  if (Status fault = rail.memory().check(memory_, grants(access_, Access::write)); !fault.ok()) throw Error(fault);
  is_checked_ = true;
}

const heddle_registration& Exposure::registration_with(Rail& rail) {
  Registration& registration = registrations_[&rail];
  if (!registration) {
    const std::uint32_t read = grants(access_, Access::read) ? HEDDLE_ACCESS_REMOTE_READ : 0;
    const std::uint32_t write =
        grants(access_, Access::write) ? HEDDLE_ACCESS_REMOTE_WRITE | HEDDLE_ACCESS_LOCAL_WRITE : 0;
    registration =
        rail.memory().register_region(memory_, read | write | (atomics_device_ ? HEDDLE_ACCESS_REMOTE_ATOMIC : 0));
  }
  return *registration.get();
}

void Exposure::offer_segment(Link& link, const heddle_registration& registration) noexcept {
  if (!link.rail().calls().share) return;
  if (!segment_) segment_ = context_.memory().segments.find(Range::of(memory_));
  if (segment_ && segment_->is_shared()) link.lane.share(registration, *segment_);
}

/// A device's atomics are not atomic against a processor's, or another device's.
void Exposure::settle_atomics(Link& link) {
  const Rail* const device = link.info.device_atomics ? &link.rail() : nullptr;
  if (std::exchange(wants_device_atomics_, false)) atomics_device_ = device;
  if (!atomics_device_ || atomics_device_ == device) return;
  raise(Code::invalid_argument,
        "the region's atomics run on {}, and the connection to {} cannot use them there. Expose it without "
        "device_atomics",
        atomics_device_->capabilities().device, link.info.peer_address);
}

Key Exposure::key_for(Grants& holder) {
  Link& link = holder.link();
  if (link.is_stopped) throw Error(link.refusal);
  if (is_revoked_) raise(Code::invalid_argument, "the region has been revoked");
  settle_atomics(link);
  const auto start = reinterpret_cast<std::uintptr_t>(memory_.data());
  if (!memory_.empty()) check_memory(link.rail());
  const heddle_registration* const registration =
      link.info.one_sided && !memory_.empty() ? &registration_with(link.rail()) : nullptr;
  const std::uint64_t id = grant(holder);
  KeyFields fields{.length = memory_.size(),
                   .secret = id,
                   .region = id,
                   .connection = link.terms.token,
                   .access = static_cast<std::uint8_t>(access_),
                   .skew = static_cast<std::uint8_t>(start % 8),
                   .device_atomics = atomics_device_ != nullptr};
  if (!registration) return Key(fields);
  fields.address = registration->remote_address;
  fields.skew = (start - fields.address) % 8;
  fields.secret = registration->remote_key;
  offer_segment(link, *registration);
  return Key(fields);
}

std::byte* Exposure::resolve(std::uint64_t offset, std::uint64_t length, Access wanted) const noexcept {
  return grants(access_, wanted) && lies_within(offset, length, memory_.size()) ? memory_.data() + offset : nullptr;
}

std::uint64_t* Exposure::resolve_word(const Link& link, std::uint64_t address) const noexcept {
  if (atomics_device_) return nullptr;
  if (link.info.one_sided) {
    const auto registered = registrations_.find(&link.rail());
    if (registered == registrations_.end() || !registered->second) return nullptr;
    address -= registered->second.get()->remote_address;
  }
  std::byte* word = resolve(address, sizeof(std::uint64_t), Access::read_write);
  const bool is_aligned = reinterpret_cast<std::uintptr_t>(word) % sizeof(std::uint64_t) == 0;
  return is_aligned ? reinterpret_cast<std::uint64_t*>(word) : nullptr;
}

}  // namespace heddle::detail
