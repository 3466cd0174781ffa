#pragma once

#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "base/failure.hpp"
#include "heddle/domain.h"
#include "heddle/gpu.hpp"
#include "heddle/settings.hpp"

namespace heddle::detail {

/// The plugin that memory.domain names, loaded when it is first needed. Thread-safe. Its calls throw `Error`.
class Domain {
 public:
  explicit Domain(const Settings& settings);

  [[nodiscard]] const heddle_domain& calls();
  /// See `MemoryOptions::gpu`.
  [[nodiscard]] const heddle_gpu& find_gpu(std::int64_t index);
  [[nodiscard]] std::vector<Gpu> gpus();

 private:
  const std::string name_;
  const std::vector<std::string> folders_;
  std::mutex mutex_;
  std::optional<heddle_domain> calls_;
};

/// How a call of a domain went. `call` is given the `heddle_error*` to pass on.
template <class Call>
Status call_domain(std::string_view what, Call call) noexcept {
  heddle_error error;
  error.cause = HEDDLE_CAUSE_OTHER;
  error.message[0] = '\0';
  return call(&error) == HEDDLE_OK ? Status{} : provider_failure(error, what);
}

template <class Call>
void require_of_domain(std::string_view what, Call call) {
  if (const Status status = call_domain(what, call); !status.ok()) throw Error(status);
}

}  // namespace heddle::detail
