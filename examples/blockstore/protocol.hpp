// What a block server and its clients say to each other. Each is the header of an active message. The data is not in
// them: the server puts it into the client's memory, or gets it from there.
#pragma once

#include <array>
#include <cstdint>
#include <heddle/heddle.hpp>
#include <string_view>

namespace blockstore {

inline constexpr std::string_view greeting = "blockstore 1";
inline constexpr std::uint32_t max_slots = 1024;
inline constexpr std::uint32_t max_length = 512 << 10;  ///< Of one request.

/// The server's first word.
struct Welcome {
  static constexpr heddle::HandlerId id = 1;
  std::uint64_t capacity;
  std::uint64_t slots;  ///< How many requests it works on at once, for this client.
};

enum class Kind : std::uint16_t { read, write, sync };

struct Request {
  static constexpr heddle::HandlerId id = 2;
  std::uint64_t offset;
  std::uint16_t ticket;  ///< The client's own name for it, which comes back in the answer.
  Kind kind;
  heddle::Key::Serialized key;  ///< To the client's buffer, whose length is the request's.
};
static_assert(sizeof(Request) == 56);

struct Done {
  static constexpr heddle::HandlerId id = 3;
  std::uint16_t ticket;
};

struct Failed {
  static constexpr heddle::HandlerId id = 4;
  std::uint16_t ticket;
  std::array<char, 190> reason;  ///< Padded with zeros.
};
static_assert(sizeof(Failed) == heddle::max_header);

template <class Header>
heddle::Operation<> say(heddle::Endpoint& peer, const Header& header, const heddle::SendOptions& options = {}) {
  return peer.send_active(Header::id, heddle::bytes_of(header), heddle::Bytes{}, options);
}

}  // namespace blockstore
