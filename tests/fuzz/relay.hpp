// Stands on loopback between a dialler and a listener, and holds their control frames until it is told to pass them on.
#pragma once

#include <array>
#include <string>

#include "fuzz/mock.hpp"

namespace heddle::fuzz {

class Relay {
 public:
  /// From connection/frame.hpp.
  static constexpr std::size_t header_size = 12;
  static constexpr std::size_t length_offset = 8;

  /// The socket to one side.
  struct End {
    void write(const Packet& bytes) const;
    void finish_writing() const;

    int socket = -1;
    Packet partial;
    std::deque<Packet> frames;  ///< That this side has sent.
    bool has_ended = false;
  };

  /// Where the dialler should go. Calls that still wait there are turned away.
  static std::string address();
  /// For a dialler that was told to call again.
  static void turn_calls_away();

  /// Takes the dialler's call, and calls the listener.
  explicit Relay(std::uint16_t listener_port);
  Relay(const Relay&) = delete;
  Relay& operator=(const Relay&) = delete;
  ~Relay();

  void collect();
  /// Passes everything on, and the end of either stream too.
  void pass_all();

  std::array<End, 2> ends;  ///< The dialler's, and the listener's.
};

}  // namespace heddle::fuzz
