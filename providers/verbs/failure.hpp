// How set-up fails: an exception inside the plugin, and a heddle_error at its edge.
#pragma once

#include <cstddef>
#include <cstdint>
#include <exception>
#include <new>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>

#include "heddle/provider.h"

namespace heddle::verbs {

class Failure : public std::runtime_error {
 public:
  Failure(heddle_cause cause, const std::string& message) : std::runtime_error(message), cause_(cause) {}
  [[nodiscard]] heddle_cause cause() const noexcept { return cause_; }

 private:
  heddle_cause cause_;
};

/// Made in advance. Copying a failure allocates nothing.
inline const Failure unexplained(HEDDLE_CAUSE_LIMIT, "it has failed, and there is no memory left to say why");

/// What `describe` returns, for a fault that must be reported even if memory has run out.
template <class Describe>
Failure failure_from(Describe describe) noexcept try {
  return describe();
} catch (const std::bad_alloc&) {
  return unexplained;
}

/// Fills in `error`, cutting a message that does not fit.
void store_error(heddle_error& error, heddle_cause cause, std::string_view message) noexcept;

/// Runs `step`, and reports what it throws through `error`.
template <class Step>
heddle_result guarded(heddle_error* error, Step step) noexcept {
  try {
    step();
    return HEDDLE_OK;
  } catch (const Failure& failure) {
    store_error(*error, failure.cause(), failure.what());
  } catch (const std::bad_alloc&) {
    store_error(*error, HEDDLE_CAUSE_LIMIT, "out of memory");
  } catch (const std::exception& exception) {
    store_error(*error, HEDDLE_CAUSE_OTHER, exception.what());
  }
  return HEDDLE_FAILED;
}

struct LockedMemory {
  std::optional<std::uint64_t> limit;  ///< Empty if there is none.
  std::uint64_t used = 0;

  static LockedMemory now();
  /// How many more bytes this process may pin: far more than any host has, if no limit binds it.
  static std::uint64_t room();
};

/// A call that the library, the kernel or the device turned down.
struct Refusal {
  std::string step;  ///< Such as "register 64 MiB".
  std::string device;
  std::string firmware;
  int error_number = 0;
  std::uint64_t pinned_bytes = 0;  ///< What the step would have pinned.
  bool could_page = false;         ///< The device has on-demand paging, but memory.odp is off.
};

/// Blames the locked-memory limit only when the numbers bear that out.
Failure explain(const Refusal& refusal, const LockedMemory& memory);

/// Of the libibverbs that is loaded, such as "1.14.44.0".
std::string library_version();
std::string size_text(std::uint64_t bytes);
std::string errno_text(int error_number);

}  // namespace heddle::verbs
