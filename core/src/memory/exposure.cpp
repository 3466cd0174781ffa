#include "memory/exposure.hpp"

#include "base/failure.hpp"
#include "base/random.hpp"
#include "heddle/region.hpp"
#include "memory/address_map.hpp"
#include "memory/context_memory.hpp"
#include "protocol/channel.hpp"

namespace heddle {
namespace detail {
namespace {

bool grants(std::uint32_t access, Access wanted) noexcept {
  return (~access & static_cast<std::uint32_t>(wanted)) == 0;
}

}  // namespace

Exposure::Exposure(Engine& engine, MutableBytes memory, Access access, bool device_atomics)
    : engine_(engine),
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
  do {
    secret_ = random_token<std::uint64_t>();
  } while (!engine.regions().emplace(secret_, this).second);
}

Exposure::~Exposure() { void_keys(); }

void Exposure::void_keys() noexcept {
  if (!std::exchange(is_revoked_, true)) engine_->regions().erase(secret_);
  registrations_.clear();
  segment_.reset();
}

void Exposure::shut_down() noexcept { registrations_.clear(); }

Ticket Exposure::revoke() noexcept {
  void_keys();
  return engine_->ended({});
}

/// Unless the device pins it, the first peer to use a key would otherwise be the one to find a fault.
void Exposure::check_memory() {
  if (is_checked_) return;
  require_mapped(Range::of(memory_), grants(access_, Access::write));
  is_checked_ = true;
}

const heddle_registration& Exposure::registration_with(Transport& transport) {
  Registration& registration = registrations_[&transport];
  if (!registration) {
    const std::uint32_t read = grants(access_, Access::read) ? HEDDLE_ACCESS_REMOTE_READ : 0;
    const std::uint32_t write =
        grants(access_, Access::write) ? HEDDLE_ACCESS_REMOTE_WRITE | HEDDLE_ACCESS_LOCAL_WRITE : 0;
    registration =
        transport.memory().register_region(memory_, read | write | (atomics_device_ ? HEDDLE_ACCESS_REMOTE_ATOMIC : 0));
  }
  return *registration.get();
}

void Exposure::offer_segment(Channel& channel, const heddle_registration& registration) noexcept {
  const auto share = channel.transport().calls().share;
  if (share && !segment_) segment_ = engine_->environment().memory().segments.find(Range::of(memory_));
  if (share && segment_ && segment_->is_shared()) share(channel.connection(), &registration, segment_.get());
}

/// A device's atomics are not atomic against a processor's, or another device's.
void Exposure::settle_atomics(Channel& channel) {
  const Transport* const device = channel.info().device_atomics ? &channel.transport() : nullptr;
  if (std::exchange(wants_device_atomics_, false)) atomics_device_ = device;
  if (!atomics_device_ || atomics_device_ == device) return;
  raise(Code::invalid_argument,
        "the region's atomics run on {}, and the connection to {} cannot use them there. Expose it without "
        "device_atomics",
        atomics_device_->capabilities().device, channel.info().peer_address);
}

Key Exposure::key_for(Channel& channel) try {
  if (&channel.engine() != &*engine_) {
    raise(Code::invalid_argument, "the region and the endpoint belong to different workers");
  }
  if (is_revoked_) raise(Code::invalid_argument, "the region has been revoked");
  if (channel.is_stopped()) throw Error(channel.cause());
  settle_atomics(channel);
  const auto start = reinterpret_cast<std::uintptr_t>(memory_.data());
  KeyFields fields{.length = memory_.size(),
                   .secret = secret_,
                   .region = secret_,
                   .connection = channel.token_for_key(),
                   .access = static_cast<std::uint8_t>(access_),
                   .skew = static_cast<std::uint8_t>(start % 8),
                   .device_atomics = atomics_device_ != nullptr};
  if (memory_.empty()) return Key(fields);
  check_memory();
  if (!channel.info().one_sided) return Key(fields);

  const heddle_registration& registration = registration_with(channel.transport());
  fields.address = registration.remote_address;
  fields.skew = (start - fields.address) % 8;
  fields.secret = registration.remote_key;
  offer_segment(channel, registration);
  return Key(fields);
} catch (...) {
  const Status cause = current_failure();
  raise(cause.code(), "cannot make a key: {}", cause.message());
}

std::byte* Exposure::resolve(Engine& engine, std::uint64_t secret, std::uint64_t offset, std::uint64_t length,
                             Access wanted) noexcept {
  const auto found = engine.regions().find(secret);
  if (found == engine.regions().end()) return nullptr;
  const Exposure& region = *found->second;
  const bool allowed = grants(region.access_, wanted) && lies_within(offset, length, region.memory_.size());
  return allowed ? region.memory_.data() + offset : nullptr;
}

std::uint64_t* Exposure::resolve_word(Channel& channel, std::uint64_t secret, std::uint64_t address) noexcept {
  const auto found = channel.engine().regions().find(secret);
  if (found == channel.engine().regions().end() || found->second->atomics_device_) return nullptr;
  const Exposure& region = *found->second;
  if (channel.info().one_sided) {
    const auto registered = region.registrations_.find(&channel.transport());
    if (registered == region.registrations_.end() || !registered->second) return nullptr;
    address -= registered->second.get()->remote_address;
  }
  std::byte* word = resolve(channel.engine(), secret, address, sizeof(std::uint64_t), Access::read_write);
  const bool is_aligned = reinterpret_cast<std::uintptr_t>(word) % sizeof(std::uint64_t) == 0;
  return is_aligned ? reinterpret_cast<std::uint64_t*>(word) : nullptr;
}

}  // namespace detail

Region::Region() noexcept = default;
Region::Region(Region&& other) noexcept = default;
Region& Region::operator=(Region&& other) noexcept = default;
Region::~Region() = default;

Key Region::key_for(const Endpoint& peer) {
  if (!exposure_ || !peer) {
    detail::raise(Code::invalid_argument, "cannot make a key: the {} handle is empty", peer ? "region" : "endpoint");
  }
  return exposure_->key_for(*peer.channel_);
}

Operation<> Region::revoke(const Options& /*options*/) noexcept {
  return Operation<>(exposure_ ? exposure_->revoke() : detail::Ticket{});
}

MutableBytes Region::bytes() const noexcept { return exposure_ ? exposure_->memory() : MutableBytes{}; }

}  // namespace heddle
