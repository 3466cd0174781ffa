// Owners for libfabric's handles, and the exception that set-up throws.
#pragma once

#include <fmt/format.h>  // defines format_to_n, which Clang names otherwise than the library does
#include <rdma/fabric.h>
#include <rdma/fi_errno.h>

#include <cerrno>
#include <memory>
#include <stdexcept>
#include <string_view>
#include <utility>

#include "heddle/provider.h"

namespace heddle::ofi {

// Becomes a heddle_error at the plugin's boundary.
class Failure : public std::runtime_error {
 public:
  template <typename... Args>
  Failure(heddle_cause cause, fmt::format_string<Args...> format, Args&&... args)
      : std::runtime_error{fmt::format(format, std::forward<Args>(args)...)}, cause_{cause} {}

  heddle_cause cause() const noexcept { return cause_; }

 private:
  heddle_cause cause_;
};

// `code` is one of libfabric's errors, made positive.
inline heddle_cause cause_of(int code) noexcept {
  const bool ran_out =
      code == FI_ENOMEM || code == FI_ENOBUFS || code == FI_ENOSPC || code == FI_EMFILE || code == ENFILE;
  return ran_out ? HEDDLE_CAUSE_LIMIT : HEDDLE_CAUSE_OTHER;
}

// Cuts a message that is too long, and allocates nothing.
template <typename... Args>
heddle_error make_error(heddle_cause cause, fmt::format_string<Args...> format, Args&&... args) noexcept {
  heddle_error error{.cause = cause};
  fmt::format_to_n(error.message, sizeof error.message - 1, format, std::forward<Args>(args)...);
  return error;
}

inline heddle_error error_from(const std::exception& exception) noexcept {
  if (const auto* failure = dynamic_cast<const Failure*>(&exception)) {
    return make_error(failure->cause(), "{}", failure->what());
  }
  const bool is_memory = dynamic_cast<const std::bad_alloc*>(&exception) != nullptr;
  return make_error(is_memory ? HEDDLE_CAUSE_LIMIT : HEDDLE_CAUSE_OTHER, "the ofi provider failed: {}",
                    exception.what());
}

struct Close {
  void operator()(auto* object) const noexcept { fi_close(&object->fid); }
};
template <typename Object>
using Handle = std::unique_ptr<Object, Close>;

struct FreeInfo {
  void operator()(fi_info* info) const noexcept { fi_freeinfo(info); }
};
using Info = std::unique_ptr<fi_info, FreeInfo>;

// Copies one entry, without those that follow it.
inline Info duplicate(const fi_info* info) {
  Info copy{fi_dupinfo(info)};
  if (!copy) throw std::bad_alloc{};
  return copy;
}

// Lets a C call fill in an owner, like C++23's std::out_ptr. The owner is set at the end of the full expression.
template <typename Owner>
class Out {
 public:
  explicit Out(Owner& owner) noexcept : owner_{owner} {}
  Out(const Out&) = delete;
  Out& operator=(const Out&) = delete;
  ~Out() { owner_.reset(raw_); }

  operator typename Owner::pointer *() noexcept { return &raw_; }

 private:
  Owner& owner_;
  typename Owner::pointer raw_ = nullptr;
};

// libfabric answers FI_EAGAIN also when it has no memory for a post, and only errno tells. That may be left over from
// a failure that it recovered from, so it has to come several times in a row.
class MemoryShortage {
 public:
  // Call right after each FI_EAGAIN.
  bool persists() noexcept {
    count_ = std::exchange(errno, 0) == ENOMEM ? count_ + 1 : 0;
    return count_ >= 3;
  }

 private:
  unsigned count_ = 0;
};

}  // namespace heddle::ofi
