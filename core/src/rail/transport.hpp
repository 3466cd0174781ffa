#pragma once

#include <memory>
#include <string>

#include "base/address.hpp"
#include "context/environment.hpp"
#include "heddle/provider.h"

namespace heddle::detail {

/// What a provider's `open` has given. It uses nothing of a worker's, so any thread may make it.
struct Transport {
  /// May block. `device` is the worker's own choice, or empty. Throws `Error`.
  Transport(Environment& environment, const Candidate& candidate, const std::string& device, const Address& address,
            const heddle_setup_thread* setup_thread);

  std::string name;
  Address local;
  heddle_provider calls;
  heddle_capabilities capabilities{};
  std::unique_ptr<heddle_transport, void (*)(heddle_transport*)> handle{nullptr, nullptr};
};

}  // namespace heddle::detail
