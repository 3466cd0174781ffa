#pragma once

#include <memory>

#include "heddle/export.hpp"
#include "heddle/key.hpp"
#include "heddle/operation.hpp"
#include "heddle/options.hpp"

namespace heddle {

class Endpoint;

namespace detail {
class Exposure;
}

struct ExposeOptions {
  std::size_t size = sizeof(ExposeOptions);  ///< Leave it: it lets later versions add fields.
  /// Lets the device run atomics, so that they need no progress from the owner. They are then not atomic against any
  /// processor's, so only endpoints with `info().device_atomics` on that one device get a key. If the first endpoint
  /// to get a key has no such device, the worker runs them, as it does without this.
  bool device_atomics = false;
};

/// Memory that peers may reach with put, get and atomics, from `Worker::expose`. The caller keeps owning the memory.
/// Used on its worker's thread.
///
/// Destroying a region revokes it, so the memory may then be freed or reused.
class HEDDLE_API Region {
 public:
  Region() noexcept;
  Region(Region&& other) noexcept;
  Region& operator=(Region&& other) noexcept;
  ~Region();

  /// The key to send to `peer`, which can use it on its end of that connection only. The first key for a provider
  /// registers the memory there. Throws `Error` if that fails, if the region is revoked, or if the endpoint is dead or
  /// another worker's.
  [[nodiscard]] Key key_for(const Endpoint& peer);

  /// Voids every key now: no peer can touch the memory, and one that still uses a key loses its connection. The
  /// operation has already succeeded. It may be called again. On an empty region it is empty.
  Operation<> revoke(const Options& options = {}) noexcept;

  [[nodiscard]] MutableBytes bytes() const noexcept;

 private:
  friend class Worker;
  std::unique_ptr<detail::Exposure> exposure_;
};

}  // namespace heddle
