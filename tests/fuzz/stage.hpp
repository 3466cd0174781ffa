// What every target starts from: a new worker on the mock provider, which has begun to dial itself through the relay.
#pragma once

#include <functional>
#include <optional>

#include "fuzz/relay.hpp"
#include "fuzz/script.hpp"
#include "heddle/heddle.hpp"

namespace heddle::fuzz {

class Stage {
 public:
  explicit Stage(std::uint8_t traits, const ListenOptions& options = {}, bool with_rails = false);

  /// One turn that looks at the control sockets too.
  void turn();
  /// Lets all frames, work and messages through as they are, and takes a turn.
  void run_honestly();
  /// Runs honestly until `done`, which must come within seconds.
  void run_until(const std::function<bool()>& done, const char* promise);
  /// The dialling end, and the accepted one. Their links are the fabric's first two.
  std::array<Endpoint, 2> connect();
  /// Hands a message to the peer of link `from`, with the number that is due there, unless there are rails.
  void deliver(std::size_t from, Packet message);

  static const Context& context();

  Fabric fabric;
  Worker worker{context()};
  Listener listener;
  Operation<Endpoint> accepted = listener.accept();
  Operation<Endpoint> dialled = worker.connect(Relay::address(), {.greeting = "hello"});
  std::optional<Relay> relay{std::in_place, listener.port()};

 private:
  std::array<std::uint16_t, 64> delivered_{};
};

}  // namespace heddle::fuzz
