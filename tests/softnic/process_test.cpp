// Processes that fork, stop, die, or open the device again and again.
#include <doctest/doctest.h>
#include <fcntl.h>

#include <filesystem>
#include <fstream>
#include <string>
#include <thread>

#include "child.hpp"

using namespace rig;

namespace {

struct Target {
  uint32_t qp;
  uint32_t key;
  uint64_t address;
};

/// A device with one QP, connected to its like in the other process.
struct End {
  explicit End(const Channel& channel) {
    channel.send(Target{qp->qp_num, device.mr->rkey, device.address(0)});
    peer = channel.receive<Target>();
    connect(qp, peer.qp);
    channel.send(true);
    channel.receive<bool>();
  }

  ibv_wc_status run(ibv_wr_opcode opcode) const {
    auto request = device.request(opcode);
    request.wr.rdma = {peer.address, peer.key};
    post(qp, request, device.piece(0, 4096));
    return device.completion().status;
  }

  Device device;
  Qp qp = device.make_qp();
  Target peer{};
};

void write_to_self(const Device& device) {
  const Pair pair{device};
  post(pair.from, device.request(IBV_WR_RDMA_WRITE, 100), device.piece(0, 8));
  require(device.completion().status == IBV_WC_SUCCESS, "a write");
}

std::string proc_file(pid_t process, const char* name) { return "/proc/" + std::to_string(process) + "/" + name; }

auto descriptors_of(pid_t process) {
  return std::distance(std::filesystem::directory_iterator{proc_file(process, "fd")}, {});
}

int device_mappings_of(pid_t process) {
  std::ifstream maps{proc_file(process, "maps")};
  int count = 0;
  for (std::string line; std::getline(maps, line);) count += line.find("uverbs0") != std::string::npos;
  return count;
}

long wake_ups_of(pid_t process) {
  std::ifstream status{proc_file(process, "status")};
  long count = -1;
  for (std::string word; status >> word;) {
    if (word == "voluntary_ctxt_switches:") status >> count;
  }
  return count;
}

}  // namespace

TEST_CASE("a stopped process's memory is still served") {
  const Child child{[](const Channel& parent) {
    End end{parent};
    end.device.memory[0] = 42;
    parent.send(true);
    parent.receive<bool>();
  }};
  const End end{child.channel};
  child.channel.receive<bool>();
  child.stop();
  CHECK(end.run(IBV_WR_RDMA_READ) == IBV_WC_SUCCESS);
  CHECK(end.device.memory[0] == 42);
}

TEST_CASE("a process killed at any moment is reclaimed, and its peer runs out of retries") {
  for (int round = 0; round < 40; ++round) {
    Child child{[](const Channel& parent) {
      const End end{parent};
      while (end.run(IBV_WR_RDMA_WRITE) == IBV_WC_SUCCESS) write_to_self(Device{});
    }};
    const End end{child.channel};
    std::this_thread::sleep_for(std::chrono::microseconds{round * 137});
    child.kill();
    REQUIRE(end.run(IBV_WR_RDMA_WRITE) == IBV_WC_RETRY_EXC_ERR);
    REQUIRE(end.device.make_qp()->qp_num == end.peer.qp);
  }
}

TEST_CASE("a child cannot use its parent's device, but can open its own") {
  const Device inherited;
  Child child{[&](const Channel&) {
    require(ibv_alloc_pd(inherited.context.get()) == nullptr && errno == EACCES, "refusing the parent's device");
    close(inherited.context->cmd_fd);
    write_to_self(Device{});
  }};
  CHECK(child.wait() == 0);
  CHECK_NOTHROW(write_to_self(inherited));
}

TEST_CASE("a child does not keep its dead parent's QPs alive") {
  Child child{[](const Channel& parent) {
    const End end{parent};
    const Child grandchild{[&](const Channel&) {
      parent.send(true);
      parent.receive<bool>();  // Ends when the test closes its end.
    }};
    pause();
  }};
  const End end{child.channel};
  child.channel.receive<bool>();
  child.kill();
  CHECK(end.run(IBV_WR_RDMA_WRITE) == IBV_WC_RETRY_EXC_ERR);
  CHECK(end.device.make_qp()->qp_num == end.peer.qp);
}

TEST_CASE("descriptors above 1023 work") {
  Child child{[](const Channel&) {
    rlimit limit{};
    getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
    for (int fd = 0; fd < 1100;) require((fd = open("/dev/null", O_RDONLY)) >= 0, "open");
    const Device device;
    require(device.context->cmd_fd > 1023 && ibv_req_notify_cq(device.cq.get(), 0) == 0, "arming");
    write_to_self(device);
    require(device.cq_event(), "the event");
  }};
  CHECK(child.wait() == 0);
}

TEST_CASE("opening and closing the device leaks nothing, here or in the launcher") {
  const auto holdings = [] {
    const Device device;  // Once it is open, the launcher has finished with all earlier ones.
    return std::array<long, 4>{descriptors_of(getpid()), device_mappings_of(getpid()), descriptors_of(getppid()),
                               device_mappings_of(getppid())};
  };
  const auto before = holdings();
  // More pages in all than can be trapped at one time.
  for (int round = 0; round < 2000; ++round) write_to_self(Device{{.thread_domain = true}});
  CHECK((holdings() == before));
}

TEST_CASE("an idle NIC sleeps" * doctest::test_suite("trap")) {
  const Device device;
  const Pair pair{device};
  const long before = wake_ups_of(getppid());
  std::this_thread::sleep_for(4 * a_while);
  REQUIRE(before > 0);
  CHECK(wake_ups_of(getppid()) - before <= 3);  // One brings the byte counters in sysfs up to date.
}
