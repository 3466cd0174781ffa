#include "faults/chaos/roles.hpp"

#include <poll.h>

#include <cinttypes>
#include <cstdio>

#include "faults/chaos/partner.hpp"
#include "faults/footprint.hpp"

namespace heddle::test::chaos {
namespace {

// Staging buffers stay until their worker goes. They come in chunks, each with one registration.
constexpr std::size_t staging_budget = 2 << 20;
// A buffer can fill a chunk, and each client, or its successor, may be given one past the budget.
constexpr std::size_t staging_chunks = staging_budget / (256 << 10) + 16;
// Pools of requests and of libfabric's buffers keep the size of their busiest moment, which may come in any round.
constexpr std::size_t pool_slack = 4 << 20;
constexpr std::size_t heap_slack = 16 << 10;

Context make_context() {
  Settings settings = Settings::load();
  settings.set("memory.staging_budget", std::to_string(staging_budget));
  // Small enough to fill now and then. Nothing here is about speed.
  settings.set("protocol.unexpected_budget", "64KiB").set("close.timeout", "60s").set("connect.timeout", "60s");
  return Context(settings, [](LogLevel level, std::string_view text) {
    if (level == LogLevel::error) fail_run("Heddle logged: " + std::string(text));
  });
}

/// A worker and its partners.
class Host {
 public:
  explicit Host(const Context& context) : worker(context) {
    worker.set_handler(request_handler, [this](Message message) {
      if (Partner* const partner = sender_of(message)) partner->messages().on_request(std::move(message));
    });
    worker.set_handler(reply_handler, [this](Message message) {
      if (Partner* const partner = sender_of(message)) partner->messages().on_reply(message);
    });
  }

  void add(const Endpoint& peer, bool is_server) {
    const auto serial = static_cast<std::uint32_t>(std::stoul(peer.info().greeting));
    partners_.try_emplace(peer.id(), worker, peer, serial, is_server);
  }

  void turn() {
    if (board().has_failed) explain_and_stop();
    bool is_busy = worker.progress() != 0;
    for (auto next = partners_.begin(); next != partners_.end();) {
      const auto current = next++;
      is_busy |= current->second.step();
      if (!current->second.is_over()) continue;
      current->second.retire();
      partners_.erase(current);
    }
    // The limit is for news on the board.
    pollfd descriptor{.fd = worker.descriptor(), .events = POLLIN};
    if (!is_busy && worker.arm()) ::poll(&descriptor, 1, 20);
  }

  [[nodiscard]] bool is_alone() const { return partners_.empty(); }

 private:
  Partner* sender_of(const Message& message) {
    const auto found = partners_.find(message.sender_id());
    return found == partners_.end() ? nullptr : &found->second;
  }

  [[noreturn]] void explain_and_stop() const {
    std::string text = "stopping.";
    for (const auto& [id, partner] : partners_) text += "\n  " + partner.describe();
    fail_run(text);
  }

 public:
  Worker worker;

 private:
  std::map<EndpointId, Partner> partners_;
};

void expect_at_most(std::uint64_t found, std::uint64_t most, const char* what) {
  if (found > most) fail_run(what + (": " + std::to_string(found)) + ", and not at most " + std::to_string(most));
}

/// Opens the provider, and starts whatever the process starts on its first large transfer.
void talk_to_self(Worker& worker) {
  Listener listener = worker.listen("127.0.0.1:0");
  Endpoint near = worker.connect(listener.address()).get();
  Endpoint far = listener.accept().get();
  Buffer out(1 << 20, 1);
  Buffer in(1 << 20);
  auto send = near.send(1, out.bytes());
  far.recv(1, in.bytes()).get();
  near.close().get();
  far.closed().get();
}

/// With no client left, but the worker alive. A provider may take a moment to see that a dead peer's socket has closed.
Footprint audit(const Context& context, Host& host, const Footprint& baseline) {
  const auto is_settled = [&] {
    const Footprint now = Footprint::now();
    return host.worker.peers().empty() && now.descriptors <= baseline.descriptors && now.unruly.connections == 0;
  };
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(10);
  while (!is_settled() && std::chrono::steady_clock::now() < deadline) host.turn();

  const Counters counters = host.worker.counters();
  const MemoryCounters memory = context.memory_counters();
  const Footprint now = Footprint::now();
  std::printf("with no client: %zu descriptors (%zu at first), %" PRIu64 " bytes pinned, %zu bytes of heap\n",
              now.descriptors, baseline.descriptors, memory.pinned_bytes, now.heap_bytes);
  std::fflush(stdout);
  expect_at_most(host.worker.peers().size(), 0, "endpoints left");
  expect_at_most(counters.backlog, 0, "operations in the backlog");
  expect_at_most(counters.unexpected_bytes, 0, "bytes of unexpected messages");
  expect_at_most(now.descriptors, baseline.descriptors, "descriptors");
  expect_at_most(now.unruly.connections, 0, "the provider's connections");
  expect_at_most(now.unruly.registrations, memory.cache_entries + staging_chunks, "the provider's registrations");
  expect_at_most(memory.pinned_bytes, memory.cache_bytes + staging_chunks * (260 << 10), "pinned bytes");
  return now;
}

void serve(const Context& context, unsigned rounds) {
  Host host(context);
  talk_to_self(host.worker);
  Listener listener = host.worker.listen("127.0.0.1:0");
  host.turn();
  const Footprint baseline = Footprint::now();
  std::function<void()> accept = [&] {
    listener.accept().then([&](const Status& status, const Endpoint& peer) {
      expect(status.ok(), status.message());
      host.add(peer, true);
      accept();
    });
  };
  accept();
  board().port = listener.port();

  std::size_t first_heap = 0;
  for (; board().audits_done < rounds; ++board().audits_done) {
    while (board().audits_wanted == board().audits_done || !host.is_alone()) host.turn();
    const std::size_t heap = audit(context, host, baseline).heap_bytes;
    if (first_heap == 0) first_heap = heap;
    expect_at_most(heap, first_heap + pool_slack, "bytes of heap, against the first round's");
  }
}

}  // namespace

void run_server(unsigned rounds) {
  const Context context = make_context();
  {
    Worker first(context);
    talk_to_self(first);
  }
  const Footprint before = Footprint::now();
  serve(context, rounds);
  const Footprint after = Footprint::now();
  std::printf("with no worker: %zu descriptors (%zu at first), %zu bytes of heap (%zu at first)\n", after.descriptors,
              before.descriptors, after.heap_bytes, before.heap_bytes);
  expect_at_most(after.descriptors, before.descriptors, "descriptors after the worker");
  expect_at_most(after.heap_bytes, before.heap_bytes + heap_slack, "bytes of heap after the worker");
  expect_at_most(after.unruly.transports + after.unruly.registrations, 0, "transports and registrations");
  expect_at_most(context.memory_counters().pinned_bytes, 0, "pinned bytes after the worker");
}

void run_client(std::uint32_t serial) {
  Host host(make_context());
  const ConnectOptions options{.greeting = std::to_string(serial)};
  board().lives.at(serial).is_dialling = true;
  // By a callback, so that no handler runs before the partner is there.
  bool is_connected = false;
  host.worker.connect("127.0.0.1:" + std::to_string(board().port), options)
      .then([&](const Status& status, const Endpoint& peer) {
        expect(status.ok(), status.message());
        host.add(peer, false);
        is_connected = true;
      });
  while (!is_connected || !host.is_alone()) host.turn();
}

}  // namespace heddle::test::chaos
