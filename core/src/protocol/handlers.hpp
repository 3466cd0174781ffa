// The receiving side of active messages.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "heddle/active_message.hpp"
#include "protocol/wire.hpp"
#include "worker/request.hpp"

namespace heddle::detail {

/// What a `Message` is. Its body follows it in memory.
struct Parcel : Hook<InQueue>, Hook<OnChannel> {
  Engine* engine;
  Channel* channel;  ///< Null once it has stopped.
  EndpointId sender;
  std::uint32_t size;
  wire::Active active;
  bool is_offer;
  bool is_settled = false;  ///< Its payload has been taken or refused.
  bool is_refused = false;  ///< And its sender is being told.

  [[nodiscard]] Bytes body() const noexcept { return {reinterpret_cast<const std::byte*>(this + 1), size}; }
  [[nodiscard]] Bytes header() const noexcept { return body().first(active.header_size); }
  /// The payload, or the wire::Offer of it.
  [[nodiscard]] Bytes rest() const noexcept { return body().subspan(active.header_size); }
  [[nodiscard]] wire::Offer offer() const noexcept { return *wire::read<wire::Offer>(rest()); }
};

/// A worker's handlers, and the messages that wait for them.
class Handlers {
 public:
  explicit Handlers(Engine& engine) noexcept : engine_(engine) {}

  /// With no id, the default one. Throws `Error`, and then nothing has changed.
  void set(std::optional<HandlerId> id, Handler handler);
  void on_message(Channel& channel, wire::Active active, Bytes body, bool is_offer) noexcept;

  [[nodiscard]] bool are_due() const noexcept { return due_count_ != 0; }
  /// Hands up to `most` of the messages that wait now to their handlers, and returns how many.
  std::size_t run(std::size_t most) noexcept;
  void shut_down() noexcept;

  /// For the store, when it compacts. `to` may overlap the message, which no handler has seen.
  static void move_message(void* from, void* to) noexcept;

 private:
  [[nodiscard]] const Handler* find(HandlerId id) const noexcept;
  void claim_waiting() noexcept;
  void hand_over(Parcel& parcel) noexcept;

  Engine& engine_;
  std::vector<std::unique_ptr<Handler>> table_;
  const Handler* running_ = nullptr;
  std::unique_ptr<Handler> replaced_;  ///< The running one, if it has been.
  List<Parcel, InQueue> due_;
  std::size_t due_count_ = 0;
  List<Parcel, InQueue> unclaimed_;  ///< Their turn came when they had no handler.
};

}  // namespace heddle::detail
