// Choosing a variant, a device and an address, and being a good guest.
#include <doctest/doctest.h>
#include <netdb.h>
#include <netinet/in.h>
#include <sched.h>

#include <csignal>
#include <cstring>
#include <set>

#include "rig.hpp"

using namespace rig;

namespace {

std::vector<void (*)(int)> signal_handlers() {
  std::vector<void (*)(int)> handlers;
  for (int signal = 1; signal < 32; ++signal) {
    struct sigaction action{};
    ::sigaction(signal, nullptr, &action);
    handlers.push_back(action.sa_handler);
  }
  return handlers;
}

int cpu_count() {
  cpu_set_t cpus{};
  ::sched_getaffinity(0, sizeof cpus, &cpus);
  return CPU_COUNT(&cpus);
}

// Taken before any test has loaded the plugin.
const int cpus_at_start = cpu_count();
const bool had_cache_setting = std::getenv("FI_MR_CACHE_MAX_COUNT") != nullptr;

// The endpoint's name follows a header of 32 bytes.
std::string host_in(const heddle_address& address) {
  sockaddr_in6 name{};
  std::memcpy(&name, address.bytes + 32, address.length - 32);
  char text[NI_MAXHOST] = "";
  ::getnameinfo(reinterpret_cast<sockaddr*>(&name), address.length - 32, text, sizeof text, nullptr, 0, NI_NUMERICHOST);
  return text;
}

}  // namespace

TEST_CASE("signal handlers, CPU affinity, the environment and the thread count are as they were") {
  const auto previous = std::signal(SIGTERM, [](int) {});
  const auto handlers = signal_handlers();
  const size_t threads = numbers_in("/proc/self/task").size();
  {
    list_devices();
    Node a;
    Node b;
    exchange(join(a, b));
    CHECK((signal_handlers() == handlers));
    CHECK(numbers_in("/proc/self/task").size() == threads);
  }
  CHECK((signal_handlers() == handlers));
  CHECK(cpu_count() == cpus_at_start);
  CHECK((std::getenv("FI_MR_CACHE_MAX_COUNT") != nullptr) == had_cache_setting);
  std::signal(SIGTERM, previous);
}

TEST_CASE("a signal handler that the program installs while libfabric is being set up stays") {
  static constexpr auto handler = +[](int) {};
  static const Host plain;
  Host host;
  // Settings are read during the set-up, as another thread might act.
  host.setting = [](const heddle_host*, const char* key) {
    std::signal(SIGUSR1, handler);
    return plain.setting(&plain, key);
  };
  list_devices(host);
  CHECK((std::signal(SIGUSR1, SIG_DFL) == handler));
}

TEST_CASE("devices are listed once each, the automatic ones first, and the best can be opened") {
  const std::vector<Device> devices = list_devices();
  std::set<std::string> seen;
  bool automatic_so_far = true;
  for (const Device& device : devices) {
    CAPTURE(device.variant);
    CHECK(seen.insert(device.variant + " " + device.name).second);
    CHECK(device.variant.find(';') == std::string::npos);
    const bool automatic = device.usable && (device.flags & HEDDLE_DEVICE_BY_NAME) == 0;
    const bool by_name = device.variant == "opx" || device.variant == "psm2" || device.variant == "psm3";
    const bool is_card = (device.flags & HEDDLE_DEVICE_RDMA) != 0;
    CHECK(automatic == (device.usable && !by_name && (device.variant == "tcp" || is_card)));
    CHECK((automatic_so_far || !automatic));
    automatic_so_far = automatic && automatic_so_far;
    CHECK(((device.flags & HEDDLE_DEVICE_EMULATED) != 0) == device.name.starts_with("rxe"));
    if (device.variant == "shm") CHECK_FALSE(device.usable);
  }
  CHECK_NOTHROW(Node{{.variant = devices.at(0).variant}});
}

TEST_CASE("only the device that ofi.device names is listed as usable") {
  const std::string best = list_devices().at(0).name;
  Host host;
  host.values["ofi.device"] = best;
  CHECK(list_devices(host).at(0).usable);
  for (const Device& device : list_devices(host)) CHECK((device.name == best || !device.usable));
  host.values["ofi.device"] = "nic9";
  for (const Device& device : list_devices(host)) CHECK_FALSE(device.usable);
}

TEST_CASE("a card serves a control socket on loopback, and one on its own address" * doctest::test_suite("softroce")) {
  Node a;
  CHECK(a.capabilities.device_flags == (HEDDLE_DEVICE_RDMA | HEDDLE_DEVICE_EMULATED));
  CHECK(a.has(HEDDLE_CAP_REVOKE));
  Node b{{.local = host_in(a.create(true).address)}};
  exchange(join(a, b));
}

TEST_CASE("what libfabric lacks is refused, with what it has") {
  const Device best = list_devices().at(0);
  CHECK_THROWS_WITH_AS(Node{{.variant = "pigeon"}}, doctest::Contains(("It has: " + best.variant).c_str()), Refusal);
  CHECK_THROWS_WITH_AS((Node{{.variant = best.variant, .settings = {{"ofi.device", "nic9"}}}}),
                       doctest::Contains(best.name.c_str()), Refusal);
  CHECK_THROWS_WITH_AS((Node{{.settings = {{"ofi.receive_slots", "3"}}}}), doctest::Contains("ofi.receive_slots"),
                       Refusal);
}

TEST_CASE("a connection leaves no descriptor behind") {
  const auto use = [] {
    Node a;
    Node b;
    exchange(join(a, b));
  };
  use();  // libfabric keeps a few for the life of the process
  const std::set<int> before = numbers_in("/proc/self/fd");
  use();
  CHECK((numbers_in("/proc/self/fd") == before));
}

TEST_SUITE("tcp") {
  TEST_CASE("the transport stays on the control socket's address") {
    const std::pair<const char*, const char*> cases[] = {
        {"127.0.0.1", "127.0.0.1"}, {"127.0.0.2", "127.0.0.2"}, {"::ffff:127.0.0.1", "127.0.0.1"}, {"::1", "::1"}};
    for (const auto& [local, expected] : cases) {
      Node a{{.local = local}};
      Node b{{.local = local}};
      CHECK(a.has(HEDDLE_CAP_ADDRESS_BOUND));
      CHECK(a.capabilities.device == std::string{"lo"});
      const Pair pair = join(a, b);
      CHECK(host_in(pair.dialler.address) == expected);
      CHECK(host_in(pair.listener.address) == expected);
      exchange(pair);
    }
  }

  TEST_CASE("a peer of another family is refused") {
    Node a;
    Node b{{.local = "::1"}};
    CHECK_THROWS_WITH_AS(a.create(true).connect(b.create(false).address),
                         doctest::Contains("::1 cannot be reached from ours, 127.0.0.1"), Refusal);
  }

  TEST_CASE("peers with different kinds of endpoint are told which setting to change") {
    Node a{{.settings = {{"ofi.endpoint", "auto"}}}};
    Node b{{.settings = {{"ofi.endpoint", "rdm"}}}};
    Link& dialler = a.create(true);
    Link& listener = b.create(false);
    CHECK_THROWS_WITH_AS(listener.connect(dialler.address),
                         doctest::Contains("the peer uses msg endpoints and we use rdm endpoints. Set ofi.endpoint"),
                         Refusal);
    CHECK_THROWS_WITH_AS(dialler.connect(listener.address), doctest::Contains("the peer uses rdm"), Refusal);
  }

  TEST_CASE("only what tcp can do is claimed") {
    const Node node;
    const uint64_t connected = HEDDLE_CAP_SEND_AFTER_WRITE | HEDDLE_CAP_ABORT | HEDDLE_CAP_TAIL | HEDDLE_CAP_MAY_STALL;
    CHECK(node.capabilities.flags == (HEDDLE_CAP_ONE_SIDED | HEDDLE_CAP_ADDRESS_BOUND | HEDDLE_CAP_CHEAP_REGISTRATION |
                                      (node.capabilities.path == std::string{"msg"} ? connected : 0)));
    CHECK(plugin().wait_descriptor(node.transport) >= 0);
  }

  TEST_CASE("a connected endpoint's socket closes on exec from the moment that it is dialled") {
    const std::set<int> before = inheritable_descriptors();
    Node a{{.settings = {{"ofi.endpoint", "msg"}}}};
    Node b{{.settings = {{"ofi.endpoint", "msg"}}}};
    a.create(true).connect(b.create(false).address);
    CHECK((inheritable_descriptors() == before));
  }

  TEST_CASE("descriptors close on exec") {
    const std::set<int> before = inheritable_descriptors();
    Node a;
    Node b;
    // Enough for a second completion queue, where there can be one.
    for (int i = 0; i < 40; ++i) exchange(join(a, b));
    CHECK((inheritable_descriptors() == before));
  }
}
