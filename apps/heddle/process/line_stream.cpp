#include "process/line_stream.hpp"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <chrono>
#include <span>

#include "process/interrupt.hpp"

namespace heddle::app {

namespace {

constexpr std::size_t max_line = std::size_t{1} << 20;

bool await_input(std::span<pollfd> watched, int milliseconds) {
  int ready = 0;
  do {
    ready = poll(watched.data(), watched.size(), milliseconds);
  } while (ready < 0 && errno == EINTR);
  return ready > 0;
}

}  // namespace

void LineStream::write(std::string_view line) {
  const std::string text = std::string(line) + '\n';
  for (std::string_view rest = text; !rest.empty();) {
    const ssize_t sent = send(socket_.get(), rest.data(), rest.size(), MSG_NOSIGNAL);
    if (sent < 0 && errno != EINTR) return;
    if (sent > 0) rest.remove_prefix(sent);
  }
}

/// False if the other end is gone, `seconds` have passed since `start`, or too much is unread.
bool LineStream::receive(std::chrono::steady_clock::time_point start, double seconds) {
  const double left = seconds - std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  std::array watched{pollfd{socket_.get(), POLLIN, 0}, pollfd{interrupt_descriptor(), POLLIN, 0}};
  const int milliseconds = seconds < 0 ? -1 : static_cast<int>(std::max(left, 0.0) * 1000);
  if (unread_.size() > max_line || !await_input(watched, milliseconds) || is_interrupted()) return false;
  std::array<char, 4096> chunk{};
  const ssize_t length = recv(socket_.get(), chunk.data(), chunk.size(), 0);
  if (length > 0) unread_.append(chunk.data(), length);
  return length > 0;
}

std::optional<std::string> LineStream::read(double seconds) {
  const auto start = std::chrono::steady_clock::now();
  std::size_t end = 0;
  for (std::size_t searched = 0; (end = unread_.find('\n', searched)) == std::string::npos;) {
    searched = unread_.size();
    if (!receive(start, seconds)) return std::nullopt;
  }
  std::string line = unread_.substr(0, end);
  unread_.erase(0, end + 1);
  return line;
}

bool LineStream::await_input_or(int other) const {
  if (!unread_.empty()) return true;
  std::array watched{pollfd{socket_.get(), POLLIN, 0}, pollfd{other, POLLIN, 0}};
  return await_input(watched, -1) && watched.front().revents != 0;
}

}  // namespace heddle::app
