// The cards of narrow.toml.
#include "rails/cards.hpp"
#include "support/buffer.hpp"

namespace heddle::test {

TEST_CASE("data that no rail can carry ends the connection, and is not tried for ever") {
  run_pair(quick(on_cards()), [](BondSide& side) {
    side.open_lanes(2);
    Buffer buffer(300'000, 1);
    Status status;
    for (int round = 0; round < 100'000 && status.ok(); ++round)
      status = side.is_dialler() ? side.peer.send(1, buffer.bytes()).wait() : side.peer.recv(1, buffer.bytes()).wait();
    CHECK(status == Mentions{"check the MTU"});
  });
}

}  // namespace heddle::test
