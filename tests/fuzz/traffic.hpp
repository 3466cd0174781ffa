// The user's side of a connection: regions, and operations of a script's choosing.
//
// Each buffer is a heap block of its exact size, and is freed as soon as its operation has ended. So ASan sees any
// access outside it, or too late.
#pragma once

#include <list>

#include "fuzz/stage.hpp"

namespace heddle::fuzz {

class Traffic {
 public:
  Traffic(Script& script, Stage& stage);

  /// One of the keys that the peer of `side` has made.
  const Key& choose_key(std::size_t side);
  /// Posts something that needs a key.
  void use_key(std::size_t side, const Key& key);
  /// Posts anything, or cancels, revokes or closes.
  void act(std::size_t side);
  /// Frees what has ended.
  void reap();
  /// Aborts the connection, and checks that everything ends and that read-only memory is as it was.
  void finish();

 private:
  struct Exposed {
    Packet memory;
    Region region;
    std::array<Key, 2> keys;  ///< By the side that uses it.
  };
  struct Pending {
    std::list<Packet> buffers;
    std::function<bool()> is_ready;
    std::function<void()> cancel;
  };

  /// Belongs to the next operation that is tracked.
  MutableBytes buffer();
  template <class Piece>
  std::vector<Piece> pieces();
  /// Now and then one that has already passed.
  std::chrono::nanoseconds timeout();
  template <class T>
  void track(Operation<T> operation);
  void send_or_receive(Endpoint& endpoint);
  void handle(Message message);
  void take(Message message);
  void end_something(Endpoint& endpoint);

  Script& script_;
  Stage& stage_;
  std::array<Endpoint, 2> endpoints_;
  std::array<Exposed, 4> exposed_;
  std::list<Packet> fresh_;
  std::list<Pending> pending_;
  std::deque<Message> kept_;
};

}  // namespace heddle::fuzz
