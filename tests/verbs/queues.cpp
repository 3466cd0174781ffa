// A worker's shared queues: their size, their memory and their doorbells.
#include <linux/capability.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <list>
#include <set>
#include <thread>

#include "common/lock_limit.hpp"
#include "host.hpp"

namespace heddle::test {
namespace {

/// Below this, the default queues are smaller than these tests expect.
bool is_short_of_locked_memory() { return lock_limit() < std::uint64_t{1} << 30; }

/// While it lives, a locked-memory limit binds this thread and those that it starts, even if they are root's.
class LockLimit {
 public:
  explicit LockLimit(std::size_t bytes) {
    REQUIRE(getrlimit(RLIMIT_MEMLOCK, &before_) == 0);
    const rlimit low{.rlim_cur = std::min<rlim_t>(bytes, before_.rlim_max), .rlim_max = before_.rlim_max};
    REQUIRE(setrlimit(RLIMIT_MEMLOCK, &low) == 0);
    REQUIRE(syscall(SYS_capget, &self_, held_.data()) == 0);
    auto fewer = held_;
    fewer[0].effective &= ~CAP_TO_MASK(CAP_IPC_LOCK);
    REQUIRE(syscall(SYS_capset, &self_, fewer.data()) == 0);
  }
  LockLimit(const LockLimit&) = delete;
  LockLimit& operator=(const LockLimit&) = delete;
  ~LockLimit() {
    syscall(SYS_capset, &self_, held_.data());
    setrlimit(RLIMIT_MEMLOCK, &before_);
  }

 private:
  rlimit before_{};
  __user_cap_header_struct self_{.version = _LINUX_CAPABILITY_VERSION_3};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> held_{};
};

bool is_kept_from_children(const void* memory) {
  const auto address = reinterpret_cast<std::uintptr_t>(memory);
  std::ifstream file("/proc/self/smaps");
  bool is_within = false;
  for (std::string line; std::getline(file, line);) {
    if (is_within && line.starts_with("VmFlags:")) return line == Mentions{" dc"};
    if (const std::size_t dash = line.find('-'); dash < line.find(' ')) {
      is_within = std::stoul(line, nullptr, 16) <= address && address < std::stoul(line.substr(dash + 1), nullptr, 16);
    }
  }
  return false;
}

/// Each link sends `count` messages and a flush, which must end although `far` does not poll. Then all must arrive.
void flood(Node& near, Node& far, const std::vector<Link>& links, std::size_t count) {
  const auto message = [&](const Link& link, std::size_t i) { return pattern(40, (&link - links.data()) * count + i); };
  far.poll();
  for (const Link& link : links) {
    link.near.completed.clear();
    link.far.messages.clear();
    for (std::size_t i = 0; i < count; ++i) {
      run_until({&near}, [&] { return link.near.inject(message(link, i)) == HEDDLE_OK; });
    }
    run_until({&near}, [&] { return near.table->flush(link.near.connection, &near) == HEDDLE_OK; });
  }
  for (const Link& link : links) run_until({&near}, [&] { return !link.near.completed.empty(); });
  for (const Link& link : links) {
    run_until({&far}, [&] { return link.far.messages.size() == count; });
    for (std::size_t i = 0; i < count; ++i) REQUIRE(link.far.messages[i] == message(link, i));
  }
}

std::vector<Link> connect_many(Node& near, Node& far, std::size_t count) {
  std::vector<Link> links;
  while (links.size() < count) links.push_back(connect(near, far));
  return links;
}

TEST_CASE("several peers that use all their credits at once hold up no flush, though their target does not poll" *
          doctest::skip(is_short_of_locked_memory())) {
  for (const std::string& path : paths()) {
    INFO(path);
    Node near(path);
    Node far(path);
    REQUIRE(far.capabilities.receive_slots == 128);
    std::vector<Link> links;
    for (const std::size_t peers : {1, 3, 6}) {
      while (links.size() < peers) links.push_back(connect(near, far));
      flood(near, far, links, 128);
    }
  }
}

TEST_CASE("a worker that cannot pin more receive slots carries on with those that it has" *
          doctest::skip(is_short_of_locked_memory())) {
  for (const std::string& path : paths()) {
    Node node(path);
    Spy spy;
    spy.on_register = [](unsigned) { return ENOMEM; };
    std::vector<Link> links = connect_many(node, node, 2);
    CHECK(node.log_text == Mentions{"4 peers share 256 receive slots: cannot register"});
    exchange(node, node, links.back());
  }
}

TEST_CASE("four workers open and work under a locked-memory limit of 8 MiB") {
  const std::string path = paths().front();
  const LockLimit limit(8 << 20);
  std::list<Host> hosts;
  for (int i = 0; i < 4; ++i) hosts.emplace_back("auto", path);
  for (Host& host : hosts) {
    Pair::connected(host, &host == &hosts.front() ? hosts.back() : hosts.front()).check_messages();
    CHECK(host.log == Mentions{"receive slots"});
    CHECK(host.log != Mentions{"up to 4096 receive slots"});
  }
}

TEST_CASE("workers open until the locked-memory limit is spent, and the error then names it" *
          doctest::test_suite("softroce")) {
  paths();
  const LockLimit limit(8 << 20);
  std::list<Node> nodes;
  while (!nodes.emplace_back("generic").error) REQUIRE(nodes.size() < 64);
  CHECK(nodes.size() > 16);
  CHECK(nodes.back().error->cause == HEDDLE_CAUSE_LIMIT);
  CHECK(std::string(nodes.back().error->message) == Mentions{"locked-memory limit is 8 MiB"});
}

TEST_SUITE("host-queues") {
  TEST_CASE("a worker with default settings serves 2,500 peers" * doctest::skip(is_short_of_locked_memory())) {
    constexpr std::size_t peers = 2500;
    Node hub("mlx5", {{"verbs.device", "plain"}});
    Node others("mlx5", {{"verbs.device", "plain"}});
    CHECK(hub.log_text == Mentions{"up to 14336 connections"});
    const std::vector<Link> links = connect_many(others, hub, peers);
    flood(others, hub, links, 1);
    for (const Link& link : links) link.far.disconnect();
    for (const Link& link : links) run_until({&hub}, [&] { return link.far.released; });
    CHECK(hub.warnings == "");
  }

  TEST_CASE("a forked child inherits nothing that a worker has pinned for itself, not even the driver's rings") {
    for (const char* path : {"mlx5", "generic"}) {
      INFO(std::string(path));
      Spy spy;
      std::set<const void*> seen;
      spy.on_pinned = [&](const void* memory) {
        if (seen.insert(memory).second) CHECK(is_kept_from_children(memory));
      };
      Node node(path, {{"verbs.device", "plain"}});
      connect(node, node);
      CHECK(seen.size() >= 10);  // the slots, the flush word, and a ring and a record for each of four queues
    }
  }

  TEST_CASE("receive slots that went with queue pairs that never let go are back once the worker has been idle") {
    std::list<Node> nodes;
    for (const char* path : {"mlx5", "generic"}) {
      nodes.emplace_back(path, Overrides{{"verbs.device", "clinging"}, {"verbs.receive_queue", "16"}});
    }
    Node& direct = nodes.front();
    Node& generic = nodes.back();
    const std::vector<Link> links = connect_many(direct, generic, 4);
    for (int round = 0; round < 100; ++round) exchange(direct, generic, links.front());
    for (const Link& link : links) {
      link.near.disconnect();
      link.far.disconnect();
    }
    for (const Link& link : links)
      run_until({&direct, &generic}, [&] { return link.near.released && link.far.released; });
    for (const Node& node : nodes) CHECK(node.warnings == Mentions{"did not raise the last-WQE event"});

    const Link link = connect(direct, generic);
    flood(direct, generic, {link}, 16);
    flood(generic, direct, {Link{link.far, link.near}}, 16);
  }

  TEST_CASE("without write-combining, workers on several threads take the mlx5 path and share one register") {
    std::set<void*> registers;
    std::list<Node> nodes;
    std::vector<Link> links;
    {
      Spy spy;
      spy.on_ring = [&](mlx5dv_qp& pair) { registers.insert(pair.bf.reg); };
      for (int i = 0; i < 3; ++i) {
        Node& node = nodes.emplace_back(i == 0 ? "generic" : "auto", Overrides{{"verbs.device", "uncombined"}});
        links.push_back(connect(node, node));
      }
    }
    CHECK(std::string(nodes.back().capabilities.path) == "mlx5");
    CHECK(nodes.back().warnings == "");
    CHECK(registers.size() == 1);
    std::vector<std::jthread> threads;
    for (Node& node : nodes) {
      threads.emplace_back([&node, link = links[threads.size()]] {
        for (std::size_t length = 16; length <= 220; ++length) exchange(node, node, link, length);
      });
    }
  }

  TEST_CASE("with BlueFlame but no thread domain, the registers are left to libmlx5") {
    Node node("auto", {{"verbs.device", "undivided"}});
    CHECK(node.warnings == Mentions{"generic path, because cannot allocate a thread domain on undivided"});
    exchange(node, node, connect(node, node));
  }
}

}  // namespace
}  // namespace heddle::test
