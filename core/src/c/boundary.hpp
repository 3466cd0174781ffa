// What every C function does at the boundary: check its arguments, and turn exceptions into codes.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstring>
#include <type_traits>

#include "base/failure.hpp"
#include "heddle/heddle.h"
#include "heddle/heddle.hpp"

namespace heddle::c {

/// Keeps the message for `heddle_last_error`, after the call's name if there is one, and returns the code.
[[gnu::cold]] heddle_code fail(const Status& status, const char* call = nullptr) noexcept;
/// Likewise, but it allocates nothing.
[[gnu::cold]] heddle_code fail(Code code, const char* call, const char* message) noexcept;
/// Likewise for the exception that is being handled.
[[gnu::cold]] heddle_code fail_with_exception(const char* call) noexcept;
/// Likewise for a null argument.
[[gnu::cold]] heddle_code fail_for_null(const char* call, const char* name) noexcept;

/// A wait that gives up has not failed.
inline heddle_code code_of_wait(const Status& status) noexcept {
  return status.ok() || status.code() == Code::pending ? static_cast<heddle_code>(status.code()) : fail(status);
}

[[noreturn, gnu::cold]] void raise_unknown_flags(std::uint64_t flags);
[[noreturn, gnu::cold]] void raise_null(const char* name);
[[noreturn, gnu::cold]] void raise_null_array(const char* name, std::size_t length);

template <class Body>
heddle_code guarded(const char* call, Body body) noexcept try {
  body();
  return HEDDLE_CODE_OK;
} catch (...) {
  return fail_with_exception(call);
}

template <class T>
T& need(T* pointer, const char* name) {
  if (!pointer) [[unlikely]]
    raise_null(name);
  return *pointer;
}

inline const char* need_text(const char* text, const char* name) { return &need(text, name); }

template <class T>
std::span<T> need_array(T* items, std::size_t count, const char* name) {
  if (!items && count != 0) [[unlikely]]
    raise_null_array(name, count);
  return {items, count};
}

inline Bytes need_bytes(const void* data, std::size_t length, const char* name) {
  return need_array(static_cast<const std::byte*>(data), length, name);
}
inline MutableBytes need_bytes(void* data, std::size_t length, const char* name) {
  return need_array(static_cast<std::byte*>(data), length, name);
}

inline Bytes bytes_at(const void* data, std::size_t length) noexcept {
  return {static_cast<const std::byte*>(data), length};
}

/// For a call that gives one thing through a pointer, which is zero after a failure. That may point into what `make`
/// reads.
template <class T, class Make>
heddle_code give(const char* call, T* result, const char* name, Make make) noexcept {
  if (!result) return fail_for_null(call, name);
  T made{};
  const heddle_code code = guarded(call, [&] { made = make(); });
  *result = made;
  return code;
}

/// For a call that returns a plain value, which is zero if there is no handle. `read` must not throw.
template <class Handle, class Read>
auto peek(const char* call, Handle* handle, const char* name, Read read) noexcept -> decltype(read(*handle)) {
  if (handle) [[likely]]
    return read(*handle);
  fail_for_null(call, name);
  return {};
}

/// A later field could otherwise lie in what an older caller left as padding, and never cleared.
template <class T>
concept Growable = std::has_unique_object_representations_v<T> && offsetof(T, size) == 0;

void read_struct(const void* given, MutableBytes known);
void write_struct(Bytes known, void* wanted, const char* name);

/// The caller's options, of whatever version, as this one has them.
template <Growable T>
T read_options(const T* given) {
  T known{};
  if (!given) return known;
  if (given->size == sizeof known) [[likely]]
    return *given;
  read_struct(given, std::as_writable_bytes(std::span(&known, 1)));
  return known;
}

template <Growable T>
void write_result(const T& known, T* wanted, const char* name) {
  write_struct(std::as_bytes(std::span(&known, 1)), wanted, name);
}

/// Returns `flags`, and throws if any is not among `known`.
inline std::uint64_t known_flags(std::uint64_t flags, std::uint64_t known) {
  if ((flags & ~known) != 0) [[unlikely]]
    raise_unknown_flags(flags & ~known);
  return flags;
}

constexpr std::uint64_t flag_if(bool is_set, std::uint64_t flag) noexcept { return is_set ? flag : 0; }

inline std::chrono::nanoseconds duration_of(std::uint64_t nanoseconds) noexcept {
  return std::chrono::nanoseconds(std::min<std::uint64_t>(nanoseconds, no_timeout.count()));
}
inline std::chrono::nanoseconds timeout_of(std::uint64_t nanoseconds) noexcept {
  return nanoseconds == 0 ? no_timeout : duration_of(nanoseconds);
}

template <class Enum>
constexpr bool agree(Enum ours, int theirs) noexcept {
  return static_cast<int>(ours) == theirs;
}

}  // namespace heddle::c

/// The C functions are defined outside any namespace, as they are declared.
namespace capi = heddle::c;
