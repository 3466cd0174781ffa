#include "protocol/exposure.hpp"

#include <algorithm>
#include <bit>

#include "base/failure.hpp"
#include "bond/bond.hpp"
#include "memory/context_memory.hpp"
#include "wire/device_keys.hpp"

namespace heddle::detail {
namespace {

bool grants(std::uint32_t access, Access wanted) noexcept {
  return (~access & static_cast<std::uint32_t>(wanted)) == 0;
}

}  // namespace

Exposure::Exposure(Completions& completions, Pipelines& pipelines, Environment& context, MutableBytes memory,
                   Access access, const ExposeOptions& options)
    : worker_(&completions.worker()),
      completions_(completions),
      context_(context),
      memory_(memory),
      access_(static_cast<std::uint32_t>(access)),
      wants_device_atomics_(options.device_atomics),
      keys_in_band_(options.keys_in_band) {
  if (access != Access::read && access != Access::write && access != Access::read_write) {
    raise(Code::invalid_argument, "cannot expose memory with access {}: use read, write or read_write", access_);
  }
  if (options.device_atomics && access != Access::read_write) {
    raise(Code::invalid_argument, "cannot expose memory for device atomics: they need Access::read_write");
  }
  if (!memory.data() && !memory.empty()) raise(Code::invalid_argument, "cannot expose memory at a null address");
  if (const auto device = context.memory().devices.find(Range::of(memory))) {
    device->require_whole(Range::of(memory));
    if (!device->is_writable && access != Access::read)
      raise(Code::invalid_argument, "cannot expose device memory for writing: it was registered as read-only");
    pipeline_ = &pipelines.of(*device);
  }
}

Exposure::~Exposure() { end_access(); }

// Ending access.

/// Null if there is nothing to wait for, or memory has run out.
Request* Exposure::begin_wait() noexcept {
  Request* const wait = grants_.empty() && !closing_ ? nullptr : completions_.begin(this);
  if (!wait) return nullptr;
  revokes_.push_back(*wait);
  wait->started = true;
  wait->buffer.hold(memory_);
  return wait;
}

Ticket Exposure::close() noexcept {
  end_access(false);
  Request* const wait = begin_wait();
  return wait ? completions_.ticket(wait) : completions_.succeeded();
}

Ticket Exposure::revoke(std::chrono::nanoseconds timeout) noexcept {
  hurry();
  if (!std::exchange(is_revoked_, true)) {
    // First, so that ending the access need not wait for a holder that has answered.
    for (const auto& [part, registration] : registrations_) {
      const auto unshare = std::get<const Rail*>(part)->calls().unshare;
      if (segment_ && registration && unshare) unshare(registration.get());
    }
    for (auto& [part, grant] : grants_) grant.holder->ask_back(grant);
  }
  Request* const revoke = begin_wait();
  if (!revoke) {
    end_access();
    return completions_.succeeded();
  }
  const Tuning& tuning = context_.tuning();
  if (timeout == no_timeout) timeout = tuning.revoke_timeout;
  revoke->is_giving_up = timeout == no_timeout;
  revoke->grace = {signs_of_life()};
  completions_.set_timeout(*revoke, revoke->is_giving_up ? Grace::between_looks(tuning) : timeout);
  return completions_.ticket(revoke);
}

std::uint64_t Exposure::signs_of_life() const noexcept {
  std::uint64_t signs = 0;
  for (const auto& [part, grant] : grants_) signs += grant.holder->link().credits().received();
  return signs;
}

/// The device refuses a stale key, so a silent holder need not lose its connection unless it uses one.
void Exposure::time_out(Request& revoke, const Status& /*why*/) noexcept {
  const Tuning& tuning = context_.tuning();
  const auto moves = [&](const auto& each) {
    return each.second.holder->link().lane.has_moved_within(Grace::between_looks(tuning));
  };
  if (!revoke.is_giving_up || revoke.grace.look(signs_of_life(), std::ranges::any_of(grants_, moves), tuning))
    return end_access();
  completions_.set_timeout(revoke, Grace::between_looks(tuning));
}

void Exposure::forget(Grant& grant) noexcept {
  drop(grant, false);
  if (is_revoked_ && grants_.empty()) end_access();
}

/// The connection may stop meanwhile, and its other grants go.
void Exposure::drop(Grant& grant, bool may_be_used) noexcept {
  const auto node = grants_.extract({grant.holder, grant.memory.data(), grant.memory.size()});
  Link& link = grant.holder->link();
  if (grant.writes_device) {
    --link.device_grants;
    // The end of the connection may be the last that the owner hears.
    (void)pipeline_->land_puts();
  }
  grant.holder->remove(grant, may_be_used);
  if (!grant.window || (link.bond && Exports::try_close(grant.window)) || link.is_stopped) return;
  close_window(*grant.holder, grant.window);
}

void Exposure::close_window(Grants& holder, Lease& window) noexcept {
  if (!closing_) {
    closing_ = completions_.begin(this);
    if (!closing_) return holder.link().fail(Status(Code::out_of_resources));
    closing_->owner = Owner::core;
    closing_->buffer.hold(memory_);
  }
  Request* const child = holder.closer().close(*closing_, window);
  if (!child) return end_if_closed();
  closers_.push_back(child->id);
  if (is_hurried_) hurry();
}

/// A window closes behind its connection's earlier work, which a busy peer can hold up. Once somebody has given up
/// waiting, that peer has only its grace.
void Exposure::hurry() noexcept {
  is_hurried_ = true;
  for (const std::uint64_t id : closers_) {
    if (Request* child = completions_.pool.find(id))
      completions_.set_timeout(*child, Grace::between_looks(context_.tuning()));
  }
  closers_.clear();
}

void Exposure::end_access(bool keys_may_be_used) noexcept {
  is_revoked_ = true;
  if (keys_may_be_used) hurry();
  while (!grants_.empty()) drop(grants_.begin()->second, keys_may_be_used);
  registrations_.clear();
  segment_.reset();
  end_if_closed();
}

void Exposure::end_if_closed() noexcept {
  if (closing_ && closing_->in_flight == 0) completions_.end(*std::exchange(closing_, nullptr));
  if (closing_ || !grants_.empty() || !registrations_.empty()) return;
  if (pipeline_) leave_device();
  completions_.end_all(revokes_, {});
}

/// No peer reaches the memory any more. Nothing may be copied or turn visible later.
void Exposure::leave_device() noexcept {
  if (const Status fault = pipeline_->leave_regions(); !fault.ok())
    context_.logger().write(LogLevel::error, "{}", fault.message());
  if (std::exchange(is_open_to_cards_, false)) pipeline_->count_open_region(-1);
}

// Giving access.

Grant& Exposure::grant(Grants& holder, MutableBytes part) {
  const auto [place, is_new] = grants_.try_emplace({&holder, part.data(), part.size()});
  Grant& grant = place->second;
  if (!is_new) return grant;
  grant.region = this;
  grant.holder = &holder;
  grant.memory = part;
  try {
    holder.add(grant);
    grant.secret = grant.id;
    if (!part.empty()) pipeline_ ? open_device_memory(grant) : open_to_card(grant);
  } catch (...) {
    if (grant.id != 0) holder.remove(grant, false);
    grants_.erase(place);
    throw;
  }
  const bool is_for_card = holder.link().info.one_sided && !part.empty() && !grant.is_served_by_messages;
  if (is_for_card && holder.link().bond) open_on_bond(grant, *holder.link().bond);
  return grant;
}

void Exposure::open_to_card(Grant& grant) {
  const Link& link = grant.holder->link();
  const bool has_lane = link.info.one_sided && (!link.bond || link.bond->lanes().open_main());
  if (has_lane && !open_window(grant)) use_registration(grant);
}

void Exposure::open_device_memory(Grant& grant) {
  Link& link = grant.holder->link();
  const bool writes = grants(access_, Access::write);
  Lease lease;
  Status refusal = link.rail().memory().lend_device(grant.memory, writes, lease);
  if (refusal.ok() && !link.info.one_sided) refusal = {Code::provider_unavailable, "the peer has no one-sided access"};
  try {
    if (refusal.ok()) open_to_card(grant);
  } catch (const Error&) {
    refusal = link.rail().memory().note_device_refusal(Range::of(grant.memory));
  }
  if (!refusal.ok() && !pipeline_->can_copy()) throw Error(needs_card_failure(refusal.message()));
  grant.is_served_by_messages = !refusal.ok();
  if (!writes) return;
  if (refusal.ok() && !std::exchange(is_open_to_cards_, true)) pipeline_->count_open_region(1);
  grant.writes_device = true;
  ++link.device_grants;
  link.body_bound = 0;
}

/// If this throws, the connection has stopped, and the grant has gone with it.
void Exposure::open_on_bond(Grant& grant, Bond& bond) {
  const Link& link = grant.holder->link();
  const Exported what{grant.memory, remote_rights(), this, keys_in_band_ && !atomics_device_,
                      atomics_device_ != nullptr};
  if (!bond.exports().adopt(what, grant.window, static_cast<bool>(grant.window),
                            {grant.address, grant.secret, atomics_device_ == &link.rail()}))
    throw Error(link.refusal);
  const heddle_window& names = *Window::of(grant.window).handle;
  grant.address = names.remote_address;
  grant.secret = names.remote_key;
  grant.secret_may_recur = what.may_use_windows;
}

/// The atomics move to the card of a new main lane, if no lane of any holder can still reach the old one.
RemoteName Exposure::register_for(const BondedLane& lane, const LaneSet& lanes, MutableBytes part) {
  const heddle_registration& registration = registration_on(lane.rail, part);
  const auto is_its = [&](const auto& each) { return &each.second.holder->link() == &lanes.link; };
  if (atomics_device_ && &lane == lanes.main && !lanes.has_open_lane_on(*atomics_device_) && is_its(*grants_.begin()) &&
      is_its(*grants_.rbegin())) {
    atomics_device_ = &lane.rail;
  }
  return {registration.remote_address, registration.remote_key, atomics_device_ == &lane.rail};
}

/// Unless the device pins it, the first peer to use a key would otherwise be the one to find a fault.
void Exposure::check_memory(Rail& rail) {
  if (is_checked_) return;
  if (Status fault = rail.memory().check(memory_, grants(access_, Access::write)); !fault.ok()) throw Error(fault);
  is_checked_ = true;
}

std::uint32_t Exposure::remote_rights() const noexcept {
  return (grants(access_, Access::read) ? HEDDLE_ACCESS_REMOTE_READ : 0) |
         (grants(access_, Access::write) ? HEDDLE_ACCESS_REMOTE_WRITE : 0);
}

bool Exposure::open_window(Grant& grant) {
  Link& link = grant.holder->link();
  if (!keys_in_band_ || atomics_device_ || !link.rail().can(HEDDLE_CAP_WINDOWS)) return false;
  closers_.reserve(std::bit_ceil(grants_.size()));
  if (!link.rail().memory().lend_for_window(grant.memory, 0, grant.window) ||
      link.lane.open_window(grant.memory, remote_rights(), grant.window) != Lane::Opening::opened) {
    return false;
  }
  const heddle_window& names = *Window::of(grant.window).handle;
  grant.address = names.remote_address;
  grant.secret = names.remote_key;
  grant.secret_may_recur = true;
  return true;
}

const heddle_registration& Exposure::registration_on(Rail& rail, MutableBytes part) {
  Registration& registration = registrations_[{&rail, part.data(), part.size()}];
  const std::uint32_t access = remote_rights() | (grants(access_, Access::write) ? HEDDLE_ACCESS_LOCAL_WRITE : 0) |
                               (atomics_device_ ? HEDDLE_ACCESS_REMOTE_ATOMIC : 0);
  if (!registration) registration = rail.memory().register_region(part, access);
  return *registration.get();
}

void Exposure::use_registration(Grant& grant) {
  Rail& rail = grant.holder->link().rail();
  const heddle_registration& registration = registration_on(rail, grant.memory);
  grant.address = registration.remote_address;
  grant.secret = registration.remote_key;
  const bool is_renamed = grant.address != 0 && grant.address != reinterpret_cast<std::uintptr_t>(grant.memory.data());
  grant.secret_may_recur = !is_renamed && !rail.can(HEDDLE_CAP_CHEAP_REGISTRATION);
}

void Exposure::offer_segment(Link& link) noexcept {
  const auto whole = registrations_.find({&link.rail(), memory_.data(), memory_.size()});
  if (!link.lane.calls().share || whole == registrations_.end()) return;
  if (!segment_) segment_ = context_.memory().segments.find(Range::of(memory_));
  if (segment_ && segment_->is_shared()) link.lane.share(*whole->second.get(), *segment_);
}

/// A device's atomics are not atomic against a processor's, or another device's.
void Exposure::settle_atomics(Link& link) {
  const Rail* const device = link.info.device_atomics ? &link.rail() : nullptr;
  if (std::exchange(wants_device_atomics_, false)) atomics_device_ = device;
  if (!atomics_device_ || atomics_device_ == device) return;
  // One of its other lanes may end at that card.
  if (device && link.has(feature::rails) && device->name() == atomics_device_->name()) return;
  raise(Code::invalid_argument,
        "the region's atomics run on {}, and the connection to {} cannot use them there. Expose it without "
        "device_atomics",
        atomics_device_->capabilities().device, link.info.peer_address);
}

Key Exposure::key_for(Grants& holder, std::size_t offset, std::size_t length) {
  Link& link = holder.link();
  if (link.is_stopped) throw Error(link.refusal);
  if (is_revoked_) raise(Code::invalid_argument, "the region has been revoked");
  if (!lies_within(offset, length, memory_.size())) {
    raise(Code::invalid_argument, "{} bytes at offset {} reach past the region's {}", length, offset, memory_.size());
  }
  settle_atomics(link);
  if (!memory_.empty()) check_memory(link.rail());
  const Grant& given = grant(holder, memory_.subspan(offset, length));
  if (length == memory_.size() && link.info.one_sided && !pipeline_) offer_segment(link);
  const auto start = reinterpret_cast<std::uintptr_t>(given.memory.data());
  return Key({.address = given.address,
              .length = length,
              .secret = given.secret,
              .region = given.id,
              .connection = link.terms.token,
              .access = pipeline_ ? wire::device_access(access_, given.is_served_by_messages)
                                  : static_cast<std::uint8_t>(access_),
              .skew = static_cast<std::uint8_t>((start - given.address) % 8),
              .device_atomics = atomics_device_ && !given.is_served_by_messages});
}

std::byte* Exposure::resolve(const Grant& grant, std::uint64_t offset, std::uint64_t length,
                             Access wanted) const noexcept {
  const bool is_granted = grants(access_, wanted) && (!pipeline_ || pipeline_->can_copy()) &&
                          lies_within(offset, length, grant.memory.size());
  return is_granted ? grant.memory.data() + offset : nullptr;
}

std::uint64_t* Exposure::resolve_word(const Grant& grant, std::uint64_t address) const noexcept {
  if (atomics_device_ || pipeline_) return nullptr;
  std::byte* word = resolve(grant, address - grant.address, sizeof(std::uint64_t), Access::read_write);
  const bool is_aligned = reinterpret_cast<std::uintptr_t>(word) % sizeof(std::uint64_t) == 0;
  return is_aligned ? reinterpret_cast<std::uint64_t*>(word) : nullptr;
}

}  // namespace heddle::detail
