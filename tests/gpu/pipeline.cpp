// Copies through pinned buffers that are slow, or fail.
#include <algorithm>
#include <deque>

#include "gpu/sides.hpp"

namespace heddle::test {
namespace {

constexpr std::array<std::size_t, 2> short_and_long = {100, 3 * large};

void await_pending_copy(Side& side) {
  side.progress_until([] { return soft_gpu::counts().pending_copies != 0; });
}

/// The connection still works.
void exchange_host_bytes(Side& side) {
  std::uint64_t word = 0;
  auto send = side.peer.send(9, bytes_of(large));
  CHECK(side.peer.recv(9, bytes_of(word)).wait() == Code::ok);
  CHECK(word == large);
  CHECK(send.wait() == Code::ok);
}

}  // namespace

TEST_CASE("a receive does not end before its copies have, even if it is cancelled, and holds up no other" *
          needs_soft_gpu()) {
  run_both_on_gpus(
      [](Side& side) {
        (void)side.worker->descriptor();
        for (const std::size_t size : short_and_long) {
          std::vector<std::byte> out(size);
          Buffer in(size);
          soft_gpu::hold_copies(true);
          auto receive = side.peer.recv(1, in.bytes());
          auto send = side.peer.send(1, out);
          await_pending_copy(side);
          receive.cancel();
          exchange_host_bytes(side);
          side.linger();
          CHECK(!receive.ready());
          CHECK(!side.worker->arm());
          soft_gpu::hold_copies(false);
          if (receive.wait() != Code::cancelled) CHECK(are_equal(in.bytes(), out));
          CHECK(soft_gpu::counts().pending_copies == 0);
          if (send.wait() != Code::refused) CHECK(send.status() == Code::ok);
          side.sync();
        }
      },
      staged);
}

TEST_CASE("a send that times out ends only once its copies have, undelivered, and the peer is not blamed" *
          needs_soft_gpu()) {
  for (const std::size_t size : short_and_long) {
    run_on_gpus(
        [=](Side& side) {
          Buffer out(size, 1);
          side.sync();
          soft_gpu::hold_copies(true);
          auto send = side.peer.send(1, out.bytes(), {.timeout = 20ms});
          // A long one may time out before it is asked for.
          side.progress_until([&] { return send.ready() || soft_gpu::counts().pending_copies != 0; });
          for (int graces = 0; graces < 5; ++graces) side.linger();
          CHECK(send.ready() == (soft_gpu::counts().pending_copies == 0));
          soft_gpu::hold_copies(false);
          CHECK(send.wait() == Code::timed_out);
          CHECK(soft_gpu::counts().pending_copies == 0);
          exchange_host_bytes(side);
        },
        [=](Side& side) {
          Buffer in(size);
          auto receive = side.peer.recv(1, in.bytes());
          side.sync();
          exchange_host_bytes(side);
          CHECK(!receive.status().ok());
        },
        {{"memory.direct", "off"}, {"peer.grace", "50ms"}});
  }
}

TEST_CASE("neither an abort nor the end of the worker leaves a copy behind" * needs_soft_gpu()) {
  for (const bool destroys_worker : {false, true}) {
    run_on_gpus(
        [=](Side& side) {
          Window window(side, 3 * large);
          Buffer in(3 * large);
          soft_gpu::hold_copies(true);
          auto put = side.peer.put(window.memory.bytes(), window.key);
          await_pending_copy(side);
          auto get = side.peer.get(in.bytes(), window.key);
          side.linger();
          CHECK(!put.ready());
          // Those two wait for the GPU.
          soft_gpu::hold_copies(false);
          destroys_worker ? side.worker.reset() : side.peer.abort();
          if (!destroys_worker) CHECK(side.ending() == Code::aborted);
          CHECK((put.ready() && get.ready()));
          CHECK(soft_gpu::counts().pending_copies == 0);
        },
        [](Side& side) {
          const Window window(side, 3 * large);
          CHECK(side.ending() == Code::peer_lost);
        },
        staged);
  }
}

TEST_CASE("a copy that fails ends its own operation with the cause, and no other" * needs_soft_gpu()) {
  for (const char* const call : {"cuMemcpyAsync", "cuEventRecord", "cuEventQuery"}) {
    CAPTURE(call);
    run_on_gpus(
        [=](Side& side) {
          const Key key = side.trade_keys({});
          for (const std::size_t size : short_and_long) {
            Buffer buffer(size, 1);
            const auto fails = [&](auto post) {
              soft_gpu::fail_next(call);
              CHECK(post().wait() == Mentions{"cannot copy device memory"});
              CHECK(soft_gpu::counts().pending_copies == 0);
            };
            fails([&] { return side.peer.send(size, buffer.bytes()); });
            fails([&] { return side.peer.recv(1, buffer.bytes()); });
            fails([&] { return side.peer.put(buffer.bytes(), key); });
            fails([&] { return side.peer.get(buffer.bytes(), key); });
            exchange_host_bytes(side);
          }
        },
        [](Side& side) {
          const Pages memory(3 * large);
          Region region = side.worker->expose(memory.bytes(), Access::read_write);
          side.trade_keys(region.key_for(side.peer));
          for (const std::size_t size : short_and_long) {
            auto receive = side.peer.recv(size, memory.bytes());
            if (const Status sent = side.peer.send(1, memory.bytes().first(size)).wait(); !sent.ok())
              CHECK(sent == Code::refused);
            exchange_host_bytes(side);
            CHECK(!receive.status().ok());
          }
        },
        staged);
  }
}

TEST_CASE("a put whose copy fails at its target is never announced" * needs_soft_gpu()) {
  run_on_gpus(
      [](Side& side) {
        const Window window(side, 100);
        soft_gpu::fail_next("cuEventQuery");
        side.sync();
        CHECK(side.peer.recv(1, {}).wait() == Mentions{"cannot copy device memory"});
        (void)side.ending();
      },
      [](Side& side) {
        Window window(side, 100);
        side.sync();
        (void)side.peer.put(window.memory.bytes(), window.key, {.notify = 1}).wait();
        CHECK(side.ending() == Code::peer_lost);
      },
      staged);
}

TEST_CASE("no copy spans two pieces, which may be two allocations side by side" * needs_soft_gpu()) {
  run_both_on_gpus([](Side& side) {
    Buffer out = Buffer::on_host(64, 1);
    Buffer in(64);
    auto send = side.peer.send(1, out.bytes());
    const std::array list = {in.bytes().first(32), in.bytes().last(32)};
    CHECK(side.peer.recv(1, Scatter(list)).wait() == Code::ok);
    CHECK(in.fault(1) == "");
    CHECK(soft_gpu::counts().copies == 2);
    CHECK(send.wait() == Code::ok);
  });
}

TEST_CASE("peers that take nothing do not keep the pinned buffers from one that does") {
  run_both_on_gpus(
      [](Side& side) {
        constexpr std::size_t size = 48 << 20;
        Buffer out(size, 1);
        if (side.is_server) {
          Buffer in(size);
          CHECK(side.peer.recv(1, in.bytes()).wait() == Code::ok);
          CHECK(in.fault(1) == "");
          return;
        }
        Worker idle(side.context);
        const Pages target(size);
        Region region = idle.expose(target.bytes(), Access::write);
        std::deque<Endpoint> endpoints;
        std::vector<Operation<>> puts;
        std::vector<Key> keys;
        for (int peer = 0; peer < 4; ++peer) {
          auto dial = idle.connect(side.listener.address());
          auto accept = side.listener.accept();
          side.progress_until([&] { return idle.progress(), dial.ready() && accept.ready(); });
          keys.push_back(region.key_for(endpoints.emplace_front(dial.get())));
          endpoints.push_back(accept.get());
        }
        puts.reserve(keys.size());
        for (std::size_t peer = 0; peer < 4; ++peer) puts.push_back(endpoints[4 + peer].put(out.bytes(), keys[peer]));
        side.linger();
        CHECK(side.peer.send(1, out.bytes()).wait() == Code::ok);
        CHECK(std::ranges::none_of(puts, &Operation<>::ready));
        side.progress_until([&] { return idle.progress(), std::ranges::all_of(puts, &Operation<>::ready); });
        auto flush = endpoints.back().flush();
        side.progress_until([&] { return idle.progress(), flush.ready(); });
        CHECK(has_pattern(target.bytes(), 1));
      },
      {{"protocol.one_sided", "false"}});
}

// Or each would hold a round's bytes while it waited for all the others.
TEST_CASE("staged gets go one after the other") {
  run_both_on_gpus(
      [](Side& side) {
        constexpr std::size_t count = 64;
        // More than a round, and less than the 1 MiB after which a transfer gives way to the others.
        constexpr std::size_t size = large / 2;
        const Pages source(size);
        Region region = side.worker->expose(source.bytes(), Access::read);
        const Key key = side.trade_keys(region.key_for(side.peer));
        Buffer in(count * size);
        std::vector<Operation<>> gets;
        gets.reserve(count);
        for (std::size_t i = 0; i < count; ++i) gets.push_back(side.peer.get(in.bytes().subspan(i * size, size), key));
        side.progress_until([&] { return std::ranges::any_of(gets, [](auto& get) { return get.ready(); }); });
        CHECK(side.context.memory_counters().device_staged_bytes < count * size / 3);
        finish_all(gets);
        side.sync();
      },
      staged);
}

TEST_CASE("the end of one connection does not wait for the copies of another" * needs_soft_gpu()) {
  run_both_on_gpus(
      [](Side& side) {
        auto [dialled, accepted] = side.dial_self();
        Buffer out(100, 1);
        Buffer in(100);
        soft_gpu::hold_copies(true);
        auto send = side.peer.send(1, out.bytes());
        await_pending_copy(side);
        auto closing = dialled.close();
        CHECK(accepted.close().wait() == Code::ok);
        CHECK(closing.wait() == Code::ok);
        side.linger();
        CHECK(!send.ready());
        soft_gpu::hold_copies(false);
        CHECK(side.peer.recv(1, in.bytes()).wait() == Code::ok);
        CHECK(send.wait() == Code::ok);
      },
      staged);
}

TEST_CASE("a worker's pinned buffers are counted from its first use of a GPU until it is gone") {
  run_both_on_gpus([](Side& side) {
    Buffer memory(100);
    const auto pinned = [&] { return side.context.memory_counters().pinned_bytes; };
    const std::uint64_t before = pinned();
    {
      Worker worker(side.context);
      const Region region = worker.expose(memory.bytes(), Access::read);
      CHECK(pinned() == before + (16 << 20));
    }
    CHECK(pinned() == before);
  });
}

}  // namespace heddle::test
