#include "heddle/status.hpp"

#include <array>
#include <new>

namespace heddle {
namespace {

struct Words {
  const char* name;
  const char* meaning;
};

constexpr auto words = std::to_array<Words>({
    {"ok", "success"},
    {"pending", "the operation has not ended yet"},
    {"cancelled", "the operation was cancelled"},
    {"timed_out", "a deadline expired"},
    {"full", "the endpoint's backlog is full. Wait for writable(), or raise protocol.backlog"},
    {"truncated", "the message was longer than the receive buffer"},
    {"closed", "the endpoint is closed"},
    {"aborted", "the endpoint was aborted"},
    {"peer_lost", "the peer is gone"},
    {"refused", "the connection was refused"},
    {"address_in_use", "the address is in use"},
    {"access_denied", "the key lacks the range or the right"},
    {"invalid_argument", "the handle is empty, or an argument is not valid"},
    {"invalid_setting", "a setting is not valid"},
    {"provider_unavailable", "no provider is available"},
    {"provider_error", "the provider failed"},
    {"protocol_error", "the peer broke the protocol"},
    {"out_of_resources", "out of memory"},
    {"would_deadlock", "cannot wait inside a callback. Chain the operation with then()"},
    {"system_error", "a system call failed"},
    {"prior_failed", "an earlier operation failed"},
    {"withdrawn", "the sender gave the message up"},
    {"unavailable", "the call has not run: the server is not available"},
    {"overloaded", "the call has not run: too many are under way"},
    {"unknown_method", "the call has not run: the server has no such method"},
    {"handler_failed", "the call's handler failed"},
});
static_assert(words.size() == static_cast<std::size_t>(Code::handler_failed) + 1);

Words words_for(Code code) noexcept {
  const auto index = static_cast<std::size_t>(code);
  return index < words.size() ? words[index] : Words{"unknown", "unknown error"};
}

}  // namespace

std::string_view to_string(Code code) noexcept { return words_for(code).name; }

Status::Status(Code code, std::string_view message) noexcept : code_(code) {
  try {
    message_ = std::make_shared<const std::string>(message);
  } catch (const std::bad_alloc&) {
    message_ = nullptr;
  }
}

const char* Status::message() const noexcept { return message_ ? message_->c_str() : words_for(code_).meaning; }

const char* Error::what() const noexcept { return status_.message(); }

}  // namespace heddle
