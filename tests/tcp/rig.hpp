// One connection of the provider, driven through its table, whose peer is a plain socket.
#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <string>
#include <vector>

#include "heddle/provider.h"
#include "support/wire.hpp"

namespace heddle::test {

// From providers/tcp/wire.hpp, written out again so that a change to the format shows here.
enum FrameKind : std::uint8_t { message = 1, control, read, reply };
inline constexpr std::size_t longest_message = 16 + (256 << 10);
inline constexpr std::size_t longest_control = 16 << 10;
inline constexpr std::size_t longest_read = 4 << 20;
inline constexpr std::size_t most_reads = 256;

std::string frame_header(std::uint8_t kind, std::size_t length);
std::string frame(std::uint8_t kind, std::string_view body);
std::string read_request(const heddle_registration& key, std::uint64_t offset, std::uint64_t length);
/// Differs from place to place.
std::string counting(std::size_t length);

/// A real socket, which may be made to take less than it could.
struct NarrowSocket : heddle_socket {
  explicit NarrowSocket(Wire accepted);

  Wire wire;
  std::size_t room = SIZE_MAX;
  std::size_t bytes_sent = 0;
  std::size_t bytes_received = 0;
  std::size_t sends = 0;
  bool is_closed = false;
};

class TcpRig {
 public:
  explicit TcpRig(const char* peer_timeout_ns = "60000000000");
  TcpRig(const TcpRig&) = delete;
  TcpRig& operator=(const TcpRig&) = delete;
  ~TcpRig() { calls.close(transport); }

  void poll();
  /// Meanwhile the peer reads, if `peer_reads`.
  void until(const std::function<bool()>& done);
  /// Has the peer write, and polls until the provider has taken all of it, or has failed.
  void feed(std::string_view bytes);

  /// Gives the copy that the provider sends from.
  std::string& send(std::string_view body);
  heddle_result start_read(std::string& destination);
  heddle_registration* offer(std::string& memory, std::uint32_t access = HEDDLE_ACCESS_REMOTE_READ);

  const heddle_provider& calls = *heddle_provider_table();
  Port port;
  Wire peer = Wire::to(port.number());
  NarrowSocket socket;
  heddle_transport* transport = nullptr;
  heddle_connection* connection = nullptr;
  bool peer_reads = true;

  std::string heard;      ///< By the peer.
  std::string delivered;  ///< Messages and control frames, framed again.
  std::string failure;
  heddle_cause cause{};
  std::size_t completed = 0;
  std::size_t returned = 0;
  bool is_released = false;

 private:
  struct Host : heddle_host {
    const char* peer_timeout;
  };

  Host host_;
  std::deque<std::string> messages_;
  std::size_t fed_ = 0;
};

}  // namespace heddle::test
