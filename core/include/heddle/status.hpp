#pragma once

#include <cstdint>
#include <exception>
#include <memory>
#include <string>
#include <string_view>

#include "heddle/export.hpp"

namespace heddle {

/// Why something failed. The numbers are stable, and more may be added.
enum class Code : std::uint32_t {
  ok = 0,
  pending = 1,          ///< The operation has not ended yet.
  cancelled = 2,        ///< Withdrawn by `cancel`, or its worker or listener was destroyed.
  timed_out = 3,        ///< A deadline expired.
  full = 4,             ///< Not accepted: the endpoint's backlog is full. See `Endpoint::writable`.
  truncated = 5,        ///< The message was longer than the receive buffer.
  closed = 6,           ///< The endpoint was closed in good order, by either side.
  aborted = 7,          ///< The endpoint was aborted on this side.
  peer_lost = 8,        ///< The peer died, aborted or cannot be reached.
  refused = 9,          ///< Nothing listens at the address, or the listener or a receiver said no. A call has not run.
  address_in_use = 10,  ///< Something else listens at the address.
  access_denied = 11,   ///< A key is revoked or lacks the range or right, or the process a privilege.
  invalid_argument = 12,      ///< A malformed address, key or handle.
  invalid_setting = 13,       ///< An unknown setting or provider, or a bad value.
  provider_unavailable = 14,  ///< A plugin or device is missing, or the peers have no provider in common.
  provider_error = 15,        ///< The provider or its device failed.
  protocol_error = 16,        ///< The peer sent something that makes no sense.
  out_of_resources = 17,      ///< Memory, locked memory or descriptors ran out.
  would_deadlock = 18,        ///< A wait was called inside a callback.
  system_error = 19,          ///< Any other failure of a system call.
  prior_failed = 20,          ///< An operation before this message, flush or close has failed.
  withdrawn = 21,             ///< The sender gave the message up before all of it had arrived.
  unavailable = 22,           ///< The call has not run: it could not be sent in time, or the server is draining.
  overloaded = 23,            ///< The call has not run: the server, or the client's own queue, is full.
  unknown_method = 24,        ///< The call has not run: the server has no handler for its method.
  handler_failed = 25,        ///< The call has run, and its handler failed.
};

/// The enumerator's name, such as "peer_lost".
HEDDLE_API std::string_view to_string(Code code) noexcept;

/// A code, and a message that names the cause. Cheap to copy, and safe to hand to another thread.
class HEDDLE_API Status {
 public:
  Status() noexcept = default;
  explicit Status(Code code) noexcept : code_(code) {}
  /// Keeps the code alone if there is no memory for the message.
  Status(Code code, std::string_view message) noexcept;

  [[nodiscard]] bool ok() const noexcept { return code_ == Code::ok; }
  [[nodiscard]] Code code() const noexcept { return code_; }
  /// Never null. Valid while this status or a copy of it lives.
  [[nodiscard]] const char* message() const noexcept;

 private:
  Code code_ = Code::ok;
  std::shared_ptr<const std::string> message_;
};

/// Thrown by set-up calls and by `Operation::get`.
class HEDDLE_API Error : public std::exception {
 public:
  explicit Error(Status status) noexcept : status_(std::move(status)) {}
  Error(Code code, std::string_view message) noexcept : status_(code, message) {}

  [[nodiscard]] const Status& status() const noexcept { return status_; }
  [[nodiscard]] Code code() const noexcept { return status_.code(); }
  [[nodiscard]] const char* what() const noexcept override;

 private:
  Status status_;
};

}  // namespace heddle
