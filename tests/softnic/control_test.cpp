// Faults that a running test starts and ends, and how the devices of hosts/control.toml share the NIC.
#include <doctest/doctest.h>

#include <thread>

#include "link.hpp"
#include "support/softnic_control.hpp"

using namespace rig;
using heddle::test::bytes_carried;
using heddle::test::set_fault;

namespace {

constexpr uint8_t resend_never = 0;
constexpr uint8_t resend_after_268_ms = 16;
constexpr size_t counter_offset = 2048;

void wait_until(const auto& condition) {
  const auto deadline = std::chrono::steady_clock::now() + patience;
  while (!condition()) {
    REQUIRE(std::chrono::steady_clock::now() < deadline);
    std::this_thread::sleep_for(std::chrono::milliseconds{1});
  }
}

/// A write, a send and a fetch-add from mlx5_0 to mlx5_1, posted under a fault.
struct Exchange {
  Exchange(const char* device, const char* fault, uint8_t timeout) : link{source, target, timeout} {
    source.memory[0] = 42;
    target.memory[counter_offset] = 5;
    for (int count = 0; count < 2; ++count) target.post_receive(link.to, target.piece(4096, 64));
    set_fault(device, fault);
    link.start();
    link.start(IBV_WR_SEND);
    ibv_send_wr add = target.request(IBV_WR_ATOMIC_FETCH_AND_ADD, counter_offset);
    add.wr.atomic.compare_add = 1;
    post(link.from, add, source.piece(64, 8));
  }

  void check_nothing_happens() const {
    CHECK_FALSE(target.poll(a_while));
    CHECK_FALSE(source.poll({}));
    CHECK(target.memory[1024] == 0);
    CHECK(target.memory[counter_offset] == 5);
  }

  void check_completes_once() const {
    for (int count = 0; count < 3; ++count) CHECK(source.completion().status == IBV_WC_SUCCESS);
    CHECK(source.memory[64] == 5);
    CHECK(target.memory[counter_offset] == 6);
    CHECK(target.completion().status == IBV_WC_SUCCESS);
    CHECK(link.run(IBV_WR_RDMA_READ) == IBV_WC_SUCCESS);
    CHECK_FALSE(target.poll({}));
  }

  Device source;
  Device target{{.name = "mlx5_1"}};
  Link link;
};

/// Returns once the NIC has taken up what was posted before on the device, which it does in order.
void let_it_leave(const Device& device) {
  const Link marker{device, device, resend_never};
  for (int count = 0; count < 3; ++count) REQUIRE(marker.run() == IBV_WC_SUCCESS);
}

void write_32_kib(const Link& link) {
  post(link.from, link.target.request(IBV_WR_RDMA_WRITE, 1 << 15), link.source.piece(0, 1 << 15));
}

}  // namespace

TEST_SUITE("control") {
  TEST_CASE("a port goes down and comes back, with one event each way") {
    const Device device;
    for (const char* fault : {"port_down", "restore"}) {
      const bool is_up = fault == std::string_view{"restore"};
      for (int count = 0; count < 2; ++count) set_fault("mlx5_0", fault);
      CHECK(port_of(device).state == (is_up ? IBV_PORT_ACTIVE : IBV_PORT_DOWN));
      CHECK(port_file(device, "state") == (is_up ? "4: ACTIVE" : "1: DOWN"));
      const auto event = device.async_event({});
      REQUIRE(event);
      CHECK(event->event_type == (is_up ? IBV_EVENT_PORT_ACTIVE : IBV_EVENT_PORT_ERR));
      CHECK_FALSE(device.async_event({}));
    }
  }

  TEST_CASE("work that was lost or delayed is carried out once, after the fault has ended") {
    for (const std::string fault : {"port_down", "lose_packets", "delay_packets"}) {
      INFO(fault);
      const Exchange exchange{"mlx5_1", fault.c_str(), fault == "delay_packets" ? resend_never : resend_after_268_ms};
      exchange.check_nothing_happens();
      set_fault("mlx5_1", "restore");
      exchange.check_completes_once();
      CHECK(exchange.target.memory[1024] == 42);
    }
  }

  TEST_CASE("work whose acknowledgements are lost happens without completing, and is not repeated") {
    Exchange exchange{"mlx5_0", "lose_acks", resend_after_268_ms};
    wait_until([&] { return exchange.target.memory[counter_offset] == 6; });
    CHECK(std::exchange(exchange.target.memory[1024], 7) == 42);
    CHECK_FALSE(exchange.source.poll(a_while));
    set_fault("mlx5_0", "restore");
    exchange.check_completes_once();
    CHECK(exchange.target.memory[1024] == 7);
  }

  TEST_CASE("retries run out while acknowledgements are lost") {
    const Exchange exchange{"mlx5_1", "lose_acks", Path{}.timeout};
    CHECK(exchange.source.completion().status == IBV_WC_RETRY_EXC_ERR);
    set_fault("mlx5_1", "restore");
    CHECK(exchange.target.memory[1024] == 42);
  }

  TEST_CASE("a delayed write lands after its QP has gone, unless the responder has stopped too") {
    for (const bool stops : {false, true}) {
      Exchange exchange{"mlx5_1", "delay_packets", resend_never};
      let_it_leave(exchange.source);
      exchange.link.from.reset();
      exchange.source.memory[0] = 43;
      if (stops) move_to_error(exchange.link.to);
      CHECK(exchange.target.memory[1024] == 0);
      set_fault("mlx5_1", "restore");
      CHECK(exchange.target.memory[1024] == (stops ? 0 : 42));
    }
  }

  TEST_CASE("the refusal of a delayed request reaches its requester") {
    const Device source;
    Device target{{.name = "mlx5_1"}};
    const Link link{source, target, resend_never};
    set_fault("mlx5_1", "delay_packets");
    link.start();
    let_it_leave(source);
    target.mr.reset();
    set_fault("mlx5_1", "restore");
    CHECK(source.completion().status == IBV_WC_REM_ACCESS_ERR);
  }

  TEST_CASE("a device that is made to fail says so, and cannot be restored") {
    const Device device{{.name = "doomed"}};
    CHECK(port_file(device, "rate") == "800 Gb/sec (4X XDR)");
    set_fault("doomed", "fatal");
    const auto event = device.async_event({});
    REQUIRE(event);
    CHECK(event->event_type == IBV_EVENT_DEVICE_FATAL);
    CHECK_THROWS_WITH(set_fault("doomed", "restore"), "doomed has failed, and cannot be restored");
  }

  TEST_CASE("one device's key is refused by another") {
    Device owner;
    const Device other{{.name = "mlx5_1"}};
    const Link link{other, other};
    post(link.from, owner.request(IBV_WR_RDMA_WRITE), other.piece(0, 8));
    CHECK(other.completion().status == IBV_WC_REM_ACCESS_ERR);
    const Link second{owner, owner};
    post(second.from, owner.request(IBV_WR_RDMA_WRITE), other.piece(0, 8));
    CHECK(owner.completion().status == IBV_WC_LOC_PROT_ERR);
  }

  TEST_CASE("a slow port takes its time in both directions, and counts its bytes") {
    const Device slow{{.name = "slow"}};
    const Device fast;
    const auto start = std::chrono::steady_clock::now();
    for (const Link& link : {Link{slow, fast}, Link{fast, slow}}) {
      write_32_kib(link);
      CHECK(link.source.completion().status == IBV_WC_SUCCESS);
    }
    CHECK(std::chrono::steady_clock::now() - start >= std::chrono::microseconds{1 << 16});
    CHECK(Link{fast, slow}.run(IBV_WR_RDMA_READ) == IBV_WC_SUCCESS);
    CHECK(bytes_carried("slow") == (1 << 16) + 8);
    wait_until([&] { return port_file(slow, "counters/port_xmit_data") == "8194"; });
    wait_until([&] { return port_file(slow, "counters/port_rcv_data") == "8192"; });
  }

  TEST_CASE("equal devices get equal service, however many QPs each has") {
    const Device crowded{{.name = "mlx5_1", .cq_entries = 4095, .send_slots = 256}};
    const Device lone{{.name = "mlx5_2", .cq_entries = 4095, .send_slots = 1024}};
    const Device gate;
    std::vector<Link> links;
    links.reserve(5);
    for (int count = 0; count < 4; ++count) links.emplace_back(crowded, gate, resend_never);
    links.emplace_back(lone, gate, resend_never);
    // One restore lets all of them go at the same moment.
    set_fault("mlx5_0", "delay_packets");
    for (const Link& link : links) {
      for (uint32_t count = 0; count < link.source.options.send_slots; ++count) {
        ibv_send_wr add = gate.request(IBV_WR_ATOMIC_FETCH_AND_ADD, counter_offset);
        add.wr.atomic.compare_add = 1;
        post(link.from, add, link.source.piece(0, 8));
      }
    }
    // A command is answered after the doorbells that were rung before it.
    for (const Device* device : {&crowded, &lone}) port_of(*device);
    set_fault("mlx5_0", "restore");
    for (const Device* device : {&crowded, &lone}) {
      for (int count = 0; count < 1024; ++count) REQUIRE(device->completion().status == IBV_WC_SUCCESS);
    }
    // Each has the count as it was at its last turn, so neither finished far ahead of the other.
    for (const Device* device : {&crowded, &lone}) CHECK(device->memory[0] + 256 * device->memory[1] > 2048 * 0.9);
  }
}
