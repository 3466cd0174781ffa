#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "heddle/status.hpp"

namespace heddle::app {

/// An exact size that `-s` would take back: "65537 B", "64 KiB".
std::string size_text(std::uint64_t bytes);

/// Replaces control characters, so that text from a peer cannot drive the terminal.
std::string printable(std::string_view text);

/// For text from a peer: on one line, so that it cannot pass for ours, and of a bounded length.
std::string one_line(std::string_view text);

/// Keeps empty parts.
std::vector<std::string> split(std::string_view text, char separator);

/// "HOST:PORT", with an IPv6 address in brackets.
std::string join_address(std::string_view host, std::uint16_t port);

std::string host_name();

/// Waits for room, also where another process has made the descriptor non-blocking. If it fails, `errno` says why.
bool write_whole(int descriptor, std::string_view text);

/// Writes one line to standard error.
void note(std::string_view message);

/// Writes to standard output at once. Throws if that fails, so that a full disk does not pass for a result.
void emit(std::string_view text);

/// What `body` throws, or success.
Status status_of(const std::function<void()>& body);

/// Throws `Error` for `errno`: "cannot ACTION: reason".
[[noreturn]] void throw_errno(std::string_view action);

/// Throws the `Error` that ends the command with the exit status for bad usage.
[[noreturn]] void throw_usage(std::string_view message);

}  // namespace heddle::app
