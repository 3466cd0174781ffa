#include "server.hpp"

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <list>
#include <thread>

#include "disk.hpp"
#include "fence.hpp"
#include "protocol.hpp"

namespace blockstore {
namespace {

using namespace std::chrono_literals;
using heddle::rpc::Call;

constexpr std::size_t piece_size = 512 << 10;

/// What all threads share.
struct Store {
  heddle::Context context;
  Disk disk;
  bool in_place;  ///< Writes go straight to the file, not through a buffer.
  Fence fence;
  std::vector<heddle::rpc::Metrics> metrics;  ///< Complete before any thread starts.
};

/// What a handler throws fails its call, with that text.
Request request_of(const Call& call, const Disk& disk) {
  Request request{};
  if (call.request().size() < sizeof request)
    throw std::length_error("the request is not that of " + std::string(greeting));
  std::memcpy(&request, call.request().data(), sizeof request);
  if (request.store != disk.id()) {
    throw std::runtime_error("the server has another file now, or its host has rebooted: writes may have been lost");
  }
  return request;
}

heddle::Task<> write(Call call, Store& store, std::vector<heddle::Memory>& spares) {
  const Request request = request_of(call, store.disk);
  const heddle::MutableBytes block = store.disk.range(request.offset, request.length);
  const heddle::Bytes data = call.request().subspan(sizeof request);
  if (const bool is_inline = data.size() == block.size(); is_inline || store.in_place) {
    const auto epoch = store.fence.current();
    if (epoch->number == request.epoch && is_inline) std::copy_n(data.data(), data.size(), block.data());
    if (epoch->number == request.epoch && !is_inline) co_await call.read(0, block);
    co_return call.reply(heddle::bytes_of(epoch->number));
  }

  // A read that fails may leave anything in its buffer. Through one of ours, a client that dies cannot spoil the file.
  if (spares.empty()) spares.push_back(store.context.allocate(piece_size));
  heddle::Memory buffer = std::move(spares.back());
  spares.pop_back();
  std::uint64_t number = request.epoch;
  for (std::size_t done = 0; done < block.size() && number == request.epoch; done += piece_size) {
    const heddle::MutableBytes piece = buffer.bytes().first(std::min(piece_size, block.size() - done));
    co_await call.read(0, piece, done);
    const auto epoch = store.fence.current();
    number = epoch->number;
    if (number == request.epoch) std::memcpy(block.data() + done, piece.data(), piece.size());
  }
  spares.push_back(std::move(buffer));
  call.reply(heddle::bytes_of(number));
}

/// Each thread has one.
heddle::rpc::Service make_service(heddle::Worker& worker, Store& store, std::size_t max_calls) {
  heddle::rpc::Service service(worker, {.name = "blockstore", .max_calls = max_calls});
  const Disk& disk = store.disk;
  service.handle("info", [&](const Call& call) { call.reply(heddle::bytes_of(Info{disk.id(), disk.bytes().size()})); });
  service.handle("metrics", [&](const Call& call) {
    const std::string page = heddle::rpc::prometheus_text(store.metrics);
    call.reply(std::as_bytes(std::span(page)));
  });
  service.handle("read", [&](Call call) -> heddle::Task<> {
    const Request request = request_of(call, disk);
    const heddle::Bytes block = disk.range(request.offset, request.length);
    if (block.size() <= max_inline) co_return call.reply(block);
    co_await call.write(0, block);
    call.reply();
  });
  service.handle("write", [&store, spares = std::make_shared<std::vector<heddle::Memory>>()](Call call) {
    return write(std::move(call), store, *spares);
  });
  service.handle("fence", [&](Call call) -> heddle::Task<> {
    request_of(call, disk);
    const auto ended = store.fence.advance();
    while (!ended.expired() && call.status().ok()) co_await worker.timer(std::chrono::milliseconds(1));
    call.reply(heddle::bytes_of(store.fence.current()->number));
  });
  service.handle("sync", [&](const Call& call) {
    request_of(call, disk);
    disk.sync();
    call.reply();
  });
  service.serve_assigned();
  store.metrics.push_back(service.metrics());
  return service;
}

/// One thread's share of the clients.
struct Shard {
  Shard(Store& store, std::size_t slots) : worker(store.context), service(make_service(worker, store, 2 * slots)) {}

  void run(const std::stop_token& stop) {
    const std::stop_callback wake(stop, [mailbox = worker.mailbox()] { std::ignore = mailbox.post([] {}); });
    while (!stop.stop_requested()) worker.wait();
    const heddle::Status drained = service.drain({.timeout = 10s}).wait();
    if (!drained.ok()) std::fprintf(stderr, "blockstore: %s\n", drained.message());
    worker.shutdown({.timeout = 2s}).wait();
  }

  heddle::Worker worker;
  heddle::rpc::Service service;
};

heddle::ListenOptions admit_in_turn(const Store& store, std::list<Shard>& shards, unsigned most) {
  std::vector<heddle::Mailbox> mailboxes;
  for (Shard& shard : shards) mailboxes.push_back(shard.worker.mailbox());
  const auto screen = [&store, most](std::string_view, std::string_view said) -> std::optional<std::string> {
    std::uint64_t clients = 0;
    for (const heddle::rpc::Metrics& each : store.metrics) clients += each.counters().open_connections;
    if (said != greeting) return "this server speaks " + std::string(greeting);
    if (clients >= most) return "the server has its " + std::to_string(most) + " clients";
    return std::nullopt;
  };
  return {.screen = screen,
          .assign = [mailboxes, next = 0U](auto, auto) mutable { return mailboxes[next++ % mailboxes.size()]; }};
}

}  // namespace

void serve(const ServerOptions& options) {
  // Threads inherit the mask, so this comes before any starts.
  sigset_t stop_signals;
  ::sigemptyset(&stop_signals);
  for (const int signal : {SIGINT, SIGTERM}) ::sigaddset(&stop_signals, signal);
  ::pthread_sigmask(SIG_BLOCK, &stop_signals, nullptr);
  std::signal(SIGPIPE, SIG_IGN);  // whoever reads our log may go first

  Store store{heddle::Context{}, Disk(options.file, options.size), options.in_place};
  // Elsewhere the kernel would not know which pages a card had written, and so would not write them back.
  if (options.in_place && !store.disk.is_memory()) throw std::runtime_error("--in-place needs a file on tmpfs");
  const heddle::Memory registered = options.in_place ? store.context.register_memory(store.disk.bytes())
                                                     : store.context.register_read_only(store.disk.bytes());

  std::list<Shard> shards;
  while (shards.size() < options.threads) shards.emplace_back(store, options.slots);
  const auto address =
      shards.front().service.listen(options.address, admit_in_turn(store, shards, options.max_clients));
  std::printf("listening on %s\n", address.c_str());
  std::fflush(stdout);

  std::list<std::jthread> threads;
  for (Shard& shard : shards) threads.emplace_back([&shard](const std::stop_token& stop) { shard.run(stop); });
  int signal = 0;
  ::sigwait(&stop_signals, &signal);
  for (std::jthread& thread : threads) thread.request_stop();
}

}  // namespace blockstore
