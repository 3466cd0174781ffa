// Each allocation of a call fails in turn, alone or with all that follow it.
#include <cstring>
#include <optional>

#include "api/node.hpp"
#include "c/operator_new.h"
#include "support/buffer.hpp"

namespace heddle::test {
namespace {

/// `call` may throw `Error`. Any other exception fails the test. `prepare` has all the memory that it wants.
template <class Call, class Prepare = void (*)()>
void fail_each_allocation(Call call, Prepare prepare = [] {}) {
  for (const std::size_t refused : {std::size_t{1}, SIZE_MAX}) {
    bool has_failed = true;
    for (std::size_t allowed = 0; has_failed; ++allowed) {
      REQUIRE(allowed < 10'000);
      prepare();
      const std::size_t before = allocations();
      Status status;
      bool is_error = true;
      ration_allocations(allowed, refused);
      try {
        call();
      } catch (const Error& error) {
        status = error.status();
      } catch (...) {
        is_error = false;
      }
      has_failed = allocations() - before > allowed;
      ration_allocations(0, 0);
      CAPTURE(allowed);
      CAPTURE(refused);
      REQUIRE(is_error);
      if (!has_failed) REQUIRE(status == Code::ok);
      if (!status.ok()) REQUIRE(status == Code::out_of_resources);
    }
  }
}

Settings chosen_provider() {
  Settings settings = Settings::load();
  settings.set("log.level", "off").set("connect.timeout", "20s");
  return settings;
}

}  // namespace

TEST_CASE("a set-up call that runs out of memory throws out_of_resources, and can be made again") {
  const Settings settings = chosen_provider();
  const Context context(settings);
  Worker worker(context);
  Listener listener = worker.listen("127.0.0.1:0");
  const Endpoint near = worker.connect(listener.address()).get();
  Buffer memory(100'000);
  const std::array<char, 100> large{};

  SUBCASE("Settings") {
    fail_each_allocation([] { Settings::load().set("wait.spin", "1ms"); });
  }
  SUBCASE("Context") {
    fail_each_allocation([] { const Context made; });
  }
  SUBCASE("devices") {
    fail_each_allocation([&] { (void)context.devices(); });
  }
  SUBCASE("allocate") {
    fail_each_allocation([&] { (void)context.allocate(100); });
    fail_each_allocation([&] { (void)context.allocate(100, {.kind = MemoryKind::shared}); });
  }
  SUBCASE("register_memory") {
    fail_each_allocation([&] { (void)context.register_memory(memory.bytes()); });
  }
  SUBCASE("Worker") {
    fail_each_allocation([&] { (void)Worker(context).descriptor(); });
  }
  SUBCASE("listen") {
    fail_each_allocation([&] { (void)worker.listen("127.0.0.1:0").address(); });
  }
  SUBCASE("expose") {
    fail_each_allocation([&] { (void)worker.expose(memory.bytes(), Access::read_write).key_for(near); });
  }
  SUBCASE("peers") {
    fail_each_allocation([&] { (void)worker.peers(); });
  }
  SUBCASE("handlers") {
    HandlerId id = 0;
    fail_each_allocation([&] { worker.set_handler(++id, [](Message) {}); });
    fail_each_allocation([&] { worker.set_default_handler([](Message) {}); });
  }
  SUBCASE("a large job") {
    fail_each_allocation([&] {
      if (Status posted = worker.mailbox().post([large] { (void)large; }); !posted.ok()) throw Error(posted);
    });
  }
  SUBCASE("a large callback") {
    fail_each_allocation([&] { worker.recv(1, {}).then([large](const Status&, Received) { (void)large; }); });
  }
}

TEST_CASE("traffic, or a connection that breaks, may run out of memory at any step, and what succeeds is right") {
  const Context context(chosen_provider());
  std::optional<Worker> worker;
  Endpoint near;
  Endpoint far;
  Buffer out(300'000, 1);
  std::vector<std::byte> in(out.bytes().size());
  const auto connect_afresh = [&] {
    worker.emplace(context);
    Listener listener = worker->listen("127.0.0.1:0");
    near = worker->connect(listener.address()).get();
    far = listener.accept().get();
  };
  bool is_right = true;
  const auto note_and_clear = [&] {
    is_right &= std::memcmp(in.data(), out.bytes().data(), in.size()) == 0;
    std::memset(in.data(), 0, in.size());
  };
  const auto traffic = [&] {
    // Enough at once that the pool of requests must grow.
    std::array<Operation<>, 20> sends;
    for (auto& send : sends) send = near.send(1, out.bytes());
    for (auto& send : sends) {
      if (send.ready()) send.get();
      far.recv(1, in).get();
      note_and_clear();
    }
    Region region = worker->expose(in, Access::write);
    const std::array<Bytes, 2> list = {out.bytes().first(1000), out.bytes().subspan(1000)};
    near.put(Gather(list), region.key_for(far)).detach();
    near.flush().get();
    note_and_clear();
    near.close().get();
  };
  fail_each_allocation(
      [&] {
        try {
          traffic();
        } catch (const Error& error) {
          // The other end may have been the one to run out, or the detached put.
          const bool is_second_hand = error.code() == Code::peer_lost || error.code() == Code::prior_failed;
          throw Error(is_second_hand ? Status(Code::out_of_resources) : error.status());
        }
      },
      connect_afresh);
  fail_each_allocation(
      [&] {
        const Key revoked = worker->expose(in, Access::write).key_for(far);
        near.put(out.bytes(), revoked).detach();
        is_right &= !near.close().wait().ok() && !far.closed().wait().ok();
      },
      connect_afresh);
  CHECK(is_right);
}

}  // namespace heddle::test
