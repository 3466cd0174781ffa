#pragma once

#include "heddle/provider_device_memory.h"
#include "memory/device_memories.hpp"
#include "memory/registration.hpp"

namespace heddle::detail {

class Environment;
class Rail;

/// Gives device memory to one rail's card, and knows why that cannot be done.
class DeviceRegistrar {
 public:
  DeviceRegistrar(const Environment& environment, const Rail& rail);

  /// False if the provider or the settings rule it out.
  [[nodiscard]] bool is_possible() const noexcept { return register_range_ != nullptr; }
  /// Throws `Error`. A refusal is never `out_of_resources`, for which host registrations would be evicted in vain.
  [[nodiscard]] Registration register_range(const DeviceMemory& memory, Range range, std::uint32_t access) const;

  /// Why it is not possible, or else why it failed last. Never ok.
  [[nodiscard]] const Status& refusal() const noexcept { return refusal_; }
  /// Some memory will be copied instead. Warns once, and returns the cause.
  const Status& note_refusal(Status cause) noexcept;

 private:
  const Rail& rail_;
  decltype(heddle_device_memory::register_range) register_range_;
  Status refusal_{Code::provider_error};
};

}  // namespace heddle::detail
