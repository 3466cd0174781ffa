// What travels on the control socket. All fields are little-endian.
//
// A frame is a FrameHeader and a body of fields. A text is its 32-bit length and its bytes. A reader ignores what
// follows the fields that it knows, so that later versions can add more. Those in brackets are only for a provider
// that has routes.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>

#include "base/failure.hpp"
#include "wire/messages.hpp"

namespace heddle::detail {

enum class FrameKind : std::uint16_t {
  //             from      body
  hello = 1,    // dialler   host name, greeting
  propose = 2,  // dialler   attempt, provider, Terms, address, [which of your routes to take, if not the first]
  agree = 3,    // listener  attempt, host name, Terms, address, [how many of our routes may reach yours]
  decline = 4,  // listener  attempt, reason, its provider setting, whether it lacked resources, [the same count]
  ready = 5,    // both      attempt. The dialler's comes first; the listener's ends the handshake.
  abort = 6,    // both      Code, reason
  closing = 7,  // both      how many messages were sent; what was lost, or "". All our operations have ended.
  closed = 8,   // both      none. All your messages have arrived.
  again = 9,    // listener  reason. You were too slow: dial again.
  sent = 10,    // both      how many messages so far; whether we are still at work. See `LossDetector`.
  full = 11,    // listener  reason. You must wait for a place: here, or after an `again`.
  left = 12,    // both      how many of our messages must have arrived; how many of yours have; reason. Our close has
                //           timed out, though all our operations have ended.

  // Only on a bond. All but `note` and `join` travel inside its notes. See `LaneOpener`.
  note = 13,           // both      one of wire/notes.hpp
  want = 14,           // listener  why: 0 for bulk data, 1 for a silent lane, 2 for a spare one
  lane = 15,           // dialler   serial, that of a lane with the same ports, port, address, host, your failed ports
  lane_agreed = 16,    // listener  serial, port, address, the socket to dial, its token
  lane_declined = 17,  // listener  serial, the port that failed or "" if none is left, reason
  join = 18,           // dialler   token. It is the first on the socket of a further lane.
  socket_lost = 19,    // both      none. We go on without the control socket.
};

struct FrameHeader {
  std::uint32_t magic;
  std::uint16_t version;
  FrameKind kind;
  std::uint32_t length;  ///< Of the body.
};
static_assert(sizeof(FrameHeader) == 12);

inline constexpr std::uint32_t frame_magic = 0x4c444548;  // "HEDL"
inline constexpr std::uint16_t protocol_version = 2;
inline constexpr std::size_t max_frame_body = 8192;
inline constexpr std::size_t max_greeting = 4096;
inline constexpr std::string_view secret_remedy =
    "Give both sides the same secret: HEDDLE_SECURITY_SECRET_FILE=FILE, or security.secret_file";

/// A frame that was received, read field by field. Reading past its end throws `Error`.
class Frame {
 public:
  Frame(FrameKind kind, std::string body) noexcept : kind_(kind), body_(std::move(body)) {}

  /// Removes the first frame from `input`, if it is whole. Throws `Error` as soon as the bytes cannot be a frame.
  static std::optional<Frame> take_from(std::string& input);

  template <class... Fields>
  static std::string encode(FrameKind kind, const Fields&... fields) {
    std::string body;
    (append(body, fields), ...);
    std::string frame;
    append(frame, FrameHeader{frame_magic, protocol_version, kind, static_cast<std::uint32_t>(body.size())});
    return frame + body;
  }

  [[nodiscard]] FrameKind kind() const noexcept { return kind_; }

  template <class T>
  T field() {
    return *wire::read<T>(std::as_bytes(std::span(next(sizeof(T)))));
  }
  template <class T>
  std::optional<T> optional_field() {
    return position_ == body_.size() ? std::nullopt : std::optional(field<T>());
  }
  std::string text() { return std::string(next(field<std::uint32_t>())); }

  [[noreturn]] void reject_as_unexpected() const;

 private:
  template <class T>
  static void append(std::string& out, const T& value) {
    if constexpr (std::is_convertible_v<T, std::string_view>) {
      const std::string_view text = value;
      append(out, static_cast<std::uint32_t>(text.size()));
      out += text;
    } else {
      static_assert(std::has_unique_object_representations_v<T>, "padding would carry stray memory to the peer");
      out.append(reinterpret_cast<const char*>(&value), sizeof value);
    }
  }

  std::string_view next(std::size_t size);

  FrameKind kind_;
  std::string body_;
  std::size_t position_ = 0;
};

}  // namespace heddle::detail
