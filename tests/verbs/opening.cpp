// Opening a transport and connecting.
#include <sys/resource.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>
#include <fstream>
#include <utility>

#include "rig.hpp"
#include "spy.hpp"

namespace heddle::test {
namespace {

std::string refusal(const Node& node, heddle_cause cause) {
  REQUIRE(node.error);
  CHECK(node.error->cause == cause);
  return node.error->message;
}

/// Changes one of the guest's sysfs files while it lives.
class Rewritten {
 public:
  Rewritten(std::string path, const std::string& text) : path_(std::move(path)) {
    std::getline(std::ifstream(path_), before_);
    REQUIRE((std::ofstream(path_) << text).flush().good());
  }
  Rewritten(const Rewritten&) = delete;
  Rewritten& operator=(const Rewritten&) = delete;
  ~Rewritten() { std::ofstream(path_) << before_; }

 private:
  std::string path_;
  std::string before_;
};

/// Interrupts system calls ten times a second, as a profiler does, and gives up after half a minute.
class Interrupter {
 public:
  Interrupter() {
    left = 300;
    const auto count = [](int) {
      if (--left == 0) alarm(0);
    };
    REQUIRE((std::signal(SIGALRM, count) != SIG_ERR));
    const itimerval period{.it_interval = {.tv_usec = 100'000}, .it_value = {.tv_usec = 100'000}};
    REQUIRE(setitimer(ITIMER_REAL, &period, nullptr) == 0);
  }
  Interrupter(const Interrupter&) = delete;
  Interrupter& operator=(const Interrupter&) = delete;
  ~Interrupter() { alarm(0); }

  static inline std::atomic<int> left = 0;
};

TEST_CASE("auto takes the best path, says why it chose its port, and knows that the device is emulated") {
  const Node node("auto");
  REQUIRE_FALSE(node.error);
  CHECK(node.capabilities.path == paths().front());
  CHECK(node.capabilities.device_flags == (HEDDLE_DEVICE_RDMA | HEDDLE_DEVICE_EMULATED));
  CHECK(node.log_text == Mentions{std::string("chose ") + node.capabilities.device + " port 1: active"});
  CHECK(node.warnings == "");
}

TEST_CASE("a setting that the host cannot meet is refused by name") {
  const Node good("generic");
  CHECK(refusal(Node("auto", {{"verbs.device", "mlx5"}}), HEDDLE_CAUSE_SETTING) == Mentions{good.capabilities.device});
  CHECK(refusal(Node("auto", {{"verbs.port", "9"}}), HEDDLE_CAUSE_SETTING) == Mentions{"verbs.port is 9"});
  CHECK(refusal(Node("auto", {{"verbs.gid_index", "99"}}), HEDDLE_CAUSE_SETTING) == Mentions{"good entries are 0 ("});
  CHECK(refusal(Node("auto", {{"verbs.pkey", "5"}}), HEDDLE_CAUSE_SETTING) == Mentions{"the port's keys are 0xffff"});
  CHECK(refusal(Node("auto", {{"verbs.receive_queue", "40000"}}), HEDDLE_CAUSE_SETTING) == Mentions{"allows at most"});
}

TEST_CASE("a kernel on which a fork is unsafe gets one warning") {
  Spy spy;
  spy.fork_is_unsafe = true;
  CHECK(Node("auto").warnings == Mentions{"after fork() the device may use the wrong memory"});
  CHECK(Node("auto").warnings == "");
}

TEST_CASE("H6: a connection takes the smaller MTU and the peer's read depth, and others keep theirs") {
  Node wide("generic");
  Node narrow("generic", {{"verbs.mtu", "1024"}});
  Spy spy;
  std::vector<ibv_mtu> mtus;
  std::vector<int> depths;
  spy.on_modify = [&](const ibv_qp_attr& attributes) {
    if (attributes.qp_state == IBV_QPS_RTR) mtus.push_back(attributes.path_mtu);
    if (attributes.qp_state == IBV_QPS_RTS) depths.push_back(attributes.max_rd_atomic);
  };
  exchange(wide, narrow, connect(wide, narrow));
  exchange(wide, wide, connect(wide, wide));
  CHECK(mtus == std::vector{IBV_MTU_1024, IBV_MTU_1024, IBV_MTU_4096, IBV_MTU_4096});
  CHECK(depths.back() > 2);

  const End& end = wide.create();
  heddle_address modest = narrow.create().address;
  modest.bytes[3] = 2;  // the read depth
  heddle_error error{};
  REQUIRE(wide.table->connect(end.connection, &modest, &error) == HEDDLE_OK);
  CHECK(depths.back() == 2);
}

TEST_CASE("transports share a device and its registrations, but a forked child does not") {
  Data source = pattern(1000, 3);
  Node near(paths().front());
  Node far("generic");
  CHECK(near.capabilities.registration_domain == far.capabilities.registration_domain);
  const Link link = connect(near, far);

  const pid_t child = fork();
  if (child == 0) {
    const bool apart = Node("generic").capabilities.registration_domain != far.capabilities.registration_domain;
    far.table->close(far.transport);  // which must leave the parent's queues alone
    _exit(apart ? 0 : 1);
  }
  int status = -1;
  REQUIRE(waitpid(child, &status, 0) == child);
  CHECK(status == 0);

  const heddle_work work{.data = source.data(), .length = 1000, .registration = far.pin(source, 0), .context = &near};
  REQUIRE(near.table->send(link.near.connection, &work) == HEDDLE_OK);
  run_until({&near, &far}, [&] { return !link.far.messages.empty(); });
  CHECK(link.far.messages.front() == source);
}

TEST_SUITE("softnic") {
  TEST_CASE("a failed self-test is an error under mlx5, and under auto a warning and the generic path") {
    Spy spy;
    alignas(512) std::array<std::byte, 512> nowhere{};
    spy.on_ring = [&](mlx5dv_qp& pair) { pair.bf.reg = nowhere.data(); };
    const Interrupter interrupter;
    CHECK(refusal(Node("mlx5"), HEDDLE_CAUSE_OTHER) == Mentions{"failed its self-test on mlx5_0 port 1 at a send"});
    CHECK(Interrupter::left > 0);  // signals did not put the deadline off

    Node node("auto");
    REQUIRE_FALSE(node.error);
    CHECK(std::string(node.capabilities.path) == "generic");
    CHECK(node.warnings == Mentions{"generic path, because the mlx5 path failed its self-test"});
    exchange(node, node, connect(node, node));
  }

  TEST_CASE(
      "a limited member of a partition gets the mlx5 path only by name, and reaches a full member but not its like") {
    Node full("generic");
    Spy spy;
    spy.pkey = 0x7fff;
    CHECK(Node("auto").warnings == Mentions{"generic path, because a limited member"});
    Node limited("mlx5");
    exchange(limited, full, connect(limited, full));
    heddle_error error{};
    CHECK(limited.table->connect(limited.create().connection, &limited.create().address, &error) == HEDDLE_FAILED);
    CHECK(std::string(error.message) == Mentions{"both are limited members"});
  }

  TEST_CASE("a doorbell register goes on alternating when another transport inherits it") {
    const Node keeps_the_device_open("generic");
    for (std::size_t posts = 0; posts < 8; ++posts) {
      Node node("mlx5");
      const Link link = connect(node, node);
      for (std::size_t i = 0; i < posts; ++i) REQUIRE(link.near.inject(pattern(24, i)) == HEDDLE_OK);
      run_until({&node}, [&] { return link.far.messages.size() == posts; });
    }
  }
}

TEST_SUITE("softroce") {
  TEST_CASE("H5: with the control socket on loopback, the routable IPv4 GID is taken") {
    CHECK(Node("auto").log_text == Mentions{"(192.0.2.1, RoCE v2), a routable RoCE v2 entry"});
  }

  TEST_CASE("Soft-RoCE is known for what it is after rdma-ndd has renamed it") {
    const Rewritten description("/sys/class/infiniband/rxe0/node_desc", "node7 rxe0");
    Node node("auto");
    CHECK(node.capabilities.device_flags == (HEDDLE_DEVICE_RDMA | HEDDLE_DEVICE_EMULATED));
    const Link link = connect(node, node);
    link.near.disconnect();
    run_until({&node}, [&] { return link.near.released; });
    CHECK(node.warnings == "");  // a card would have been expected to raise the last-WQE event
  }

  TEST_CASE("a GID that gives no ARP answer is named as the cause") {
    // The guest's interface is a dummy, which drops all that it is given. Without IFF_NOARP it asks first.
    const Rewritten flags("/sys/class/net/net0/flags", "0x3");
    Node node("generic");
    const End& end = node.create();
    heddle_address absent = end.address;
    absent.bytes[31] = 77;  // the GID's last byte
    heddle_error error{};
    REQUIRE(node.table->connect(end.connection, &absent, &error) == HEDDLE_FAILED);
    CHECK(error.cause == HEDDLE_CAUSE_PEER_LOST);
    for (const char* part : {"to GID 192.0.2.77", "no route to that GID, or no ARP"}) {
      CHECK(std::string(error.message) == Mentions{part});
    }
  }

  TEST_CASE("the mlx5 path is refused on another device") {
    CHECK(refusal(Node("mlx5"), HEDDLE_CAUSE_SETTING) == Mentions{"rxe0: verbs.path is mlx5, which needs an mlx5"});
  }

  TEST_CASE("a locked-memory limit that is too low is named, with the need and the remedy") {
    paths();  // loads the plugin while it can be read
    rlimit before{};
    REQUIRE(getrlimit(RLIMIT_MEMLOCK, &before) == 0);
    const rlimit low{.rlim_cur = 1 << 20, .rlim_max = before.rlim_max};
    const Node keeps_the_device_open("generic", {{"verbs.receive_queue", "16"}});
    REQUIRE(setrlimit(RLIMIT_MEMLOCK, &low) == 0);
    REQUIRE(seteuid(65534) == 0);  // the limit does not bind root
    const Node node("generic", {{"verbs.receive_queue", "256"}, {"verbs.message_size", "8192"}});
    REQUIRE(seteuid(0) == 0);
    REQUIRE(setrlimit(RLIMIT_MEMLOCK, &before) == 0);
    for (const char* part : {"cannot register 2 MiB on rxe0", "limit is 1 MiB, 140 KiB in use", "ulimit -l"}) {
      CHECK(refusal(node, HEDDLE_CAUSE_LIMIT) == Mentions{part});
    }
  }
}

}  // namespace
}  // namespace heddle::test
