#include "common/text.hpp"

#include <fmt/core.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <system_error>

namespace heddle::app {

std::string size_text(std::uint64_t bytes) {
  constexpr std::array units{"B", "KiB", "MiB", "GiB"};
  std::size_t unit = 0;
  for (; bytes != 0 && bytes % 1024 == 0 && unit + 1 < units.size(); ++unit) bytes /= 1024;
  return fmt::format("{} {}", bytes, units[unit]);
}

std::string printable(std::string_view text) {
  std::string result;
  for (const unsigned char letter : text) {
    // U+0080 to U+009F are controls too.
    if ((letter & 0xe0) == 0x80 && result.ends_with('\xc2')) {
      result.back() = '?';
    } else {
      result += (letter < ' ' && letter != '\n') || letter == 0x7f ? '?' : static_cast<char>(letter);
    }
  }
  return result;
}

std::string one_line(std::string_view text) {
  constexpr std::size_t most = 1024;
  std::string result(text.substr(0, most));
  std::ranges::replace(result, '\n', ' ');
  return text.size() > most ? result + "..." : result;
}

std::vector<std::string> split(std::string_view text, char separator) {
  std::vector<std::string> parts(1);
  for (const char letter : text) {
    if (letter == separator) {
      parts.emplace_back();
    } else {
      parts.back() += letter;
    }
  }
  return parts;
}

std::string join_address(std::string_view host, std::uint16_t port) {
  if (host.find(':') != std::string_view::npos) return fmt::format("[{}]:{}", host, port);
  return fmt::format("{}:{}", host, port);
}

std::string host_name() {
  std::array<char, HOST_NAME_MAX + 1> name{};
  return gethostname(name.data(), name.size() - 1) == 0 ? name.data() : "unknown";
}

bool write_whole(int descriptor, std::string_view text) {
  while (!text.empty()) {
    if (const ssize_t count = write(descriptor, text.data(), text.size()); count >= 0) {
      text.remove_prefix(count);
    } else if (errno == EAGAIN) {
      pollfd room{descriptor, POLLOUT, 0};
      poll(&room, 1, -1);
    } else if (errno != EINTR) {
      return false;
    }
  }
  return true;
}

void note(std::string_view message) { write_whole(STDERR_FILENO, fmt::format("heddle: {}\n", printable(message))); }

void emit(std::string_view text) {
  if (!write_whole(STDOUT_FILENO, text)) throw_errno("write to standard output");
}

Status status_of(const std::function<void()>& body) {
  try {
    body();
    return {};
  } catch (const Error& error) {
    return error.status();
  } catch (const std::exception& error) {
    return {Code::system_error, error.what()};
  }
}

void throw_errno(std::string_view action) {
  const int number = errno;
  throw Error(Code::system_error, fmt::format("cannot {}: {}", action, std::generic_category().message(number)));
}

void throw_usage(std::string_view message) { throw Error(Code::invalid_argument, message); }

}  // namespace heddle::app
