// Registering memory: pinned or paged on demand, strictly ordered or relaxed.
#include <sys/mman.h>
#include <sys/resource.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>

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

TEST_CASE("T5: only memory that asks for relaxed ordering gets it, and data moves through it") {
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
    node.pin(memory, all_rights);
    check_transfers(node, memory, node.pin(memory, all_rights | HEDDLE_ACCESS_RELAXED));
    CHECK(std::ranges::count(relaxed, true) == 1);
    CHECK(relaxed.back());
  }
}

TEST_SUITE("odp-enough") {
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
