// Room in the rings, waking, and peers that are parked.
#include <poll.h>
#include <sys/resource.h>

#include <random>
#include <thread>

#include "shm/rig.hpp"

namespace heddle::test {
namespace {

/// Sleeps on the worker's descriptor whenever it may. A lost wake-up fails the test.
template <class T>
void sleep_through(Worker& worker, const Operation<T>& operation) {
  pollfd wake{.fd = worker.descriptor(), .events = POLLIN};
  while (!operation.ready()) {
    if (worker.arm()) REQUIRE(::poll(&wake, 1, 20'000) == 1);
    worker.progress();
  }
  REQUIRE(operation.status() == Code::ok);
}

}  // namespace

TEST_CASE("messages and puts of every short length arrive whole, for several laps of the ring") {
  run_both([](Side& side) {
    Window window(side, 700);
    for (std::size_t round = 0; round < 3000; ++round) {
      const std::size_t size = round % 691;
      Buffer out(size, round);
      Buffer in(size);
      auto put = side.peer.put(out.bytes(), window.key);
      auto send = side.peer.send(1, out.bytes(), {.after_prior = true});
      REQUIRE(side.peer.recv(1, in.bytes()).wait() == Code::ok);
      REQUIRE(in.fault(round) == "");
      REQUIRE(has_pattern(window.memory.bytes().first(size), round));
      side.peer.send(2, {}).get();
      side.peer.recv(2, {}).get();
    }
  });
}

TEST_CASE("short sends to a peer that keeps up all end at once, with no progress from their sender") {
  run_pair(
      [](Side& side) {
        for (int burst = 0; burst < 50; ++burst) {
          side.sync_idle();
          for (int i = 0; i < 100; ++i) side.peer.recv(1, {}).get();
          side.worker->progress();
        }
      },
      [](Side& side) {
        for (int burst = 0; burst < 50; ++burst) {
          for (int i = 0; i < 100; ++i) REQUIRE(side.peer.send(1, {}).status() == Code::ok);
          side.sync_idle();
        }
      });
}

TEST_CASE("light traffic keeps to the start of the ring, and heavy traffic uses all of it") {
  const Context context;
  Worker worker(context);
  Listener listener = worker.listen("127.0.0.1:0");
  Endpoint near = worker.connect(listener.address()).get();
  Endpoint far = listener.accept().get();
  const MutableBytes memory = mappings_of("heddle-shm").at(0).bytes;
  const auto touched_after = [&](std::size_t size, int rounds) {
    Buffer data(size, 1);
    for (int i = 0; i < rounds; ++i) {
      near.send(1, data.bytes()).get();
      far.recv(1, data.bytes()).get();
      worker.progress();
    }
    return resident_bytes(memory);
  };
  CHECK(touched_after(1000, 3000) <= 260 << 10);
  CHECK(touched_after(60'000, 30) > (512 << 10) - 60'000);
}

TEST_CASE("a side that has spun through a burst is woken from its next sleep") {
  constexpr int burst = 800;  // enough for the sender to stop fencing
  const std::size_t rounds = sized(20'000, 300);
  run_pair(
      [=](Side& side) {
        for (std::size_t round = 0; round < rounds; ++round) {
          for (int i = 0; i < burst; ++i) {
            const auto receive = side.peer.recv(1, {});
            while (!receive.ready()) side.worker->progress() == 0 ? std::this_thread::yield() : void();
          }
          side.peer.send(2, {}).get();
          sleep_through(*side.worker, side.peer.recv(3, {}));
          side.peer.send(4, {}).get();
        }
      },
      [=](Side& side) {
        std::minstd_rand random(1);
        for (std::size_t round = 0; round < rounds; ++round) {
          for (int i = 0; i < burst; ++i) side.peer.send(1, {}).get();
          side.peer.recv(2, {}).get();
          const auto until = std::chrono::steady_clock::now() + std::chrono::nanoseconds(random() % 5000);
          while (std::chrono::steady_clock::now() < until) {
          }
          side.peer.send(3, {}).get();
          side.peer.recv(4, {}).get();
        }
      });
}

TEST_CASE("a side that sleeps on a full ring is woken when there is room") {
  constexpr std::size_t size = 4 * large;
  run_pair(
      [](Side& side) {
        Window window(side, size);
        for (int phase = 0; phase < 2; ++phase) {
          std::this_thread::sleep_for(50ms);
          side.sync();
        }
        CHECK(window.memory.fault(1) == "");
      },
      [](Side& side) {
        const Key key = side.trade_keys({});
        Buffer data(size, 1);
        sleep_through(*side.worker, side.peer.put(data.bytes(), key));
        side.sync();
        for (int i = 0; i < 5000; ++i) sleep_through(*side.worker, side.peer.put(data.bytes().first(8), key));
        sleep_through(*side.worker, side.peer.flush());
        side.sync();
      });
}

TEST_CASE("a worker does not sleep on answers that its last poll had no room for") {
  const Context context;
  Worker asker(context);
  Worker owner(context);
  Listener listener = owner.listen("127.0.0.1:0");
  std::vector<Endpoint> ends;
  std::vector<Operation<>> flushes;
  for (int i = 0; i < 9; ++i) {
    auto connect = asker.connect(listener.address());
    while (connect.wait_for(1ms) == Code::pending) owner.progress();  // bounded by connect.timeout
    ends.push_back(connect.get());
  }
  for (Endpoint& end : ends) {
    end.send(1, {}).get();
    flushes.push_back(end.flush());
  }
  (void)asker.descriptor();
  for (int turns = 0; turns < 100 && !asker.arm(); ++turns) asker.progress();
  asker.progress();
  for (int turns = 0; turns < 10; ++turns) owner.progress();
  for (int turns = 0; turns < 100 && !asker.arm(); ++turns) asker.progress(8);
  for (const Operation<>& flush : flushes) CHECK(flush.status() == Code::ok);
}

TEST_CASE("a long message does not wait for the end of the peer's get") {
  const Context context(Settings::load().set("shm.cross_memory", "off"));
  Worker reader(context);
  Worker owner(context);
  const auto take_turns_until = [&](const auto& operation) {
    for (int turns = 0; turns < 1'000'000 && !operation.ready(); ++turns) (turns % 2 == 0 ? owner : reader).progress();
    REQUIRE(operation.status() == Code::ok);
  };
  Listener listener = owner.listen("127.0.0.1:0");
  auto connect = reader.connect(listener.address());
  while (connect.wait_for(1ms) == Code::pending) owner.progress();  // bounded by connect.timeout
  Endpoint to_reader = listener.accept().get();

  Buffer source(16 * large);
  Buffer in(16 * large);
  Buffer message(to_reader.info().rendezvous_threshold - 1);
  Region region = owner.expose(source.bytes(), Access::read);
  const auto get = connect.get().get(in.bytes(), region.key_for(to_reader));
  owner.progress();
  const auto send = to_reader.send(1, message.bytes());
  REQUIRE(!send.ready());
  take_turns_until(reader.probe(1));
  CHECK(!get.ready());
  take_turns_until(get);
}

TEST_CASE(
    "peers that have long been idle are heard by a worker that spins, that sleeps, or that learns of their death") {
  constexpr std::size_t crowd = 100;
  run_pair(
      [](Side& side) {
        std::vector<Endpoint> peers;
        while (peers.size() < crowd) peers.push_back(side.listener.accept().get());
        for (const bool sleeps : {false, true, false}) {
          side.linger();
          side.sync_idle();
          for (Endpoint& peer : peers) {
            const auto receive = peer.recv(1, {});
            sleeps ? sleep_through(*side.worker, receive) : side.progress_until([&] { return receive.ready(); });
          }
        }
        side.linger();
        side.sync_idle();
        for (Endpoint& peer : peers) {
          CHECK(peer.closed().wait() == Code::peer_lost);
          CHECK(peer.recv(1, {}).status() == Code::ok);
        }
        (void)side.ending();
      },
      [](Side& side) {
        std::vector<Endpoint> peers;
        while (peers.size() < crowd) peers.push_back(side.worker->connect(side.address).get());
        for (int round = 0; round < 4; ++round) {
          side.sync_idle();
          std::this_thread::sleep_for(5ms);
          for (Endpoint& peer : peers) CHECK(peer.send(1, {}).status() == Code::ok);
        }
        die();
      });
}

TEST_CASE("a limit on the size of files is an error, and no signal") {
  const auto limited = [](int) {
    const Context context;
    Worker worker(context);
    const Listener listener = worker.listen("127.0.0.1:0");
    rlimit before{};
    REQUIRE(::getrlimit(RLIMIT_FSIZE, &before) == 0);
    const rlimit limit{4096, before.rlim_max};
    REQUIRE(::setrlimit(RLIMIT_FSIZE, &limit) == 0);
    const Status connect = worker.connect(listener.address()).wait();
    const Status allocate = thrown_by([&] { (void)context.allocate(1, {.kind = MemoryKind::shared}); });
    ::setrlimit(RLIMIT_FSIZE, &before);
    CHECK(connect == Mentions{"ulimit -f"});
    CHECK(allocate == Mentions{"ulimit -f"});
  };
  CHECK(run_processes(limited, [](int) {}) == "");
}

}  // namespace heddle::test
