#include "heddle/region.hpp"

#include "peer/worker_parts.hpp"

namespace heddle {

Region::Region() noexcept = default;
Region::Region(Region&& other) noexcept = default;
Region& Region::operator=(Region&& other) noexcept = default;
Region::~Region() = default;

Key Region::key_for(const Endpoint& peer) try {
  if (!exposure_ || !peer)
    detail::raise(Code::invalid_argument, "the {} handle is empty", peer ? "region" : "endpoint");
  auto& channel = detail::Channel::of(peer);
  if (&channel.worker != &exposure_->worker()) {
    detail::raise(Code::invalid_argument, "the region and the endpoint belong to different workers");
  }
  return exposure_->key_for(channel.grants);
} catch (...) {
  const Status cause = detail::current_failure();
  detail::raise(cause.code(), "cannot make a key: {}", cause.message());
}

Operation<> Region::revoke(const Options& options) noexcept {
  return Operation<>(exposure_ ? exposure_->revoke(options.timeout) : detail::Ticket{});
}

MutableBytes Region::bytes() const noexcept { return exposure_ ? exposure_->memory() : MutableBytes{}; }

}  // namespace heddle
