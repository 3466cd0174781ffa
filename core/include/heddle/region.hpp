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
  /// Promises that each key reaches its peer in a message on that same connection. A card can then lend the memory
  /// without a registration for each key, which suits a region that lives for one request.
  bool keys_in_band = false;
};

/// Memory that peers may reach with put, get and atomics, from `Worker::expose`. The caller keeps owning the memory.
/// Used on its worker's thread.
///
/// Destroying a region ends all access at once, so the memory may then be freed or reused. But a peer that uses a key
/// before it has heard of that may lose its connection. So `revoke` first, unless its peers are known to be done.
/// With `keys_in_band`, destroying it waits for the card, and `close` does not.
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
  /// Likewise for a part, beyond which the peer can reach nothing, whatever its own library does. Each different part
  /// is registered anew, and stays open until the region ends.
  [[nodiscard]] Key key_for(const Endpoint& peer, std::size_t offset, std::size_t length);

  /// Asks the peers that have keys to stop, and succeeds once none can touch the memory. Their transfers with those
  /// keys then fail alone, with `Code::access_denied`. It never fails: once a peer has been silent for `peer.grace`, or
  /// at the timeout, access ends without its answer, as if the region were destroyed. It cannot be cancelled, and
  /// destroying its handle waits for it. It may be called again. On an empty region it is empty.
  Operation<> revoke(const Options& options = {}) noexcept;

  /// Like `revoke`, for peers that are known to be done with their keys: it does not ask them.
  Operation<> close() noexcept;

  [[nodiscard]] MutableBytes bytes() const noexcept;

 private:
  friend class Worker;
  std::unique_ptr<detail::Exposure> exposure_;
};

}  // namespace heddle
