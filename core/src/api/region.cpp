#include "heddle/region.hpp"

#include "worker/engine.hpp"

namespace heddle {
namespace {

/// Ends access, and waits until its windows have closed.
void end_now(detail::Exposure& exposure) noexcept {
  exposure.end_access();
  if (const detail::Request* closing = exposure.closing())
    detail::Engine::of(*closing->completions).drive(*closing, detail::Clock::time_point::max(), false);
}

Operation<> ending(detail::Exposure& exposure, detail::Ticket ticket) noexcept {
  if (!ticket.request && exposure.closing()) end_now(exposure);
  return Operation<>(ticket);
}

}  // namespace

Region::Region() noexcept = default;
Region::Region(Region&& other) noexcept = default;
Region& Region::operator=(Region&& other) noexcept {
  Region(std::move(other)).exposure_.swap(exposure_);
  return *this;
}

Region::~Region() {
  if (exposure_) end_now(*exposure_);
}

Key Region::key_for(const Endpoint& peer) { return key_for(peer, 0, bytes().size()); }

Key Region::key_for(const Endpoint& peer, std::size_t offset, std::size_t length) try {
  if (!exposure_ || !peer)
    detail::raise(Code::invalid_argument, "the {} handle is empty", peer ? "region" : "endpoint");
  auto& channel = detail::Channel::of(peer);
  if (&channel.worker != &exposure_->worker()) {
    detail::raise(Code::invalid_argument, "the region and the endpoint belong to different workers");
  }
  return exposure_->key_for(channel.grants, offset, length);
} catch (...) {
  const Status cause = detail::current_failure();
  detail::raise(cause.code(), "cannot make a key: {}", cause.message());
}

Operation<> Region::revoke(const Options& options) noexcept {
  return exposure_ ? ending(*exposure_, exposure_->revoke(options.timeout)) : Operation<>();
}

Operation<> Region::close() noexcept { return exposure_ ? ending(*exposure_, exposure_->close()) : Operation<>(); }

MutableBytes Region::bytes() const noexcept { return exposure_ ? exposure_->memory() : MutableBytes{}; }

}  // namespace heddle
