#include "wire/frame.hpp"

#include <algorithm>
#include <cstring>

namespace heddle::detail {

std::optional<Frame> Frame::take_from(std::string& input) {
  if (input.starts_with("\x16\x03")) {  // a TLS handshake
    raise(Code::access_denied, "the dialler has a secret, and the listener has none. {}", secret_remedy);
  }
  if (std::memcmp(input.data(), &frame_magic, std::min(input.size(), sizeof frame_magic)) != 0) {
    raise(Code::protocol_error, "it does not speak Heddle's protocol (it sent \"{}\")", printable(input.substr(0, 16)));
  }
  const auto header = wire::read<FrameHeader>(std::as_bytes(std::span(input)));
  if (!header) return std::nullopt;
  if (header->version != protocol_version) {
    raise(Code::protocol_error, "the sides speak different versions of Heddle's protocol, {} and {}. Upgrade the older",
          header->version, protocol_version);
  }
  if (header->length > max_frame_body) {
    raise(Code::protocol_error, "it sent a control frame of {} bytes, and the limit is {}", header->length,
          max_frame_body);
  }
  if (input.size() < sizeof *header + header->length) return std::nullopt;
  Frame frame(header->kind, input.substr(sizeof *header, header->length));
  input.erase(0, sizeof *header + header->length);
  return frame;
}

std::string_view Frame::next(std::size_t size) {
  if (size > body_.size() - position_) {
    raise(Code::protocol_error, "its control frame of kind {} is cut short", static_cast<int>(kind_));
  }
  position_ += size;
  return std::string_view(body_).substr(position_ - size, size);
}

void Frame::reject_as_unexpected() const {
  raise(Code::protocol_error, "it sent a control frame of kind {} out of turn", static_cast<int>(kind_));
}

}  // namespace heddle::detail
