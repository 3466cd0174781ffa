#include "c/boundary.hpp"

#include <array>

namespace heddle::c {
namespace {

static_assert(agree(Code::ok, HEDDLE_CODE_OK));
static_assert(agree(Code::pending, HEDDLE_CODE_PENDING));
static_assert(agree(Code::cancelled, HEDDLE_CODE_CANCELLED));
static_assert(agree(Code::timed_out, HEDDLE_CODE_TIMED_OUT));
static_assert(agree(Code::full, HEDDLE_CODE_FULL));
static_assert(agree(Code::truncated, HEDDLE_CODE_TRUNCATED));
static_assert(agree(Code::closed, HEDDLE_CODE_CLOSED));
static_assert(agree(Code::aborted, HEDDLE_CODE_ABORTED));
static_assert(agree(Code::peer_lost, HEDDLE_CODE_PEER_LOST));
static_assert(agree(Code::refused, HEDDLE_CODE_REFUSED));
static_assert(agree(Code::address_in_use, HEDDLE_CODE_ADDRESS_IN_USE));
static_assert(agree(Code::access_denied, HEDDLE_CODE_ACCESS_DENIED));
static_assert(agree(Code::invalid_argument, HEDDLE_CODE_INVALID_ARGUMENT));
static_assert(agree(Code::invalid_setting, HEDDLE_CODE_INVALID_SETTING));
static_assert(agree(Code::provider_unavailable, HEDDLE_CODE_PROVIDER_UNAVAILABLE));
static_assert(agree(Code::provider_error, HEDDLE_CODE_PROVIDER_ERROR));
static_assert(agree(Code::protocol_error, HEDDLE_CODE_PROTOCOL_ERROR));
static_assert(agree(Code::out_of_resources, HEDDLE_CODE_OUT_OF_RESOURCES));
static_assert(agree(Code::would_deadlock, HEDDLE_CODE_WOULD_DEADLOCK));
static_assert(agree(Code::system_error, HEDDLE_CODE_SYSTEM_ERROR));
static_assert(agree(Code::prior_failed, HEDDLE_CODE_PRIOR_FAILED));
static_assert(agree(Code::withdrawn, HEDDLE_CODE_WITHDRAWN));
static_assert(agree(Code::unavailable, HEDDLE_CODE_UNAVAILABLE));
static_assert(agree(Code::overloaded, HEDDLE_CODE_OVERLOADED));
static_assert(agree(Code::unknown_method, HEDDLE_CODE_UNKNOWN_METHOD));
static_assert(agree(Code::handler_failed, HEDDLE_CODE_HANDLER_FAILED));

/// A plain array needs no memory to report that memory has run out, and is still there while the thread exits.
thread_local std::array<char, 4096> last_error;

/// A greater size is one that was never set, and reading that far might fault.
constexpr std::size_t largest_struct = 4096;

void keep_error(std::initializer_list<std::string_view> parts) noexcept {
  std::size_t used = 0;
  for (const std::string_view part : parts) used += part.copy(&last_error[used], last_error.size() - 1 - used);
  last_error[used] = '\0';
}

std::size_t size_of_struct(const void* given, const char* name) {
  std::size_t size = 0;
  std::memcpy(&size, given, sizeof size);
  if (size == 0 || size % sizeof size != 0 || size > largest_struct) {
    detail::raise(Code::invalid_argument, "{}->size is {}. Set it to the struct's sizeof", name, size);
  }
  return size;
}

}  // namespace

heddle_code fail(Code code, const char* call, const char* message) noexcept {
  keep_error({call ? call : "", call ? ": " : "", message});
  return static_cast<heddle_code>(code);
}

heddle_code fail(const Status& status, const char* call) noexcept {
  return fail(status.code(), call, status.message());
}

heddle_code fail_with_exception(const char* call) noexcept { return fail(detail::current_failure(), call); }

heddle_code fail_for_null(const char* call, const char* name) noexcept {
  keep_error({call, ": ", name, " is NULL"});
  return HEDDLE_CODE_INVALID_ARGUMENT;
}

void raise_null(const char* name) { detail::raise(Code::invalid_argument, "{} is NULL", name); }

void raise_null_array(const char* name, std::size_t length) {
  detail::raise(Code::invalid_argument, "{} is NULL, but its length is {}", name, length);
}

void read_struct(const void* given, MutableBytes known) {
  const Bytes all(static_cast<const std::byte*>(given), size_of_struct(given, "options"));
  for (std::size_t offset = known.size(); offset < all.size(); ++offset) {
    if (all[offset] == std::byte{0}) continue;
    detail::raise(Code::invalid_argument,
                  "the options set something at byte {}, and Heddle {} knows only their first {}. Zero it, or upgrade "
                  "the library",
                  offset, version(), known.size());
  }
  std::memcpy(known.data(), given, std::min(known.size(), all.size()));
}

void write_struct(Bytes known, void* wanted, const char* name) {
  if (!wanted) raise_null(name);
  const std::size_t room = size_of_struct(wanted, name);
  const std::size_t size = std::min(room, known.size());
  std::memset(wanted, 0, room);
  std::memcpy(wanted, known.data(), size);
  std::memcpy(wanted, &size, sizeof size);
}

void raise_unknown_flags(std::uint64_t flags) {
  detail::raise(Code::invalid_argument, "options->flags has {:#x}, which Heddle {} does not know", flags, version());
}

}  // namespace heddle::c

// Both are views of string literals.
// NOLINTBEGIN(bugprone-suspicious-stringview-data-usage)
const char* heddle_version() { return heddle::version().data(); }

const char* heddle_code_name(heddle_code code) { return heddle::to_string(static_cast<heddle::Code>(code)).data(); }
// NOLINTEND(bugprone-suspicious-stringview-data-usage)

const char* heddle_last_error() { return capi::last_error.data(); }
