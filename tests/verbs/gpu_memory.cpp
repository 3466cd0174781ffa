// A GPU's memory on the cards of gpus.toml. Any touch of it by the CPU crashes.
#include <dlfcn.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "common/descriptor.hpp"
#include "host.hpp"
#include "support/soft_gpu.hpp"

namespace heddle::test {
namespace {

constexpr const char* dmabuf_card = "inner_switch";
constexpr const char* peer_memory_card = "same_node";
constexpr std::uint32_t remote_rights = HEDDLE_ACCESS_REMOTE_READ | HEDDLE_ACCESS_REMOTE_WRITE;

template <class... Arguments>
int call_cuda(const char* name, Arguments... arguments) {
  static void* const driver = dlopen("libcuda.so.1", RTLD_NOW);
  return reinterpret_cast<int (*)(Arguments...)>(dlsym(driver, name))(arguments...);
}

/// Whole pages of an allocation, and a range in them that starts neither at a page nor in the dmabuf's first.
struct GpuBytes {
  static constexpr std::size_t size = 1 << 18;
  static constexpr std::size_t skipped = (1 << 16) + 40;
  static constexpr std::size_t length = 100'000;

  GpuBytes() {
    REQUIRE(call_cuda("cuInit", 0U) == 0);
    REQUIRE(call_cuda("cuDevicePrimaryCtxRetain", &context, 0) == 0);
    REQUIRE(call_cuda("cuCtxPushCurrent_v2", context) == 0);
    REQUIRE(call_cuda("cuMemAlloc_v2", &allocated, 2 * size) == 0);
    start = allocated + (size - reinterpret_cast<std::uintptr_t>(allocated) % size) % size;
    int exported = -1;
    REQUIRE(call_cuda("cuMemGetHandleForAddressRange", &exported, start, size, 1, 0ULL) == 0);
    dmabuf = Descriptor(exported);
    soft_gpu::poke({start, size}, std::as_bytes(std::span(expected)));
  }
  GpuBytes(const GpuBytes&) = delete;
  ~GpuBytes() {
    call_cuda("cuMemFree_v2", allocated);
    call_cuda("cuCtxPopCurrent_v2", &context);
  }

  [[nodiscard]] std::byte* at(std::size_t offset) const { return start + skipped + offset; }
  [[nodiscard]] std::span<std::uint8_t> expected_at(std::size_t offset, std::size_t count) {
    return std::span(expected).subspan(skipped + offset, count);
  }
  [[nodiscard]] heddle_device_range range() const {
    return {sizeof(heddle_device_range), at(0), length, dmabuf.get(), skipped};
  }

  [[nodiscard]] bool is_as_expected() const {
    REQUIRE(call_cuda("cuFlushGPUDirectRDMAWrites", 0, 100) == 0);
    Data seen(size);
    soft_gpu::peek(std::as_writable_bytes(std::span(seen)), {start, size});
    return seen == expected;
  }

  void* context = nullptr;
  std::byte* allocated = nullptr;
  std::byte* start = nullptr;
  Descriptor dmabuf;
  Data expected = pattern(size, 1);
};

/// The owner of a GPU's memory, connected to a peer that has host memory.
struct GpuOwner {
  GpuOwner(const std::string& path, const std::string& card, std::uint32_t access, bool has_dmabuf = true)
      : owner(path, {{"verbs.device", card}}), peer("generic", {{"verbs.device", card}}), link(connect(peer, owner)) {
    heddle_device_range range = gpu.range();
    if (!has_dmabuf) range.dmabuf = -1;
    heddle_error refusal{};
    registration = owner.pin(range, access, refusal);
    REQUIRE_MESSAGE(registration, std::string(refusal.message));
  }

  /// Whether it succeeds.
  template <class Post>
  bool finish(Node& node, End& end, Post post) {
    end.completed.clear();
    run_until({&node}, [&] { return post() == HEDDLE_OK; });
    run_until({&node}, [&] { return end.error || !end.completed.empty(); });
    return !end.error;
  }
  bool owner_does(decltype(heddle_provider::read) call, std::size_t offset, std::size_t length) {
    const heddle_work work{gpu.at(offset), length, registration, host_key->remote_address, host_key->remote_key, this};
    return finish(owner, link.far, [&] { return call(link.far.connection, &work); });
  }
  bool peer_does(decltype(heddle_provider::read) call, std::uint64_t address, std::uint64_t key, std::size_t length) {
    const heddle_work work{host.data(), length, host_key, address, key, this};
    return finish(peer, link.near, [&] { return call(link.near.connection, &work); });
  }
  [[nodiscard]] bool host_has(std::size_t offset, std::size_t length) {
    return std::ranges::equal(std::span(host).first(length), gpu.expected_at(offset, length));
  }
  void prepare_write(std::size_t offset, std::size_t length) {
    std::ranges::copy(pattern(length, length + 2), host.begin());
    std::copy_n(host.begin(), length, gpu.expected_at(offset, length).begin());
  }

  GpuBytes gpu;
  Data host = Data(GpuBytes::length);
  Node owner;
  Node peer;
  Link link;
  const heddle_registration* host_key = peer.pin(host, HEDDLE_ACCESS_LOCAL_WRITE | remote_rights);
  const heddle_registration* registration = nullptr;
};

template <class Check>
void on_each_path_and_card(Check check) {
  for (const std::string& path : paths()) {
    for (const std::string card : {dmabuf_card, peer_memory_card}) {
      INFO(path, " on ", card);
      check(path, card);
    }
  }
}

heddle_error refusal_of(const std::string& card, const heddle_device_range& range) {
  Node node("generic", {{"verbs.device", card}});
  heddle_error refusal{};
  CHECK_FALSE(node.pin(range, HEDDLE_ACCESS_LOCAL_WRITE, refusal));
  return refusal;
}

TEST_SUITE("host-gpus") {
  TEST_CASE("a card writes from and reads into any part of a GPU's memory, however short") {
    on_each_path_and_card([](const std::string& path, const std::string& card) {
      GpuOwner pair(path, card, HEDDLE_ACCESS_LOCAL_WRITE | HEDDLE_ACCESS_ON_DEMAND);
      for (const std::size_t length : {1, 32, 64, 70'000}) {
        const std::size_t offset = GpuBytes::length - length;
        REQUIRE(pair.owner_does(pair.owner.table->write, offset, length));
        CHECK(pair.host_has(offset, length));
        pair.prepare_write(offset, length);
        REQUIRE(pair.owner_does(pair.owner.table->read, offset, length));
        CHECK(pair.gpu.is_as_expected());
      }
    });
  }

  TEST_CASE("a peer reaches exactly a region of a GPU's memory, under an address that is new each time") {
    on_each_path_and_card([](const std::string& path, const std::string& card) {
      constexpr std::uint32_t access = remote_rights | HEDDLE_ACCESS_REMOTE_ATOMIC | HEDDLE_ACCESS_REMOTE_ONLY;
      GpuOwner pair(path, card, access);
      const auto [address, key, unused] = *pair.registration;
      heddle_error refusal{};
      const heddle_registration* second = pair.owner.pin(pair.gpu.range(), access, refusal);
      REQUIRE(second);
      CHECK(second->remote_address != address);

      REQUIRE(pair.peer_does(pair.peer.table->read, address + 5001, key, 999));
      CHECK(pair.host_has(5001, 999));
      pair.prepare_write(3, 9000);
      REQUIRE(pair.peer_does(pair.peer.table->write, address + 3, key, 9000));
      CHECK(pair.gpu.is_as_expected());

      const heddle_work work{pair.host.data(), 8, pair.host_key, address + 20'000, key, &pair};
      REQUIRE(pair.finish(pair.peer, pair.link.near, [&] {
        return pair.peer.table->atomic(pair.link.near.connection, &work, HEDDLE_ATOMIC_FETCH_ADD, 7, 0);
      }));
      CHECK(pair.host_has(20'000, 8));
      std::uint64_t word = 0;
      std::memcpy(&word, pair.host.data(), sizeof word);
      word += 7;
      std::memcpy(pair.gpu.expected_at(20'000, 8).data(), &word, sizeof word);

      CHECK_FALSE(pair.peer_does(pair.peer.table->write, address + GpuBytes::length - 1, key, 2));
      CHECK(pair.gpu.is_as_expected());
    });
  }

  TEST_CASE("a window opens on peer memory, and a dmabuf says that it has none") {
    on_each_path_and_card([](const std::string& path, const std::string& card) {
      GpuOwner pair(path, card, HEDDLE_ACCESS_LOCAL_WRITE | HEDDLE_ACCESS_WINDOWS);
      const heddle_work lent{.data = pair.gpu.at(7001), .length = 1000, .registration = pair.registration};
      heddle_window* window = nullptr;
      REQUIRE(pair.owner.table->open_window(pair.link.far.connection, &lent, remote_rights, &window) == HEDDLE_OK);
      REQUIRE((window != nullptr) == (card == peer_memory_card));
      if (!window) return;
      exchange(pair.peer, pair.owner, pair.link);
      REQUIRE(pair.peer_does(pair.peer.table->read, window->remote_address, window->remote_key, 1000));
      CHECK(pair.host_has(7001, 1000));
    });
  }

  TEST_CASE("peer memory needs no dmabuf, and is never registered as read-only, which would pin its placeholder") {
    Spy spy;
    GpuOwner pair("auto", peer_memory_card, 0, false);
    REQUIRE(pair.owner_does(pair.owner.table->write, 9, 100));
    CHECK(pair.host_has(9, 100));
    std::vector<unsigned> asked;
    spy.on_register = [&](unsigned flags) { return asked.push_back(flags), 0; };
    heddle_error refusal{};
    REQUIRE(pair.owner.pin(pair.gpu.range(), HEDDLE_ACCESS_REMOTE_READ, refusal));
    CHECK(asked == std::vector<unsigned>{IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ});
  }

  TEST_CASE("a card that cannot reach the GPU says why, and what to try") {
    const GpuBytes gpu;
    const std::string neither = refusal_of("outer_switch", gpu.range()).message;
    for (const char* part : {"device memory on outer_switch as a dmabuf", "Linux 5.12", "Nor as peer memory"})
      CHECK(neither == Mentions{part});
    const std::string closed_path = refusal_of("refused", gpu.range()).message;
    CHECK(closed_path == Mentions{"PCI path"});
    CHECK_FALSE(closed_path == Mentions{"peer memory"});

    heddle_device_range wrong = gpu.range();
    wrong.length = GpuBytes::size;
    const std::string too_long = refusal_of(dmabuf_card, wrong).message;
    CHECK(too_long == Mentions{"holds the whole range"});
    CHECK(too_long == Mentions{"Nor as peer memory"});

    Node node("generic", {{"verbs.device", peer_memory_card}});
    Spy spy;
    spy.on_register = [](unsigned) { return ENOMEM; };
    heddle_error full{};
    CHECK_FALSE(node.pin(gpu.range(), 0, full));
    CHECK(full.cause == HEDDLE_CAUSE_LIMIT);
    CHECK(std::string(full.message) == Mentions{"BAR1"});
  }

  TEST_CASE("with a GPU, routes go by its PCI switches and then its NUMA node, before their rate") {
    using Names = std::vector<std::string>;
    const Node node("generic");
    const Names without = node.routes(0, 0);
    CHECK(without == Names{"far/1", "refused/1", "same_node/1", "outer_switch/1", "inner_switch/1"});
    CHECK(node.routes(0, 0, "0000:07:00.0") ==
          Names{"inner_switch/1", "outer_switch/1", "same_node/1", "far/1", "refused/1"});
    CHECK(node.routes(0, 0, "0000:90:00.0") ==
          Names{"same_node/1", "outer_switch/1", "inner_switch/1", "far/1", "refused/1"});
    for (const char* unknown : {"", "0000:ee:00.0", "../devices/0000:07:00.0"})
      CHECK(node.routes(0, 0, unknown) == without);
  }

  TEST_CASE("once a context has device memory, new connections take the GPU's card, and old ones keep theirs") {
    const Overrides one_rail{{"rails.count", "1"}};
    Host client("", "auto", one_rail);
    Host server("", "auto", one_rail);
    Pair before = Pair::connected(client, server);
    CHECK(before.from.info().device == "far");

    const Memory source = client.context.allocate(registered_size, {.kind = MemoryKind::device, .gpu = 0});
    Pair after = Pair::connected(client, server);
    CHECK(after.from.info().device == dmabuf_card);
    CHECK(after.to.info().device == "far");
    CHECK(Pair::connected(server, client).to.info().device == dmabuf_card);

    for (Pair* pair : {&before, &after}) {
      const Data sent = pattern(registered_size, pair == &before ? 3 : 4);
      client.context.copy(source.bytes(), std::as_bytes(std::span(sent)));
      Data landed(registered_size);
      Region region = server.worker.expose(std::as_writable_bytes(std::span(landed)), Access::write);
      auto put = pair->from.put(source.bytes(), region.key_for(pair->to));
      CHECK(pair->finish(put) == Code::ok);
      auto flushed = pair->from.flush();
      CHECK(pair->finish(flushed) == Code::ok);
      CHECK((landed == sent));
    }
    CHECK(before.from.info().device == "far");
  }

  TEST_CASE("new connections follow the GPU that has had memory for longest, and none that has only been tried") {
    Host client("", "auto", {{"rails.count", "1"}});
    Host server("", "auto");
    const auto next_card = [&] { return Pair::connected(client, server).from.info().device; };
    const Device card{.provider = "verbs", .name = dmabuf_card};
    CHECK(client.context.try_direct_access(client.context.gpus().front(), card) == Code::ok);
    CHECK(next_card() == "far");
    Memory second_gpu = client.context.allocate(1, {.kind = MemoryKind::device, .gpu = 1});
    const Memory first_gpu = client.context.allocate(1, {.kind = MemoryKind::device, .gpu = 0});
    CHECK(next_card() == peer_memory_card);
    second_gpu = {};
    CHECK(next_card() == dmabuf_card);
  }

  TEST_CASE("a GPU whose window is full evicts no host registration, and is not asked at each send") {
    Host client(peer_memory_card, "auto");
    Host server(peer_memory_card, "auto");
    Pair pair = Pair::connected(client, server);
    const Memory source = client.context.allocate(registered_size, {.kind = MemoryKind::device});
    Data host(registered_size);
    Data landed(registered_size);
    const auto send = [&](Bytes bytes) {
      auto sent = pair.from.send(1, bytes);
      auto received = pair.to.recv(1, std::as_writable_bytes(std::span(landed)));
      CHECK(pair.finish(received) == Code::ok);
      CHECK(pair.finish(sent) == Code::ok);
    };
    send(std::as_bytes(std::span(host)));
    REQUIRE(client.context.memory_counters().cache_entries == 1);
    Spy spy;
    int refusals = 0;
    spy.on_register = [&](unsigned) { return ++refusals, ENOMEM; };
    send(source.bytes());
    const int at_first = refusals;
    send(source.bytes());
    CHECK(refusals == at_first);
    CHECK(at_first != 0);
    const Device card{.provider = "verbs", .name = peer_memory_card};
    spy.on_register = [](unsigned access) { return (access & IBV_ACCESS_REMOTE_WRITE) != 0 ? ENOMEM : 0; };
    CHECK(client.context.try_direct_access(client.context.gpus().front(), card) == Mentions{"BAR1"});
    CHECK(client.context.memory_counters().evictions == 0);
    CHECK(client.context.memory_counters().device_staged_bytes == 2 * registered_size);
    CHECK(client.log == Mentions{"BAR1"});
  }
}

}  // namespace
}  // namespace heddle::test
