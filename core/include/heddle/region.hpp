#pragma once

#include <memory>

#include "heddle/export.hpp"
#include "heddle/key.hpp"

namespace heddle {

class Endpoint;

namespace detail {
class Exposure;
}

/// Memory that peers may reach with put and get, from `Worker::expose`. The caller keeps owning the memory. Used on its
/// worker's thread.
///
/// Destroying a region voids its keys: a peer that still uses one loses its connection. On some providers a transfer
/// that has already begun runs on, so first let the peers say that they are done, or wait for their endpoints'
/// `closed()`.
class HEDDLE_API Region {
 public:
  Region() noexcept;
  Region(Region&& other) noexcept;
  Region& operator=(Region&& other) noexcept;
  ~Region();

  /// The key to send to `peer`, which can use it on its end of that connection only. The first key for a provider
  /// registers the memory there. Throws `Error` if that fails, or if the endpoint is dead or another worker's.
  [[nodiscard]] Key key_for(const Endpoint& peer);

  [[nodiscard]] MutableBytes bytes() const noexcept;

 private:
  friend class Worker;
  std::unique_ptr<detail::Exposure> exposure_;
};

}  // namespace heddle
