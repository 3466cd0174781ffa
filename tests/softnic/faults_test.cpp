// The faults of hosts/faults.toml, as libibverbs shows them. hosts.sh runs these.
#include <doctest/doctest.h>

#include <cerrno>
#include <string>

#include "link.hpp"

using namespace rig;

namespace {

using Errors = std::vector<int>;

/// The errno of each of three creations, or 0.
template <class T>
Errors three_tries(auto create, int (*destroy)(T*)) {
  Errors errors;
  for (int count = 0; count < 3; ++count) {
    T* made = create();
    errors.push_back(made ? destroy(made) : errno);
  }
  return errors;
}

Errors three_registrations(Device& device) {
  return three_tries([&] { return device.register_again(0).release(); }, ibv_dereg_mr);
}

}  // namespace

TEST_SUITE("faults") {
  TEST_CASE("the Nth creation, or every one, fails with the given errno") {
    Device device{{.name = "grudging"}};  // It makes the first PD, CQ and MR.
    ibv_context* context = device.context.get();
    ibv_srq_init_attr srq{.attr = {.max_wr = 4, .max_sge = 1}};
    ibv_qp_init_attr qp{
        .send_cq = device.cq.get(), .recv_cq = device.cq.get(), .cap = {4, 4, 1, 1, 0}, .qp_type = IBV_QPT_RC};
    CHECK(three_tries([&] { return ibv_alloc_pd(context); }, ibv_dealloc_pd) == Errors{ENOMEM, 0, 0});
    CHECK(three_tries([&] { return ibv_create_cq(context, 4, nullptr, nullptr, 0); }, ibv_destroy_cq) ==
          Errors{0, EINVAL, 0});
    CHECK(three_tries([&] { return ibv_create_srq(device.pd.get(), &srq); }, ibv_destroy_srq) == Errors(3, ENOSPC));
    CHECK(three_tries([&] { return ibv_create_qp(device.pd.get(), &qp); }, ibv_destroy_qp) == Errors{EAGAIN, 0, 0});
    CHECK(three_registrations(device) == Errors{EPERM, 0, 0});
    CHECK(three_tries([&] { return ibv_alloc_mw(device.pd.get(), IBV_MW_TYPE_2); }, free_window) ==
          Errors{0, 0, EBUSY});
  }

  TEST_CASE("a refusal waits for its count of WQEs") {
    Device device{{.name = "tiring"}};
    const Link link{device, device};
    CHECK(link.run() == IBV_WC_SUCCESS);
    CHECK(three_registrations(device) == Errors(3, 0));
    CHECK(link.run() == IBV_WC_SUCCESS);
    CHECK(three_registrations(device) == Errors(3, ENOMEM));
  }

  TEST_CASE("H8: once packets are lost, retries run out in both directions and nothing lands") {
    Device lossy{{.name = "lossy"}};
    const Device sound;
    const Link link{lossy, sound};
    for (int count = 0; count < 3; ++count) CHECK(link.run() == IBV_WC_SUCCESS);
    lossy.memory[0] = 42;
    CHECK(link.run() == IBV_WC_RETRY_EXC_ERR);
    CHECK(sound.memory[1024] == 0);
    CHECK(Link{sound, lossy}.run() == IBV_WC_RETRY_EXC_ERR);
    CHECK(Link{lossy, lossy}.run() == IBV_WC_RETRY_EXC_ERR);
    CHECK(Link{sound, sound}.run() == IBV_WC_SUCCESS);
    CHECK(port_of(lossy).state == IBV_PORT_ACTIVE);
    CHECK_FALSE(lossy.async_event(a_while));
  }

  TEST_CASE("H8: loss can spare a device's traffic to itself") {
    const Device device{{.name = "cut_off"}};
    CHECK(Link{device, device}.run() == IBV_WC_SUCCESS);
    CHECK(Link{device, Device{}}.run() == IBV_WC_RETRY_EXC_ERR);
  }

  TEST_CASE("a port that goes down tells each of its contexts once, and carries nothing more") {
    const Device device{{.name = "flapping"}};
    const Device bystander{{.name = "flapping"}};
    const Device sound;
    const Link link{device, sound};
    CHECK(link.run() == IBV_WC_SUCCESS);
    CHECK(port_of(device).state == IBV_PORT_ACTIVE);
    CHECK(port_file(device, "state") == "4: ACTIVE");
    CHECK(link.run() == IBV_WC_SUCCESS);
    for (const Device* told : {&device, &bystander}) {
      const auto event = told->async_event();
      REQUIRE(event);
      CHECK(event->event_type == IBV_EVENT_PORT_ERR);
      CHECK(event->element.port_num == 1);
    }
    CHECK(port_of(device).state == IBV_PORT_DOWN);
    CHECK(port_file(device, "state") == "1: DOWN");
    CHECK(link.run() == IBV_WC_RETRY_EXC_ERR);
    CHECK_FALSE(device.async_event(a_while));
    CHECK_FALSE(sound.async_event(a_while));
  }

  TEST_CASE("a port can be down from the start") {
    const Device device{{.name = "unplugged"}};
    CHECK(port_of(device).state == IBV_PORT_DOWN);
    CHECK(port_file(device, "state") == "1: DOWN");
    CHECK(Link{Device{}, device}.run() == IBV_WC_RETRY_EXC_ERR);
  }

  TEST_CASE("a device that fails says so, falls silent, and can only be cleaned up") {
    Device device{{.name = "dying"}};
    const Device sound;
    Link outward{device, sound};
    Link inward{sound, device};
    CHECK(outward.run() == IBV_WC_SUCCESS);
    CHECK_FALSE(device.async_event(a_while));
    for (int count = 0; count < 3; ++count) outward.start();
    CHECK(device.completion().status == IBV_WC_SUCCESS);
    const auto event = device.async_event();
    REQUIRE(event);
    CHECK(event->event_type == IBV_EVENT_DEVICE_FATAL);
    CHECK(inward.run() == IBV_WC_RETRY_EXC_ERR);
    CHECK_FALSE(device.poll(a_while));

    CHECK(three_registrations(device) == Errors(3, EIO));
    CHECK_THROWS(move_to_error(outward.from));
    CHECK(ibv_destroy_qp(outward.from.release()) == 0);
    CHECK(ibv_destroy_qp(inward.to.release()) == 0);
    CHECK(ibv_destroy_cq(device.cq.release()) == 0);
    CHECK(ibv_dereg_mr(device.mr.release()) == 0);
    CHECK(ibv_dealloc_pd(device.pd.release()) == 0);
  }

  TEST_CASE("a device that has failed is listed, but cannot be opened") {
    CHECK_THROWS_WITH(Device{{.name = "dead"}}, "ibv_open_device failed; errno: Input/output error");
  }
}
