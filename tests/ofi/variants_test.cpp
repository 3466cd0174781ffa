// What efa, cxi, psm3 and verbs would do to a program, mostly under the shim.
#include <doctest/doctest.h>
#include <rdma/fi_domain.h>

#include <cstring>

#include "child.hpp"
#include "rig.hpp"

using namespace rig;

namespace {

bool passes_as(const std::string& variant, const char* version, const std::function<void()>& body) {
  return passes_in_child(
      {{"FABRIC_SHIM", variant}, {"FABRIC_SHIM_VERSION", version}, {"HEDDLE_PROVIDER", "ofi:" + variant}}, body);
}

bool is_automatic() { return (list_devices().at(0).flags & HEDDLE_DEVICE_BY_NAME) == 0; }

void drop(Link& link) {
  link.disconnect();
  until([&] { return link.released; });
}

// Uses a connection of its own, which a refusal breaks.
bool can_read(Node& reader, Node& owner, Memory::Key key) {
  Link& link = join(reader, owner).dialler;
  Memory copy{reader, "......", HEDDLE_ACCESS_LOCAL_WRITE};
  link.read(copy, key);
  until([&] { return link.is_idle(); });
  return link.completed == 1;
}

std::optional<Refusal> refusal_of(const std::function<void()>& action) try {
  action();
  return {};
} catch (const Refusal& refusal) {
  return refusal;
}

bool says(const Refusal& refusal, const char* words) { return std::strstr(refusal.what(), words) != nullptr; }

void check_verbs_after_fork(const Variables& variables) {
  const auto use = [] {
    Node a;
    Node b;
    exchange(join(a, b));
  };
  const auto expect_refusal = [&] {
    const auto refusal = refusal_of(use);
    EXPECT(refusal && says(*refusal, "forked"));
    for (const Device& device : list_devices()) EXPECT(device.variant != "verbs" || !device.usable);
  };
  const auto passes_after = [&](const std::function<void()>& parent, const std::function<void()>& child) {
    return passes_in_child(variables, [&] {
      parent();
      EXPECT(passes_in_child({}, child));
    });
  };
  CHECK(passes_after([] { plugin(); }, use));
  CHECK(passes_after([] { list_devices(); }, expect_refusal));
  CHECK(passes_after(use, expect_refusal));
  if (variables.contains("FABRIC_SHIM")) return;
  // Whether that opens the cards depends on libfabric's version.
  CHECK(passes_after([] { const Node node{{.variant = "tcp"}}; },
                     [&] {
                       const auto refusal = refusal_of(use);
                       EXPECT(!refusal || says(*refusal, "forked"));
                     }));
}

}  // namespace

TEST_SUITE_BEGIN("shim");

TEST_CASE("a read with a closed key does not abort an efa target that serves reads in software") {
  CHECK(passes_as("efa", "2.6", [] {
    const Fault fault{"emulate-rma"};
    Node a;
    Node b;
    const Pair other = join(a, b);
    const Memory::Key closed = Memory{b, "secret", HEDDLE_ACCESS_REMOTE_READ}.key();
    Memory copy{a, "......", HEDDLE_ACCESS_LOCAL_WRITE};
    join(a, b).dialler.read(copy, closed);
    until([] { return shim_count("events") == 1 && shim_count("unread events") == 0; });
    exchange(other);
  }));
}

TEST_CASE("a packet that efa drops for lack of memory fails the connection, as a limit") {
  CHECK(passes_as("efa", "2.6", [] {
    Node a;
    Node b;
    const Pair pair = join(a, b);
    const Fault fault{"receiver-lacks-memory"};
    pair.dialler.send("dropped");
    until([&] { return pair.listener.failure.has_value(); });
    EXPECT(pair.listener.failure->cause == HEDDLE_CAUSE_LIMIT);
  }));
}

TEST_CASE("efa and cxi report a refused key as a refusal") {
  for (const char* variant : {"efa", "cxi"}) {
    CHECK(passes_as(variant, "2.6", [] {
      Node a;
      Node b;
      Link& link = join(a, b).dialler;
      Memory source{a, "secret", 0};
      const Memory target{b, "......", HEDDLE_ACCESS_REMOTE_READ};
      link.write(source, target.key());
      until([&] { return link.failure && link.is_idle(); });
      EXPECT(link.failure->cause == HEDDLE_CAUSE_ACCESS);
    }));
  }
}

TEST_CASE("an efa peer can be dialled again while only one side has dropped the last connection") {
  for (const bool dialler_drops : {true, false}) {
    CHECK(passes_as("efa", "2.6", [&] {
      Node a;
      Node b;
      const Pair first = join(a, b);
      exchange(first);
      drop(dialler_drops ? first.dialler : first.listener);
      exchange(join(a, b));
    }));
  }
}

TEST_CASE("efa keeps 4096 past peers, and refuses an older one until it has been idle") {
  CHECK(passes_as("efa", "2.6", [] {
    Node server;
    Node client;
    const Pair first = join(client, server);
    Link& lasting = server.create(false);
    drop(first.listener);
    // Only the port differs, and a listener sends nothing until it is greeted.
    heddle_address address = first.dialler.address;
    for (uint16_t step = 1; step <= 4096; ++step) {
      address.bytes[34] = first.dialler.address.bytes[34] ^ (step >> 8);
      address.bytes[35] = first.dialler.address.bytes[35] ^ (step & 0xff);
      Link& link = server.create(false);
      link.connect(address);
      drop(link);
    }
    EXPECT(shim_count("addresses") == 4096 + 1);  // and the client's

    Link& refused = server.create(false);
    const auto refusal = refusal_of([&] { refused.connect(client.create(true).address); });
    EXPECT(refusal && refusal->cause == HEDDLE_CAUSE_LIMIT && says(*refusal, "last 4096 workers"));
    drop(refused);
    drop(lasting);
    server.poll();
    exchange(join(client, server));
  }));
}

TEST_CASE("a stopped peer does not hang the closing of efa's endpoint") {
  for (const bool disconnects : {true, false}) {
    CHECK(passes_as("efa", "2.4", [&] {
      Node node;
      Node sleeper;
      Link& link = join(node, sleeper).dialler;
      sleeper.stopped = true;
      const Fault fault{"stall-sends"};
      link.send("never taken");
      if (disconnects) drop(link);
      EXPECT(link.completed == 0);
    }));
  }
}

TEST_CASE("a buffer that efa receives or reads into cannot be read by a peer") {
  CHECK(passes_as("efa", "2.5", [] {
    Node a;
    Node b;
    EXPECT(a.has(HEDDLE_CAP_ONE_SIDED));
    EXPECT(can_read(a, b, Memory{b, "public", HEDDLE_ACCESS_REMOTE_READ}.key()));
    EXPECT(!can_read(a, b, Memory{b, "secret", HEDDLE_ACCESS_LOCAL_WRITE}.key()));
  }));
}

TEST_CASE("an efa that makes every registration writable gives out no keys") {
  CHECK(passes_as("efa", "2.4", [] {
    Node a;
    Node b;
    EXPECT(!a.has(HEDDLE_CAP_ONE_SIDED));
    exchange(join(a, b));
  }));
}

TEST_CASE("efa does not go through libfabric's shared memory, or else is used only by name") {
  CHECK(passes_as("efa", "1.21", [] {
    EXPECT(is_automatic());
    Node a;
    Node b;
    exchange(join(a, b));
    EXPECT(shim_count("posts through shm") == 0);
  }));
  CHECK(passes_as("efa", "1.17", [] {
    EXPECT(!is_automatic());
    Node a;
    Node b;
    exchange(join(a, b));
  }));
}

TEST_CASE("another library can still open an efa domain that needs libfabric's cache") {
  CHECK(passes_as("efa", "2.6", [] {
    const Node node;
    fi_info* info = nullptr;
    fid_fabric* fabric = nullptr;
    fid_domain* domain = nullptr;
    EXPECT(fi_getinfo(FI_VERSION(1, 17), nullptr, nullptr, 0, nullptr, &info) == 0);
    info->domain_attr->mr_mode &= ~FI_MR_LOCAL;
    EXPECT(fi_fabric(info->fabric_attr, &fabric, nullptr) == 0);
    EXPECT(fi_domain(fabric, info, &domain, nullptr) == 0);
  }));
}

TEST_CASE("a closed key reaches neither its own memory nor a later region") {
  const auto check = [](bool is_started) {
    if (is_started) start_libfabric_first();
    Node a;
    Node b;
    // The cache of verbs cannot be turned off once libfabric has started.
    EXPECT(b.has(HEDDLE_CAP_ONE_SIDED) == !(is_started && poses_as("verbs")));
    if (!b.has(HEDDLE_CAP_ONE_SIDED)) return exchange(join(a, b));
    const Memory::Key closed = Memory{b, "secret", HEDDLE_ACCESS_REMOTE_READ}.key();
    const Memory later{b, "public", HEDDLE_ACCESS_REMOTE_READ};
    EXPECT(can_read(a, b, later.key()));
    EXPECT(!can_read(a, b, closed));
  };
  for (const char* variant : {"cxi", "verbs"}) {
    CAPTURE(std::string{variant});
    CHECK(passes_as(variant, "2.6", [&] { check(false); }));
    CHECK(passes_as(variant, "2.6", [&] { check(true); }));
  }
}

TEST_CASE("cxi pins no buffer for each transfer, nor from 2.2 on for each message") {
  for (const char* version : {"2.1", "2.2"}) {
    CHECK(passes_as("cxi", version, [&] {
      Node a;
      Node b;
      EXPECT(can_read(a, b, Memory{b, "public", HEDDLE_ACCESS_REMOTE_READ}.key()));
      EXPECT(shim_count("pinned transfers") == 0);
      EXPECT((shim_count("pinned messages") == 0) == (version == std::string_view{"2.2"}));
    }));
  }
}

TEST_CASE("psm3 is used only by name, even on an RDMA card") {
  CHECK(passes_as("psm3", "", [] {
    const Fault fault{"psm3-on-a-card"};
    EXPECT(list_devices().at(0).flags == (HEDDLE_DEVICE_RDMA | HEDDLE_DEVICE_BY_NAME));
  }));
}

TEST_CASE("a psm3 peer with another UUID is refused, and the process lives") {
  CHECK(passes_as("psm3", "", [] {
    Node by_default;
    ::setenv("FI_PSM3_UUID", "00000000-0000-0000-0000-000000000001", 1);
    Node first;
    ::setenv("FI_PSM3_UUID", "00000000-0000-0000-0000-000000000002", 1);
    Node second;
    for (Node* peer : {&by_default, &first}) {
      const auto refusal = refusal_of([&] { second.create(false).connect(peer->create(true).address); });
      EXPECT(refusal && refusal->cause == HEDDLE_CAUSE_SETTING && says(*refusal, "FI_PSM3_UUID"));
    }
    Node same;
    exchange(join(same, second));
  }));
}

TEST_CASE("keys fit a provider whose keys are short") {
  CHECK(passes_as("opx", "", [] {
    Node a;
    Node b;
    EXPECT(can_read(a, b, Memory{b, "public", HEDDLE_ACCESS_REMOTE_READ}.key()));
  }));
}

TEST_CASE("verbs is refused in a forked child whose parent has opened the cards, and only there") {
  check_verbs_after_fork({{"FABRIC_SHIM", "verbs"}, {"HEDDLE_PROVIDER", "ofi:verbs"}});
}

TEST_SUITE_END();

TEST_CASE("the real verbs is refused in a forked child whose parent has opened the cards, and only there" *
          doctest::test_suite("softroce")) {
  check_verbs_after_fork({});
}
