#include "memory/exposure.hpp"

#include "base/failure.hpp"
#include "base/random.hpp"
#include "heddle/region.hpp"
#include "memory/range.hpp"
#include "protocol/channel.hpp"

namespace heddle {
namespace detail {
namespace {

bool grants(std::uint32_t access, Access wanted) noexcept { return (access & static_cast<std::uint32_t>(wanted)) != 0; }

}  // namespace

Exposure::Exposure(Engine& engine, MutableBytes memory, Access access)
    : engine_(engine), memory_(memory), access_(static_cast<std::uint32_t>(access)) {
  if (access != Access::read && access != Access::write && access != Access::read_write) {
    raise(Code::invalid_argument, "cannot expose memory with access {}: use read, write or read_write", access_);
  }
  if (!memory.data() && !memory.empty()) raise(Code::invalid_argument, "cannot expose memory at a null address");
  do {
    secret_ = random_token<std::uint64_t>();
  } while (!engine.regions().emplace(secret_, this).second);
}

Exposure::~Exposure() { engine_->regions().erase(secret_); }

const Registration& Exposure::registration_with(Transport& transport) {
  Registration& registration = registrations_[&transport];
  if (!registration) {
    const std::uint32_t read = grants(access_, Access::read) ? HEDDLE_ACCESS_REMOTE_READ : 0;
    const std::uint32_t write =
        grants(access_, Access::write) ? HEDDLE_ACCESS_REMOTE_WRITE | HEDDLE_ACCESS_LOCAL_WRITE : 0;
    registration = transport.register_memory(memory_, read | write);
  }
  return registration;
}

Key Exposure::key_for(Channel& channel) {
  if (&channel.engine() != &*engine_) {
    raise(Code::invalid_argument, "cannot make a key: the region and the endpoint belong to different workers");
  }
  if (channel.is_stopped()) throw Error(channel.cause());
  KeyFields fields{
      .length = memory_.size(), .secret = secret_, .connection = channel.token_for_key(), .access = access_};
  if (channel.info().one_sided && !memory_.empty()) {
    const Registration& registration = registration_with(channel.transport());
    fields.address = registration.remote_address();
    fields.secret = registration.remote_key();
  }
  return Key(fields);
}

std::byte* Exposure::resolve(Engine& engine, std::uint64_t secret, std::uint64_t offset, std::uint64_t length,
                             Access wanted) noexcept {
  const auto found = engine.regions().find(secret);
  if (found == engine.regions().end()) return nullptr;
  const Exposure& region = *found->second;
  const bool allowed = grants(region.access_, wanted) && lies_within(offset, length, region.memory_.size());
  return allowed ? region.memory_.data() + offset : nullptr;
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

MutableBytes Region::bytes() const noexcept { return exposure_ ? exposure_->memory() : MutableBytes{}; }

}  // namespace heddle
