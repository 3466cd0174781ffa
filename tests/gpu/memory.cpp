// Making device memory, and what cannot be done with it.
#include <fstream>
#include <sstream>

#include "gpu/sides.hpp"

namespace heddle::test {
namespace {

constexpr MemoryOptions device{.kind = MemoryKind::device};

bool has_loaded(const char* library) {
  std::stringstream maps;
  maps << std::ifstream("/proc/self/maps").rdbuf();
  return maps.str().find(library) != std::string::npos;
}

}  // namespace

TEST_CASE("the domain is loaded only when device memory is asked for") {
  run_both([](Side& side) {
    Buffer out(large, 1);
    Buffer in(large);
    auto send = side.peer.send(1, out.bytes());
    CHECK(side.peer.recv(1, in.bytes()).wait() == Code::ok);
    CHECK(send.wait() == Code::ok);
    CHECK(!has_loaded("heddle-cuda"));
    CHECK(!side.context.gpus().empty());
    CHECK(has_loaded("heddle-cuda"));
  });
}

TEST_CASE("device memory starts as zeros, is known by its address while it lives, and can be copied") {
  run_both([](Side& side) {
    const Context& context = side.context;
    Memory memory = context.allocate(5000, device);
    const Memory other = context.allocate(5000, device);
    const MutableBytes bytes = memory.bytes();
    Buffer host(5000, 1);
    CHECK(context.is_device_memory(bytes.last(1)));
    CHECK(!context.is_device_memory(host.bytes()));
    CHECK(!Context().is_device_memory(bytes));

    std::vector<std::byte> back(5000, std::byte{1});
    context.copy(back, bytes);
    CHECK(std::ranges::count(back, std::byte{0}) == 5000);
    context.copy(bytes, host.bytes());
    context.copy(other.bytes(), bytes);
    context.copy(back, other.bytes());
    CHECK(has_pattern(back, 1));
    CHECK(thrown_by([&] { context.copy(bytes.first(10), back); }) == Mentions{"room for only 10"});

    CHECK(thrown_by([&] { (void)context.register_memory(bytes.first(10), device); }) == Mentions{"overlap"});
    CHECK(thrown_by([&] { (void)context.register_memory(back, device); }) == Code::invalid_argument);
    CHECK(thrown_by([&] { (void)context.allocate(1, {.kind = MemoryKind::device, .gpu = 99}); }) == Mentions{"99"});
    memory = {};
    CHECK(!context.is_device_memory(bytes));
  });
}

TEST_CASE("an address between two device ranges is known as soon as it is registered, by that context alone") {
  run_both([](Side& side) {
    const Memory allocation = Context().allocate(300, device);
    const auto third = [&](std::size_t which) { return allocation.bytes().subspan(100 * which, 100); };
    const Context other;
    std::vector<Memory> ends;
    for (const Context* context : {&std::as_const(side.context), &other}) {
      for (const std::size_t end : {0, 2}) ends.push_back(context->register_memory(third(end), device));
      CHECK(!context->is_device_memory(third(1)));
      CHECK(context->is_device_memory(allocation.bytes().subspan(99, 2)));
      CHECK(context->is_device_memory(allocation.bytes().subspan(199, 2)));
    }
    Memory middle = other.register_memory(third(1), device);
    CHECK(!side.context.is_device_memory(third(1)));
    CHECK(other.is_device_memory(third(1)));
    middle = {};
    CHECK(!other.is_device_memory(third(1)));
  });
}

TEST_CASE("a domain is named in any case, and one that is missing is reported") {
  const Context context(Settings().set("memory.domain", " NoneSuch "));
  CHECK(thrown_by([&] { (void)context.allocate(1, device); }) == Mentions{"no heddle-nonesuch.so"});
  CHECK(thrown_by([] { Settings().set("memory.domain", "../cuda"); }) == Mentions{"the name of a plugin"});
}

TEST_CASE("what cannot work on device memory is refused with the cause, and loses nothing") {
  run_both_on_gpus([](Side& side) {
    Window window(side, 1000);
    CHECK(side.peer.fetch_add(window.key, Window::aligned, 1).status() == Mentions{"atomic on device memory"});
    CHECK(side.peer.send_active(1, window.memory.bytes().first(8)).status() == Mentions{"header"});

    const Memory memory = side.context.allocate(100, device);
    const MutableBytes too_long(memory.bytes().data(), 101);
    CHECK(side.peer.send(1, too_long).status() == Mentions{"only partly"});
    CHECK(side.peer.put(too_long, window.key).wait() == Mentions{"only partly"});
    CHECK(thrown_by([&] { (void)side.worker->expose(too_long, Access::read); }) == Mentions{"only partly"});

    Buffer data(100, 1);
    auto send = side.peer.send(1, data.bytes());
    CHECK(side.peer.probe(1).wait() == Code::ok);
    CHECK(side.peer.recv(1, too_long).status() == Mentions{"only partly"});
    CHECK(side.peer.recv(1, memory.bytes()).wait() == Code::ok);
    CHECK(has_pattern(memory.bytes(), 1));
    CHECK(send.wait() == Code::ok);
    side.sync();
  });
}

TEST_CASE("a list may mix host memory with one GPU's, and a batch with any GPU's" * needs_soft_gpu()) {
  run_both_on_gpus([](Side& side) {
    Window window(side, 3 * large);
    const Memory first = side.context.allocate(large, device);
    const Memory second = side.context.allocate(large, {.kind = MemoryKind::device, .gpu = 1});
    std::vector<std::byte> host(large);
    Buffer whole(3 * large, 1);
    const std::array<MutableBytes, 3> pieces = {first.bytes(), host, second.bytes()};
    for (std::size_t i = 0; i < 3; ++i) overwrite(pieces.at(i), whole.bytes().subspan(i * large, large));
    const std::array<Bytes, 3> list = {pieces[0], pieces[1], pieces[2]};

    CHECK(side.peer.send(1, Gather(list)).status() == Mentions{"more than one GPU"});
    CHECK(side.peer.put(Gather(list), window.key, 0, {.notify = 2}).wait() == Code::ok);
    CHECK(side.peer.recv(2, {}).wait() == Code::ok);
    CHECK(window.memory.fault(1) == "");

    auto send = side.peer.send(3, Gather(std::span(list).first(2)));
    const std::array<MutableBytes, 2> in = {whole.bytes().first(large + 5), window.memory.bytes().first(large - 5)};
    for (const MutableBytes piece : in) wipe(piece);
    CHECK(side.peer.recv(3, Scatter(in)).wait() == Code::ok);
    CHECK(has_pattern(in[0], 1));
    CHECK(are_equal(in[1], Bytes(host).subspan(5)));
    CHECK(send.wait() == Code::ok);
    side.sync();
  });
}

TEST_CASE("an address that was freed and is in use again reaches its new pages") {
  run_both_on_gpus([](Side& side) {
    // It stands for the program's own allocator.
    const Context allocator;
    Memory allocation = allocator.allocate(2 * large, device);
    const MutableBytes bytes = allocation.bytes();
    const Memory registered = side.context.register_memory(bytes, device);
    for (const std::uint64_t seed : {1, 2}) {
      fill(bytes.first(large), seed);
      auto send = side.peer.send(1, bytes.first(large));
      CHECK(side.peer.recv(1, bytes.last(large)).wait() == Code::ok);
      CHECK(send.wait() == Code::ok);
      CHECK(has_pattern(bytes.last(large), seed));
      allocation = {};
      allocation = allocator.allocate(2 * large, device);
      REQUIRE(allocation.bytes().data() == bytes.data());
    }
  });
}

TEST_CASE("a call takes device memory as its request, its reply and what it lends") {
  run_on_gpus(
      [](Side& side) {
        rpc::Service service(*side.worker);
        service.handle("copy", [](const rpc::Call& call) {
          CHECK(has_pattern(call.request(), 1));
          call.reply(Buffer(call.request().size(), 2).bytes());
        });
        service.handle("lend", [](rpc::Call call) -> Task<> {
          CHECK(has_pattern(call.request(), 1));
          const auto buffer = std::make_shared<Buffer>(call.lent_size(0));
          co_await call.read(0, buffer->bytes());
          co_await call.write(1, buffer->bytes());
          call.reply(buffer->bytes(), buffer);
        });
        service.serve(side.peer);
        side.sync();
      },
      [](Side& side) {
        rpc::Client client(*side.worker, side.peer);
        for (const std::size_t size : {std::size_t{8}, std::size_t{3000}, large}) {
          CAPTURE(size);
          Buffer request(size, 1);
          Buffer reply(size);
          CHECK(client.call("copy", request.bytes(), {.reply_into = reply.bytes()}).wait() == Code::ok);
          CHECK(reply.fault(2) == "");
          Buffer source(size, 3);
          Buffer sink(size);
          const std::array lent = {rpc::readable(source.bytes()), rpc::writable(sink.bytes())};
          CHECK(client.call("lend", request.bytes(), lent, {.reply_into = reply.bytes()}).wait() == Code::ok);
          CHECK(sink.fault(3) == "");
          CHECK(reply.fault(3) == "");
        }
        side.sync();
      });
}

TEST_CASE("a reply from device memory that comes after its worker has gone is dropped untouched") {
  run_on_gpus(
      [](Side& side) {
        std::vector<rpc::Call> calls;
        rpc::Service service(*side.worker);
        service.handle("wait", [&](const rpc::Call& call) { calls.push_back(call); });
        service.serve(side.peer);
        side.progress_until([&] { return calls.size() == 2; });
        side.worker.reset();
        const auto reply = std::make_shared<Buffer>(8);
        calls[0].reply(reply->bytes());
        calls[1].reply(reply->bytes(), reply);
      },
      [](Side& side) {
        rpc::Client client(*side.worker, side.peer);
        auto first = client.call("wait", {});
        CHECK(!client.call("wait", {}).wait().ok());
        CHECK(!first.wait().ok());
        (void)side.ending();
      });
}

}  // namespace heddle::test
