#include "server.hpp"

#include <pthread.h>

#include <atomic>
#include <csignal>
#include <cstdio>
#include <list>
#include <memory>
#include <thread>
#include <unordered_map>
#include <vector>

#include "session.hpp"

namespace blockstore {
namespace {

using namespace std::chrono_literals;

struct Seats {
  std::atomic<unsigned> taken = 0;
  unsigned most;
};

/// One thread, its worker, and the clients that were assigned to it.
class Shard {
 public:
  Shard(const Store& store, Seats& seats, unsigned number)
      : store_(store), seats_(&seats), number_(number), worker_(store.context) {
    worker_.set_default_handler([this](heddle::Message message) {
      const auto session = sessions_.find(message.sender_id());
      // A client of ours waits for the welcome.
      session != sessions_.end() ? session->second->take(std::move(message)) : message.sender().abort();
    });
    accept_next();
  }
  Shard(const Shard&) = delete;
  Shard& operator=(const Shard&) = delete;
  ~Shard() {
    if (!thread_.joinable()) return;
    const auto stop = [this] { worker_.shutdown({.timeout = 2s}).then([this](auto&) { has_stopped_ = true; }); };
    while (worker_.mailbox().post(stop).code() == heddle::Code::full) std::this_thread::yield();
    thread_.join();
  }

  /// After `start`, only for what any thread may do.
  heddle::Worker& worker() { return worker_; }
  void start() {
    thread_ = std::thread([this] {
      while (!has_stopped_) {
        worker_.wait();
        free_seats();
      }
    });
  }

 private:
  struct Departure {
    heddle::Endpoint client;
    heddle::Status ending;
    std::unique_ptr<Session> session;  ///< Null if it never had one.
  };

  void accept_next() {
    worker_.accept().then([this](const heddle::Status& status, heddle::Endpoint client) {
      if (status.ok() || status.code() == heddle::Code::out_of_resources) accept_next();
      if (!status.ok()) return;
      const bool has_seat = ++seats_->taken <= seats_->most;
      client.closed().then([this, client](const heddle::Status& ending) { part_with(client, ending); });
      try {
        // Several may have passed the screen together.
        if (!has_seat) throw std::runtime_error("the server is full");
        sessions_[client.id()] = std::make_unique<Session>(store_, client);
        tell(client, "joined on " + client.info().provider);
      } catch (const std::exception& error) {
        tell(client, error.what());
        client.abort();
      }
    });
  }

  void part_with(const heddle::Endpoint& client, heddle::Status ending) {
    auto entry = sessions_.extract(client.id());
    if (entry && ending.code() == heddle::Code::aborted && !entry.mapped()->offence().ok()) {
      ending = entry.mapped()->offence();
    }
    departures_.push_back({client, ending, entry ? std::move(entry.mapped()) : nullptr});
  }

  /// A client keeps its seat for as long as its buffers, so the seats bound the server's memory.
  void free_seats() {
    std::erase_if(departures_, [this](const Departure& each) {
      if (each.session && !each.session->is_idle()) return false;
      --seats_->taken;
      tell(each.client, each.ending.ok() ? "left" : std::string("lost: ") + each.ending.message());
      return true;
    });
  }

  void tell(const heddle::Endpoint& client, const std::string& news) const {
    std::fprintf(stderr, "thread %u: %s %s\n", number_, client.info().peer_address.c_str(), news.c_str());
  }

  Store store_;
  Seats* seats_;
  unsigned number_;
  bool has_stopped_ = false;
  std::unordered_map<heddle::EndpointId, std::unique_ptr<Session>> sessions_;
  std::vector<Departure> departures_;
  heddle::Worker worker_;  // after the sessions, whose buffers it may be filling until it is destroyed
  std::thread thread_;
};

/// Threads inherit the mask, so this comes before any starts.
sigset_t block_stop_signals() {
  sigset_t signals;
  ::sigemptyset(&signals);
  ::sigaddset(&signals, SIGINT);
  ::sigaddset(&signals, SIGTERM);
  ::pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  return signals;
}

heddle::ListenOptions admit_in_turn(const Seats& seats, std::list<Shard>& shards) {
  std::vector<heddle::Mailbox> mailboxes;
  for (Shard& shard : shards) mailboxes.push_back(shard.worker().mailbox());
  return {.screen = [&seats](std::string_view, std::string_view said) -> std::optional<std::string> {
            if (said != greeting) return "this server speaks " + std::string(greeting);
            if (seats.taken >= seats.most) return "the server has its " + std::to_string(seats.most) + " clients";
            return std::nullopt;
          },
          .assign = [mailboxes, next = std::size_t{0}](auto,
                                                       auto) mutable { return mailboxes[next++ % mailboxes.size()]; }};
}

}  // namespace

void serve(const ServerOptions& options) {
  const sigset_t stop_signals = block_stop_signals();
  std::signal(SIGPIPE, SIG_IGN);  // whoever reads our log may go first
  const heddle::Context context;
  const Disk disk(options.file, options.size);
  // Elsewhere the kernel would not know which pages a card had written, and so would not write them back.
  if (options.in_place && !disk.is_memory()) throw std::runtime_error("--in-place needs a file on tmpfs");
  const heddle::Memory registered =
      options.in_place ? context.register_memory(disk.bytes()) : context.register_read_only(disk.bytes());

  const Store store{context, disk, options.slots, options.in_place};
  Seats seats{.most = options.max_clients};
  heddle::Listener listener;  // destroyed once its worker's thread has ended
  std::list<Shard> shards;
  for (unsigned number = 0; number < options.threads; ++number) shards.emplace_back(store, seats, number);
  listener = shards.front().worker().listen(options.address, admit_in_turn(seats, shards));
  std::printf("listening on %s\n", listener.address().c_str());
  std::fflush(stdout);
  for (Shard& shard : shards) shard.start();

  int signal = 0;
  ::sigwait(&stop_signals, &signal);
}

}  // namespace blockstore
