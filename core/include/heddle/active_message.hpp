#pragma once

#include <cstddef>
#include <cstring>
#include <functional>
#include <optional>
#include <utility>

#include "heddle/endpoint.hpp"
#include "heddle/export.hpp"

namespace heddle {

namespace detail {

/// How every active message starts, so that its handle can read it without a call.
struct MessageHead {
  const std::byte* header;
  std::size_t size;
  EndpointId sender;
  EndpointHead* endpoint;  ///< Null once its connection has stopped.
  Tag tag;                 ///< Or its handler's id.
  std::uint16_t header_size;
  bool is_settled;  ///< Its payload has been taken or refused.
  bool is_in_poll;  ///< The poll that runs its handler will free it, once its handle has cleared this.
  std::uint32_t immediate;
};

HEDDLE_API void release(MessageHead* message) noexcept;
HEDDLE_API HEDDLE_HOT Ticket take_payload(MessageHead* message, MutableBytes buffer,
                                          std::chrono::nanoseconds timeout) noexcept;

}  // namespace detail

/// An active message that has arrived, or a tagged one that was claimed. A handler may deal with it at once, or move it
/// somewhere for later. It is used on its worker's thread, and counts against its sender's protocol.unexpected_budget
/// for as long as it lives. Destroying it refuses a payload that was not taken.
class HEDDLE_API Message {
 public:
  Message() noexcept = default;
  explicit Message(detail::MessageHead* message) noexcept : message_(message) {}
  Message(Message&& other) noexcept : message_(std::exchange(other.message_, nullptr)) {}
  Message& operator=(Message&& other) noexcept {
    const Message old(std::exchange(message_, std::exchange(other.message_, nullptr)));
    return *this;
  }
  ~Message() {
    if (!message_) return;
    message_->is_in_poll ? void(message_->is_in_poll = false) : detail::release(message_);
  }

  explicit operator bool() const noexcept { return message_ != nullptr; }

  [[nodiscard]] HandlerId handler() const noexcept { return static_cast<HandlerId>(tag()); }
  /// Of a message that was claimed. That of an active message is its handler's id.
  [[nodiscard]] Tag tag() const noexcept { return message_ ? message_->tag : 0; }
  /// Of a message that was claimed: see `SendOptions`.
  [[nodiscard]] std::uint32_t immediate() const noexcept { return message_ ? message_->immediate : 0; }
  /// Aligned to 8 bytes, and valid while the message lives.
  [[nodiscard]] Bytes header() const noexcept {
    return message_ ? Bytes(message_->header, message_->header_size) : Bytes();
  }
  /// A copy of the header, if it has the size of a `T`.
  template <PlainValue T>
  [[nodiscard]] std::optional<T> header_as() const noexcept {
    const Bytes bytes = header();
    if (bytes.size() != sizeof(T)) return std::nullopt;
    T value;
    std::memcpy(&value, bytes.data(), sizeof value);
    return value;
  }
  /// Of the payload.
  [[nodiscard]] std::size_t size() const noexcept { return message_ ? message_->size : 0; }
  /// The payload, if it was short enough to come with the header. Valid while the message lives.
  [[nodiscard]] std::optional<Bytes> payload() const noexcept;

  [[nodiscard]] EndpointId sender_id() const noexcept { return message_ ? message_->sender : 0; }
  /// For a reply. Empty if no handle of that endpoint is left.
  [[nodiscard]] Endpoint sender() const noexcept {
    detail::EndpointHead* const live = message_ ? message_->endpoint : nullptr;
    return live && live->handles.load(std::memory_order_relaxed) != 0 ? Endpoint(live) : look_up_sender();
  }

  /// Takes the payload, of any size, once. It ends as a receive does, and may outlive the message. If the sender has
  /// given the payload up meanwhile, it ends with `Code::withdrawn`.
  Operation<Received> receive_into(MutableBytes buffer, const Options& options = {}) noexcept {
    return Operation<Received>(detail::take_payload(message_, buffer, options.timeout));
  }
  Operation<Received> receive_into(Scatter buffers, const Options& options = {}) noexcept;

  /// Gives the payload up. If it is still with the sender, that send ends with `Code::refused`.
  void refuse() noexcept;

 private:
  [[nodiscard]] Endpoint look_up_sender() const noexcept;

  detail::MessageHead* message_ = nullptr;
};

/// Runs like a callback: it may post, but not wait.
using Handler = std::function<void(Message)>;

}  // namespace heddle
