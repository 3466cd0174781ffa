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
struct Parcel;
}

/// An active message that has arrived. A handler may deal with it at once, or move it somewhere for later. It is used
/// on its worker's thread, and counts against its sender's protocol.unexpected_budget for as long as it lives.
/// Destroying it refuses a payload that was not taken.
class HEDDLE_API Message {
 public:
  Message() noexcept = default;
  explicit Message(detail::Parcel* parcel) noexcept : parcel_(parcel) {}
  Message(Message&& other) noexcept : parcel_(std::exchange(other.parcel_, nullptr)) {}
  Message& operator=(Message&& other) noexcept {
    const Message old(std::exchange(parcel_, std::exchange(other.parcel_, nullptr)));
    return *this;
  }
  ~Message();

  explicit operator bool() const noexcept { return parcel_ != nullptr; }

  [[nodiscard]] HandlerId handler() const noexcept;
  /// Aligned to 8 bytes, and valid while the message lives.
  [[nodiscard]] Bytes header() const noexcept;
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
  [[nodiscard]] std::size_t size() const noexcept;
  /// The payload, if it was short enough to come with the header. Valid while the message lives.
  [[nodiscard]] std::optional<Bytes> payload() const noexcept;

  [[nodiscard]] EndpointId sender_id() const noexcept;
  /// For a reply. Empty if no handle of that endpoint is left.
  [[nodiscard]] Endpoint sender() const noexcept;

  /// Takes the payload, of any size, once. It ends as a receive does, with the handler's id for a tag, and may outlive
  /// the message.
  Operation<Received> receive_into(MutableBytes buffer, const Options& options = {}) noexcept;
  Operation<Received> receive_into(Scatter buffers, const Options& options = {}) noexcept;

  /// Gives the payload up. If it is still with the sender, that send ends with `Code::refused`.
  void refuse() noexcept;

 private:
  detail::Parcel* parcel_ = nullptr;
};

/// Runs like a callback: it may post, but not wait.
using Handler = std::function<void(Message)>;

}  // namespace heddle
