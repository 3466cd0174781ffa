#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "common/descriptor.hpp"

namespace heddle::app {

using heddle::Descriptor;

/// Lines of text over a stream socket.
class LineStream {
 public:
  static constexpr double forever = -1;

  LineStream() = default;
  explicit LineStream(Descriptor socket) : socket_(std::move(socket)) {}

  /// Does nothing if the other end is gone, which the next read shows.
  void write(std::string_view line);
  /// Nothing if the other end is gone, takes longer than `seconds`, or sends a line of over 1 MiB, or on Ctrl-C.
  std::optional<std::string> read(double seconds);
  /// Whether anything is unread, or comes within `seconds`.
  bool has_input(double seconds) { return !unread_.empty() || receive(std::chrono::steady_clock::now(), seconds); }
  /// Waits until this stream has input or has ended, and says so, or until the other descriptor is readable.
  [[nodiscard]] bool await_input_or(int other) const;

 private:
  bool receive(std::chrono::steady_clock::time_point start, double seconds);

  Descriptor socket_;
  std::string unread_;
};

}  // namespace heddle::app
