// The cards of gpu.toml.
#include "rails/cards.hpp"
#include "support/buffer.hpp"

namespace heddle::test {
namespace {

constexpr std::size_t striped_size = 600'001;

/// Both sides connect anew, now that they have device memory.
void run_near_gpu(const std::function<void(BondSide&)>& body) {
  run_pair(quick(on_cards()), [&](BondSide& side) {
    const OnDevice on_device(side.context);
    const Zeros preference(1);
    side.close();
    side.meet();
    side.connect();
    REQUIRE(card_of(side.peer.rails().front()) == card(0));
    side.open_lanes(2);
    body(side);
  });
  set_fault(card(0), "restore");
}

void exchange_on_gpu(BondSide& side, std::uint64_t seed) {
  Buffer out(striped_size, seed);
  Buffer in(striped_size);
  auto send = side.peer.send(1, out.bytes());
  CHECK(side.peer.recv(1, in.bytes()).wait() == Code::ok);
  CHECK(send.wait() == Code::ok);
  CHECK(in.fault(seed) == "");
  side.meet();
}

}  // namespace

TEST_CASE("device memory is direct on the card that reaches it, and staged once that has failed") {
  run_near_gpu([](BondSide& side) {
    exchange_on_gpu(side, 1);
    CHECK(side.context.memory_counters().device_staged_bytes == 0);
    side.meet();
    if (side.is_dialler()) set_fault(card(0), "port_down");
    side.until([&] { return side.peer.counters().rail_failures != 0; }, "a failover");
    exchange_on_gpu(side, 2);
    CHECK(side.context.memory_counters().device_staged_bytes == 2 * striped_size);
    side.close();
  });
}

TEST_CASE("a key to device memory that no card left can serve ends the connection, with the cause") {
  run_near_gpu([](BondSide& side) {
    Buffer memory(striped_size);
    Region region = side.worker.expose(memory.bytes(), Access::write);
    if (side.is_dialler()) (void)region.key_for(side.peer);
    side.meet();
    if (side.is_dialler()) set_fault(card(0), "port_down");
    const Status ending = side.peer.closed().wait();
    CHECK_FALSE(ending.ok());
    if (side.is_dialler()) CHECK(ending == Mentions{"must itself reach a GPU"});
  });
}

}  // namespace heddle::test
