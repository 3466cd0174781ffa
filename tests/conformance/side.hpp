// Two connected processes, on whatever provider the settings choose.
//
// The usual settings apply to both. HEDDLE_TEST_SERVER and HEDDLE_TEST_CLIENT may each hold one more, as KEY=VALUE.
// HEDDLE_TEST_DEVICE says whose buffers are device memory: the client's, the server's, or both.
#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "heddle/heddle.hpp"
#include "support/buffer.hpp"
#include "support/checks.hpp"
#include "support/processes.hpp"

namespace heddle::test {

using namespace std::chrono_literals;
using Overrides = std::map<std::string, std::string>;

/// Over every provider's eager limit and copy limit.
inline constexpr std::size_t large = (1 << 20) + 4099;

[[nodiscard]] bool has_device_buffers(bool is_server);
[[nodiscard]] inline bool any_has_device_buffers() { return has_device_buffers(true) || has_device_buffers(false); }

class Side {
 public:
  Side(bool is_the_server, int line, const Overrides& overrides);

  /// Returns once the other process has called it too, making progress meanwhile.
  void sync() { trade(char{}); }
  /// Likewise, but without touching the worker.
  void sync_idle();
  /// Gives the other process a value and takes its own, not through Heddle. Makes progress meanwhile.
  template <class T>
  T trade(T value) {
    exchange(&value, sizeof value, true);
    return value;
  }
  Key trade_keys(const Key& key) { return Key::parse(trade(key.serialize())); }
  /// Makes progress for a while, to give what must not happen its chance.
  void linger();
  void progress_until(const std::function<bool()>& done);

  /// Waits for the connection to end. A script that does not call this must leave it able to close in good order.
  Status ending();

  /// 0, 1, each of both sides' thresholds with its neighbours, 65535 to 65537, and 8 MiB + 1.
  std::vector<std::size_t> sizes();
  /// A second connection from this worker to itself: the dialling end, then the accepted one.
  std::pair<Endpoint, Endpoint> dial_self();
  [[nodiscard]] bool has_eager_sends() const { return peer.info().rendezvous_threshold > 64; }

  const bool is_server;
  std::string log;
  Context context;
  std::optional<OnDevice> on_device;
  std::optional<Worker> worker;
  Listener listener;
  std::string address;  ///< The server's.
  Endpoint peer;
  bool has_seen_ending = false;

 private:
  void exchange(void* value, std::size_t size, bool with_progress);
  void check_provider() const;

  int line_;
};

/// A region on each side, and the key to the other's.
struct Window {
  Window(Side& side, std::size_t size) : Window(side, Buffer(size)) {}
  /// The worker can run atomics only on host memory.
  static Window for_atomics(Side& side, std::size_t size) { return {side, Buffer::on_host(size)}; }
  Window(Side& side, Buffer buffer)
      : memory(std::move(buffer)),
        region(side.worker->expose(memory.bytes(), Access::read_write)),
        key(side.trade_keys(region.key_for(side.peer))) {}

  static constexpr std::uint64_t aligned = 5;  ///< The offset of the first aligned word.
  Buffer memory;
  Region region;
  Key key;
};

using Script = std::function<void(Side&)>;

/// Runs the scripts, and then closes the connection.
void run_pair(const Script& server, const Script& client, const Overrides& overrides = {});
inline void run_both(const Script& script, const Overrides& overrides = {}) { run_pair(script, script, overrides); }

/// Waits for each, and requires success.
void finish_all(std::vector<Operation<>>& operations);

}  // namespace heddle::test
