#include "base/failure.hpp"

#include <array>
#include <cerrno>
#include <cstring>
#include <new>
#include <system_error>

#include "common/descriptor.hpp"

namespace heddle::detail {
namespace {

Code code_of_errno(int error) noexcept {
  switch (error) {
    case ECONNREFUSED: return Code::refused;
    case EADDRINUSE: return Code::address_in_use;
    case EMFILE:
    case ENFILE:
    case ENOMEM:
    case ENOBUFS: return Code::out_of_resources;
    case ECONNRESET:
    case EPIPE:
    case ETIMEDOUT:
    case EHOSTUNREACH:
    case ENETUNREACH: return Code::peer_lost;
    default: return Code::system_error;
  }
}

const char* remedy_for(int error) noexcept {
  switch (error) {
    case ECONNREFUSED: return ". Check that a server listens at that address and port";
    case EADDRINUSE: return ". Stop the program that holds the port, or choose another (0 picks a free one)";
    case EADDRNOTAVAIL: return ". Use an address that this host has";
    case EMFILE: return ". Raise the limit on open files (ulimit -n, or LimitNOFILE= for a service)";
    default: return "";
  }
}

Code code_of_cause(std::uint32_t cause) noexcept {
  switch (cause) {
    case HEDDLE_CAUSE_NO_DEVICE: return Code::provider_unavailable;
    case HEDDLE_CAUSE_SETTING: return Code::invalid_setting;
    case HEDDLE_CAUSE_LIMIT: return Code::out_of_resources;
    case HEDDLE_CAUSE_PEER_LOST: return Code::peer_lost;
    case HEDDLE_CAUSE_ACCESS:
    case HEDDLE_CAUSE_TRESPASS: return Code::access_denied;
    case HEDDLE_CAUSE_NONSENSE: return Code::protocol_error;
    default: return Code::provider_error;
  }
}

}  // namespace

Status format_failure(Code code, fmt::string_view format, fmt::format_args arguments) noexcept {
  try {
    return {code, fmt::vformat(format, arguments)};
  } catch (const std::exception&) {
    return Status(code);
  }
}

Status system_failure(int error, std::string_view what) noexcept {
  char buffer[128];
  const char* text = strerror_r(error, buffer, sizeof buffer);
  return failure(code_of_errno(error), "{}: {}{}", what, text, remedy_for(error));
}

Status provider_failure(const heddle_error& error, std::string_view what) noexcept {
  const std::string_view text(error.message, strnlen(error.message, sizeof error.message));
  return failure(code_of_cause(error.cause), "{}: {}", what, text);
}

Status with_descriptor_shortage(const Status& cause) noexcept {
  std::array<Descriptor, 8> enough_to_connect;
  for (Descriptor& each : enough_to_connect) {
    each = Descriptor::any();
    if (each) continue;
    return failure(Code::out_of_resources, "{}. This process can open only {} more files{}", cause.message(),
                   &each - enough_to_connect.data(), remedy_for(EMFILE));
  }
  return cause;
}

Status current_failure() noexcept {
  try {
    throw;
  } catch (const Error& error) {
    return error.status();
  } catch (const std::bad_alloc&) {
    return Status(Code::out_of_resources);
  } catch (const std::exception& error) {
    return {Code::system_error, error.what()};
  } catch (...) {
    return {Code::system_error, "an exception of unknown type"};
  }
}

std::string printable(std::string_view text) {
  std::string result;
  for (const unsigned char c : text) {
    if (result.size() >= 1024) return result + "...";
    result += c >= 0x20 && c < 0x7f ? std::string(1, static_cast<char>(c)) : fmt::format("\\x{:02x}", c);
  }
  return result;
}

std::string size_text(std::uint64_t bytes) {
  for (const auto& [shift, unit] : {std::pair{30, "GiB"}, {20, "MiB"}, {10, "KiB"}}) {
    if (bytes != 0 && bytes >> shift << shift == bytes) return fmt::format("{} {}", bytes >> shift, unit);
  }
  return fmt::format("{} bytes", bytes);
}

std::string time_text(std::chrono::nanoseconds time) {
  for (const auto& [scale, unit] : {std::pair{1'000'000'000, "s"}, {1'000'000, "ms"}, {1'000, "us"}}) {
    if (time.count() % scale == 0) return fmt::format("{} {}", time.count() / scale, unit);
  }
  return fmt::format("{} ns", time.count());
}

}  // namespace heddle::detail
