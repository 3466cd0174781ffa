#include "protocol/exposure.hpp"

#include "base/failure.hpp"
#include "base/random.hpp"
#include "memory/address_map.hpp"

namespace heddle::detail {
namespace {

bool grants(std::uint32_t access, Access wanted) noexcept {
  return (~access & static_cast<std::uint32_t>(wanted)) == 0;
}

}  // namespace

Exposure::Exposure(Counted& worker, Regions& regions, ContextMemory& context, MutableBytes memory, Access access,
                   bool device_atomics)
    : worker_(&worker),
      regions_(regions),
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
  do {
    secret_ = random_token<std::uint64_t>();
  } while (!regions_.emplace(secret_, this).second);
}

Exposure::~Exposure() { revoke(); }

void Exposure::revoke() noexcept {
  if (!std::exchange(is_revoked_, true)) regions_.erase(secret_);
  registrations_.clear();
  segment_.reset();
}

void Exposure::shut_down() noexcept { registrations_.clear(); }

/// Unless the device pins it, the first peer to use a key would otherwise be the one to find a fault.
void Exposure::check_memory() {
  if (is_checked_) return;
  require_mapped(Range::of(memory_), grants(access_, Access::write));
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
  if (!segment_) segment_ = context_.segments.find(Range::of(memory_));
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

Key Exposure::key_for(Link& link) {
  if (is_revoked_) raise(Code::invalid_argument, "the region has been revoked");
  if (link.is_stopped) throw Error(link.refusal);
  settle_atomics(link);
  const auto start = reinterpret_cast<std::uintptr_t>(memory_.data());
  KeyFields fields{.length = memory_.size(),
                   .secret = secret_,
                   .region = secret_,
                   .connection = link.terms.token,
                   .access = static_cast<std::uint8_t>(access_),
                   .skew = static_cast<std::uint8_t>(start % 8),
                   .device_atomics = atomics_device_ != nullptr};
  if (memory_.empty()) return Key(fields);
  check_memory();
  if (!link.info.one_sided) return Key(fields);

  const heddle_registration& registration = registration_with(link.rail());
  fields.address = registration.remote_address;
  fields.skew = (start - fields.address) % 8;
  fields.secret = registration.remote_key;
  offer_segment(link, registration);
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
