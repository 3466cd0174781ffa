// Registering memory: pinned or paged on demand, strictly ordered or relaxed.
#include <endian.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "rig.hpp"
#include "spy.hpp"

namespace heddle::test {
namespace {

constexpr std::uint32_t all_rights = HEDDLE_ACCESS_LOCAL_WRITE | HEDDLE_ACCESS_REMOTE_READ | HEDDLE_ACCESS_REMOTE_WRITE;
constexpr std::size_t piece = 4096;

bool pages(const Node& node) {
  REQUIRE_MESSAGE(!node.error, std::string(node.error->message));
  return (node.capabilities.flags & HEDDLE_CAP_ON_DEMAND) != 0;
}

/// Address space that cannot be pinned for writing until it is given rights.
class Reserved {
 public:
  Reserved() : start_(mmap(nullptr, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)) {
    REQUIRE(start_ != MAP_FAILED);
  }
  Reserved(const Reserved&) = delete;
  Reserved& operator=(const Reserved&) = delete;
  ~Reserved() { munmap(start_, size); }

  void allow(int rights) { REQUIRE(mprotect(start_, size, rights) == 0); }
  [[nodiscard]] std::span<std::uint8_t> bytes() const { return {static_cast<std::uint8_t*>(start_), size}; }

 private:
  static constexpr std::size_t size = 3 * piece;
  void* start_;
};

heddle_error refusal(const Node& node, std::span<std::uint8_t> memory, std::uint32_t access) {
  heddle_registration* registration = nullptr;
  heddle_error error{};
  REQUIRE(node.table->register_memory(node.transport, memory.data(), memory.size(), access, &registration, &error) ==
          HEDDLE_FAILED);
  return error;
}

/// What `step` says when registrations find no memory, under a locked-memory limit of one page.
template <class Step>
std::string when_exhausted(Step step) {
  Spy spy;
  spy.on_register = [](unsigned) { return ENOMEM; };
  rlimit before{};
  REQUIRE(getrlimit(RLIMIT_MEMLOCK, &before) == 0);
  const rlimit low{.rlim_cur = piece, .rlim_max = before.rlim_max};
  REQUIRE(setrlimit(RLIMIT_MEMLOCK, &low) == 0);
  const heddle_error error = step();
  REQUIRE(setrlimit(RLIMIT_MEMLOCK, &before) == 0);
  CHECK(error.cause == HEDDLE_CAUSE_LIMIT);
  return error.message;
}

std::string exhausted(const Node& node, std::uint32_t access) {
  Data memory(3 * piece);
  return when_exhausted([&] { return refusal(node, memory, access); });
}

/// Writes the first of three pieces to the second, reads that into the third, and sends the third.
void check_transfers(Node& node, std::span<std::uint8_t> memory, const heddle_registration* key) {
  const Data expected = pattern(piece, 5);
  std::ranges::copy(expected, memory.begin());
  const Link link = connect(node, node);
  const auto run = [&](auto post, std::size_t local) {
    const heddle_work work{&memory[local], piece, key, key->remote_address + piece, key->remote_key, &node};
    const std::size_t before = link.near.completed.size();
    REQUIRE(post(link.near.connection, &work) == HEDDLE_OK);
    run_until({&node}, [&] { return link.near.error || link.near.completed.size() > before; });
    REQUIRE_MESSAGE(!link.near.error, std::string(link.near.error->message));
  };
  run(node.table->write, 0);
  run(node.table->read, 2 * piece);
  CHECK(std::ranges::equal(memory.last(piece), expected));
  run(node.table->send, 2 * piece);
  run_until({&node}, [&] { return !link.far.messages.empty(); });
  CHECK(link.far.messages.front() == expected);
}

TEST_CASE("memory that cannot be pinned is refused in words") {
  Node node("auto");
  // A real hole, because Linux 6.1 pins even PROT_NONE pages if they are only to be read.
  const std::span hole = Reserved().bytes();
  CHECK(std::string(refusal(node, hole, 0).message) == Mentions{"must be mapped"});
  Reserved memory;
  memory.allow(PROT_READ);
  CHECK(std::string(refusal(node, memory.bytes(), HEDDLE_ACCESS_LOCAL_WRITE).message) == Mentions{"and writable"});
}

TEST_CASE("T5: only the receive slots and memory that asks for it get relaxed ordering, and data moves through them") {
  for (const std::string& path : paths()) {
    INFO(path);
    Data memory(3 * piece);
    Spy spy;
    std::vector<bool> relaxed;
    spy.on_register = [&](unsigned flags) {
      relaxed.push_back((flags & IBV_ACCESS_RELAXED_ORDERING) != 0);
      return 0;
    };
    Node node(path, {{"memory.relaxed_ordering", "true"}});
    CHECK(std::ranges::count(std::exchange(relaxed, {}), true) != 0);
    node.pin(memory, all_rights);
    const heddle_registration* key = node.pin(memory, all_rights | HEDDLE_ACCESS_RELAXED);
    CHECK(relaxed == std::vector{false, true});
    check_transfers(node, memory, key);
  }
}

TEST_CASE("auto leaves an emulated device strictly ordered, and says so") {
  Data memory(piece);
  Node node("generic");
  Spy spy;
  spy.on_register = [](unsigned flags) { return flags & IBV_ACCESS_RELAXED_ORDERING ? EINVAL : 0; };
  node.pin(memory, all_rights | HEDDLE_ACCESS_RELAXED);
  CHECK(node.log_text == Mentions{"asks for strict ordering, because it is emulated"});
}

TEST_CASE("firmware without strict order works, but for what peers write when relaxed ordering is forbidden") {
  for (const std::string& path : paths()) {
    INFO(path);
    Data memory(3 * piece);
    Spy spy;
    spy.on_register = [](unsigned flags) { return flags & IBV_ACCESS_RELAXED_ORDERING ? 0 : EOPNOTSUPP; };
    Node node(path);
    REQUIRE_MESSAGE(!node.error, std::string(node.error->message));
    check_transfers(node, memory, node.pin(memory, all_rights));

    Node strict(path, {{"memory.relaxed_ordering", "false"}});
    strict.pin(memory, HEDDLE_ACCESS_LOCAL_WRITE | HEDDLE_ACCESS_REMOTE_READ);
    const heddle_error error = refusal(strict, memory, HEDDLE_ACCESS_REMOTE_WRITE);
    CHECK(error.cause == HEDDLE_CAUSE_SETTING);
    CHECK(std::string(error.message) == Mentions{"only relaxed ordering, and memory.relaxed_ordering is false"});
  }
}

TEST_CASE("memory for peers alone gets an address whose high bits all vary, in no order") {
  Data memory(piece);
  Node node("generic");
  std::vector<std::uint64_t> addresses;
  std::uint64_t varying = 0;
  for (int i = 0; i < 64; ++i) {
    addresses.push_back(node.pin(memory, HEDDLE_ACCESS_REMOTE_READ | HEDDLE_ACCESS_REMOTE_ONLY)->remote_address);
    varying |= addresses.back() ^ addresses.front();
  }
  CHECK(varying == (std::uint64_t{1} << 62) - (2 << 20));
  CHECK_FALSE(std::ranges::is_sorted(addresses));
}

TEST_CASE("a peer can read the 8 zero bytes of a flush and no more, whatever our own flushes have read") {
  for (const std::string& path : paths()) {
    INFO(path);
    Data secret = pattern(8, 1);
    Data copy(9, 0xff);
    Node node(path);
    Node peer("generic");
    const heddle_registration* bait = peer.pin(secret, HEDDLE_ACCESS_REMOTE_READ);
    const Link link{node.create(), peer.create()};
    constexpr std::size_t offset = 32;  // in an address
    struct [[gnu::packed]] FlushWord {
      std::uint64_t address;
      std::uint32_t key;
    } ours{};
    std::memcpy(&ours, &link.near.address.bytes[offset], sizeof ours);
    const FlushWord theirs{htobe64(bait->remote_address), htobe32(bait->remote_key)};
    heddle_address baited = link.far.address;
    std::memcpy(&baited.bytes[offset], &theirs, sizeof theirs);
    heddle_error error{};
    REQUIRE(peer.table->connect(link.far.connection, &link.near.address, &error) == HEDDLE_OK);
    REQUIRE(node.table->connect(link.near.connection, &baited, &error) == HEDDLE_OK);
    run_until({&node, &peer}, [&] { return link.near.connected && link.far.connected; });
    REQUIRE(node.table->flush(link.near.connection, &node) == HEDDLE_OK);
    run_until({&node}, [&] { return !link.near.completed.empty(); });

    heddle_work work{copy.data(),       8,    peer.pin(copy, HEDDLE_ACCESS_LOCAL_WRITE), be64toh(ours.address),
                     be32toh(ours.key), &peer};
    for (; work.length <= 9; ++work.length)
      run_until({&peer}, [&] { return peer.table->read(link.far.connection, &work) == HEDDLE_OK; });
    run_until({&peer}, [&] { return link.far.error.has_value(); });
    CHECK(link.far.error->cause == HEDDLE_CAUSE_ACCESS);
    CHECK(copy == Data{0, 0, 0, 0, 0, 0, 0, 0, 0xff});
  }
}

TEST_SUITE("odp-enough") {
  TEST_CASE("a registration on demand is faulted in at its start, and mapped where it is resident beyond that") {
    constexpr std::size_t faulted = 64 << 20;
    constexpr std::size_t size = std::size_t{5} << 30;
    void* const space = mmap(nullptr, size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    REQUIRE(space != MAP_FAILED);
    const std::span memory(static_cast<std::uint8_t*>(space), size);
    Node node("generic");
    CHECK(node.log_text == Mentions{"pins memory, and pages on demand what cannot be pinned"});
    Spy spy;
    std::size_t advised = 0;
    spy.on_advice = [&](ibv_advise_mr_advice, const ibv_sge& range) {
      advised += range.length;
      return 0;
    };
    node.pin(memory, HEDDLE_ACCESS_ON_DEMAND | HEDDLE_ACCESS_REMOTE_READ | HEDDLE_ACCESS_REMOTE_ONLY);
    CHECK(advised == size);
    const auto is_resident = [&](std::size_t offset) {
      unsigned char state = 0;
      return mincore(&memory[offset], 1, &state) == 0 && (state & 1) != 0;
    };
    CHECK(is_resident(faulted / 2));
    CHECK_FALSE(is_resident(2 * faulted));
    munmap(space, size);
  }

  TEST_CASE("writable memory is prefetched for writing, pinned memory not at all, and a refusal does no harm") {
    Data memory(3 * piece);
    Node node("generic");
    Spy spy;
    std::vector<ibv_advise_mr_advice> advices;
    spy.on_advice = [&](ibv_advise_mr_advice advice, const ibv_sge&) {
      advices.push_back(advice);
      return EOPNOTSUPP;
    };
    node.pin(memory, all_rights);
    check_transfers(node, memory, node.pin(memory, all_rights | HEDDLE_ACCESS_ON_DEMAND));
    CHECK(advices == std::vector{IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE});
    CHECK(node.warnings == "");
  }

  TEST_CASE("another maker's card is refused a region on demand, which would keep its address") {
    Data memory(piece);
    Spy spy;
    spy.is_foreign = true;
    Node node("generic");
    constexpr std::uint32_t region = HEDDLE_ACCESS_REMOTE_WRITE | HEDDLE_ACCESS_REMOTE_ONLY;
    node.pin(memory, region);
    node.pin(memory, HEDDLE_ACCESS_ON_DEMAND);
    CHECK(std::string(refusal(node, memory, region | HEDDLE_ACCESS_ON_DEMAND).message) ==
          Mentions{"a revoked key could reach it later. It must be pinned"});
  }

  TEST_CASE("H4: with sends, writes and reads in the mask, memory is paged on demand and data moves") {
    for (const std::string& path : paths()) {
      for (const char* setting : {"auto", "on"}) {
        INFO(path, " ", std::string(setting));
        Reserved memory;
        Node node(path, {{"memory.odp", setting}});
        REQUIRE(pages(node));
        CHECK(node.listed_problem() == "");
        CHECK(std::string(refusal(node, memory.bytes(), all_rights).message) == Mentions{"must be mapped"});
        const heddle_registration* key = node.pin(memory.bytes(), all_rights | HEDDLE_ACCESS_ON_DEMAND);
        memory.allow(PROT_READ | PROT_WRITE);
        check_transfers(node, memory.bytes(), key);
      }
    }
  }

  TEST_CASE("H4: the plugin's own buffers stay pinned") {
    for (const std::string& path : paths()) {
      Spy spy;
      std::vector<unsigned> paged;
      spy.on_register = [&](unsigned flags) {
        paged.push_back(flags & IBV_ACCESS_ON_DEMAND);
        return 0;
      };
      CHECK(pages(Node(path)));
      CHECK_FALSE(paged.empty());
      CHECK(paged == std::vector<unsigned>(paged.size()));
    }
  }

  TEST_CASE("H4: off pins, and is named when the locked-memory limit is reached, unless paging would not help") {
    for (const std::string& path : paths()) {
      const Overrides off{{"memory.odp", "off"}};
      const Node node(path, off);
      CHECK_FALSE(pages(node));
      CHECK(node.log_text == Mentions{R"(pins memory, because memory.odp is "off")"});
      CHECK(exhausted(node, 0) == Mentions{R"(for a service), or set memory.odp = "auto")"});
      const std::string own_buffers = when_exhausted([&] { return Node(path, off).error.value(); });
      CHECK(own_buffers == Mentions{"locked-memory limit is"});
      CHECK(own_buffers != Mentions{"memory.odp"});
      CHECK(exhausted(Node(path), 0).ends_with("for a service)"));
    }
  }

  TEST_CASE("H4: a registration on demand is not blamed on the locked-memory limit") {
    const std::string message = exhausted(Node("auto"), HEDDLE_ACCESS_ON_DEMAND);
    CHECK(message == Mentions{"cannot register 12 KiB for on-demand paging on mlx5_0"});
    CHECK(message != Mentions{"locked-memory"});
  }
}

TEST_SUITE("odp-lacking") {
  std::string lack() {
    const char* missing = std::getenv("MISSING");
    REQUIRE(missing);
    return std::string("lacks on-demand paging for ") + missing;
  }

  TEST_CASE("H4: auto pins where the mask lacks an operation, and says why") {
    for (const std::string& path : paths()) {
      INFO(path);
      Data memory(3 * piece);
      Node node(path);
      CHECK_FALSE(pages(node));
      CHECK(node.log_text == Mentions{"mlx5_0 pins memory, because it " + lack() + "\n"});
      CHECK(node.warnings == "");
      CHECK(node.listed_problem() == "");
      check_transfers(node, memory, node.pin(memory, all_rights));
    }
  }

  TEST_CASE("H4: on fails at start, naming the device and the missing operations") {
    for (const std::string& path : paths()) {
      const Node node(path, {{"memory.odp", "on"}});
      REQUIRE(node.error);
      CHECK(node.error->cause == HEDDLE_CAUSE_SETTING);
      CHECK(std::string(node.error->message) == Mentions{R"(mlx5_0: memory.odp is "on", but it )" + lack() + " ("});
      CHECK(node.listed_problem() == Mentions{lack()});
    }
  }

  TEST_CASE("H4: paging is no remedy for the locked-memory limit on a device that lacks it") {
    CHECK(exhausted(Node("auto", {{"memory.odp", "off"}}), 0).ends_with("for a service)"));
  }
}

}  // namespace
}  // namespace heddle::test
