// A card that reaches the GPU. These need the software NIC and GPU.
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "common/descriptor.hpp"
#include "gpu/sides.hpp"

namespace heddle::test {
namespace {

/// Moves data into this side's GPU in every way, and says for each whether a running kernel then sees it.
std::vector<bool> what_arrives(Side& side) {
  std::vector<bool> seen;
  const auto note = [&](Buffer& buffer) {
    seen.push_back(buffer.fault(1).empty());
    side.sync();
  };
  Buffer out(large, 1);
  Buffer received(large);
  auto send = side.peer.send(1, out.bytes());
  CHECK(side.peer.recv(1, received.bytes()).wait() == Code::ok);
  CHECK(send.wait() == Code::ok);
  note(received);

  Region source = side.worker->expose(out.bytes(), Access::read);
  const Key key = side.trade_keys(source.key_for(side.peer));
  for (const std::size_t size : {std::size_t{8}, large}) {
    Buffer got(size);
    CHECK(side.peer.get(got.bytes(), key).wait() == Code::ok);
    note(got);

    Window notified(side, size);
    CHECK(side.peer.put(out.bytes().first(size), notified.key, {.notify = 2}).wait() == Code::ok);
    CHECK(side.peer.recv(2, {}).wait() == Code::ok);
    note(notified.memory);

    Window flushed(side, size);
    CHECK(side.peer.put(out.bytes().first(size), flushed.key).wait() == Code::ok);
    CHECK(side.peer.flush().wait() == Code::ok);
    side.sync();
    note(flushed.memory);
  }
  return seen;
}

/// Another vendor's memory: a file that only the card is given, and addresses that nothing backs.
class Dmabuf {
 public:
  static constexpr std::size_t size = 2 * large;
  static constexpr std::size_t offset = 4096 + 24;

  explicit Dmabuf(const Context& context) : file_(::memfd_create("dmabuf", MFD_CLOEXEC)), addresses_(size + 4096) {
    REQUIRE(::ftruncate(file_.get(), offset + size) == 0);
    REQUIRE(::mprotect(addresses_.bytes().data(), addresses_.bytes().size(), PROT_NONE) == 0);
    view_.emplace(offset + size, file_.get());
    const MutableBytes names = addresses_.bytes().subspan(24, size);
    CHECK(thrown_by([&] { (void)context.register_dmabuf(-1, offset, names); }) == Mentions{"descriptor"});
    CHECK(thrown_by([&] { (void)context.register_dmabuf(file_.get(), 0, names); }) == Mentions{"modulo"});
    CHECK(thrown_by([&] { (void)context.register_dmabuf(file_.get(), offset + 4096, names); }) == Mentions{"past"});
    memory_ = context.register_dmabuf(file_.get(), offset, names);
  }

  [[nodiscard]] MutableBytes bytes() const { return memory_.bytes(); }
  /// The same bytes, as their owner sees them.
  [[nodiscard]] MutableBytes view() const { return view_->bytes().subspan(offset); }

 private:
  Descriptor file_;
  Pages addresses_;
  std::optional<Pages> view_;
  Memory memory_;
};

}  // namespace

TEST_CASE("the direct path copies nothing, and a running kernel sees the data when the operation ends") {
  run_both_on_gpus(
      [](Side& side) {
        CHECK(what_arrives(side) == std::vector<bool>(7, true));
        CHECK(soft_gpu::counts().copies == 0);
        CHECK(side.context.memory_counters().device_staged_bytes == 0);
      },
      {{"memory.cache_budget", "0"}});
}

TEST_CASE("without its flush, the direct path would show none of that data") {
  run_both_on_gpus([](Side& side) {
    soft_gpu::ignore_flushes(true);
    CHECK(what_arrives(side) == std::vector<bool>(7, false));
  });
}

TEST_CASE("where the GPU gives no dmabuf, the same data goes through pinned buffers") {
  run_both_on_gpus([](Side& side) {
    if (side.is_server) soft_gpu::fail_next("cuMemGetHandleForAddressRange", 1000);
    CHECK(what_arrives(side) == std::vector<bool>(7, true));
    if (!side.is_server) return;
    CHECK(side.context.memory_counters().device_staged_bytes > 4 * large);
    CHECK(side.log == Mentions{"copied through pinned buffers"});
  });
}

TEST_CASE("a refusal of one send or region is logged, and leaves the rest of its memory to the card") {
  run_both_on_gpus([](Side& side) {
    const auto staged_bytes = [&] { return side.context.memory_counters().device_staged_bytes; };
    Buffer out(large, 1);
    const Window window(side, large);
    CHECK(side.peer.put(out.bytes(), window.key).wait() == Code::ok);
    if (side.is_server) {
      Region region = side.worker->expose(out.bytes(), Access::read);
      soft_gpu::fail_next("cuMemGetHandleForAddressRange");
      (void)region.key_for(side.peer);
      Buffer in(large);
      CHECK(side.peer.recv(1, in.bytes()).wait() == Code::ok);
      CHECK(in.fault(1) == "");
    } else {
      soft_gpu::fail_next("cuMemGetHandleForAddressRange");
      CHECK(side.peer.send(1, out.bytes()).wait() == Code::ok);
      CHECK(staged_bytes() == large);
    }
    CHECK(side.log == Mentions{"copied through pinned buffers"});
    const std::uint64_t before = staged_bytes();
    CHECK(side.peer.put(out.bytes(), window.key).wait() == Code::ok);
    CHECK(staged_bytes() == before);
    CHECK(side.peer.flush().wait() == Code::ok);
    side.sync();
  });
}

TEST_CASE("a flush that fails ends the receive with the cause") {
  run_both_on_gpus([](Side& side) {
    Buffer out(large, 1);
    Buffer in(large);
    soft_gpu::fail_next("cuFlushGPUDirectRDMAWrites");
    auto send = side.peer.send(1, out.bytes());
    CHECK(side.peer.recv(1, in.bytes()).wait() == Mentions{"cannot show the GPU"});
    CHECK(send.wait() == Code::ok);
  });
}

TEST_CASE("a card runs atomics on device memory") {
  run_both_on_gpus([](Side& side) {
    const Zeros word(8);
    Region region = side.worker->expose(word.bytes(), Access::read_write, {.device_atomics = true});
    const Key key = side.trade_keys(region.key_for(side.peer));
    CHECK(side.peer.fetch_add(key, 0, 5).get() == 0);
    CHECK(side.peer.swap(key, 0, large).get() == 5);
    CHECK(side.peer.flush().wait() == Code::ok);
    side.sync();
    CHECK(are_equal(word.bytes(), bytes_of(large)));
  });
}

TEST_CASE("a bare dmabuf works where a card reaches it") {
  run_both([](Side& side) {
    const Dmabuf dmabuf(side.context);
    Region region = side.worker->expose(dmabuf.bytes().last(large), Access::read_write);
    const Key key = side.trade_keys(region.key_for(side.peer));
    for (const std::size_t size : {std::size_t{8}, large}) {
      const MutableBytes out = dmabuf.bytes().first(size);
      const MutableBytes in = dmabuf.bytes().subspan(large, size);
      fill(dmabuf.view(), 1);
      auto send = side.peer.send(1, out);
      CHECK(side.peer.recv(1, in).wait() == Code::ok);
      CHECK(send.wait() == Code::ok);
      CHECK(has_pattern(dmabuf.view().subspan(large, size), 1));

      fill(dmabuf.view(), 2);
      side.sync();
      CHECK(side.peer.put(out, key, {.notify = 2}).wait() == Code::ok);
      CHECK(side.peer.recv(2, {}).wait() == Code::ok);
      CHECK(has_pattern(dmabuf.view().subspan(large, size), 2));
      wipe(dmabuf.view().first(size));
      CHECK(side.peer.get(out, key).wait() == Code::ok);
      CHECK(has_pattern(dmabuf.view().first(size), 2));
      side.sync();
    }
  });
}

TEST_CASE("a bare dmabuf works again as soon as a shortage has passed") {
  run_both([](Side& side) {
    const Dmabuf dmabuf(side.context);
    const Window window(side, large);
    rlimit usual{};
    REQUIRE(::getrlimit(RLIMIT_NOFILE, &usual) == 0);
    const rlimit none{0, usual.rlim_max};
    REQUIRE(::setrlimit(RLIMIT_NOFILE, &none) == 0);
    auto put = side.peer.put(dmabuf.bytes().first(large), window.key);
    for (int turns = 0; turns < 1000 && !put.ready(); ++turns) side.worker->progress();
    REQUIRE(::setrlimit(RLIMIT_NOFILE, &usual) == 0);
    CHECK(put.wait() == Mentions{"cannot copy the descriptor"});
    CHECK(side.peer.put(dmabuf.bytes().first(large), window.key).wait() == Code::ok);
    CHECK(side.log == Mentions{"refuses a dmabuf"});
    CHECK_FALSE(side.log == Mentions{"pinned buffers"});
    (void)side.peer.flush().wait();
    side.sync();
  });
}

TEST_CASE("a message that would have to be copied into a bare dmabuf stays for another receive") {
  run_both([](Side& side) {
    const Dmabuf dmabuf(side.context);
    auto early = side.peer.recv(1, dmabuf.bytes());
    side.sync();
    CHECK(side.peer.send(1, bytes_of(large)).wait() == Code::ok);
    CHECK(early.wait() == Mentions{"came whole"});
    CHECK(side.peer.recv(1, dmabuf.bytes()).wait() == Mentions{"came whole"});
    auto claim = side.peer.claim(1);
    Message message = claim.get();
    CHECK(message.receive_into(dmabuf.bytes()).wait() == Mentions{"came whole"});
    std::size_t word = 0;
    CHECK(message.receive_into(bytes_of(word)).wait() == Code::ok);
    CHECK(word == large);

    // Its receiver has a list, and so asks for copies.
    Buffer in(large);
    const std::array list = {in.bytes().first(5), in.bytes().subspan(5)};
    auto send = side.peer.send(2, dmabuf.bytes().first(large));
    CHECK(side.peer.recv(2, Scatter(list)).wait() == Code::withdrawn);
    CHECK(send.wait() == Mentions{"only a card"});
    side.sync();
  });
}

TEST_CASE("a bare dmabuf fails with the cause where no card reaches it") {
  for (const Overrides& overrides : {staged, Overrides{{"provider", "shm"}}, Overrides{{"provider", "tcp"}}}) {
    run_both(
        [](Side& side) {
          const Mentions cause{side.peer.info().provider == "verbs" ? "memory.direct" : "cannot give it to a card"};
          const Dmabuf dmabuf(side.context);
          Window window(side, 8 * large);
          CHECK(side.peer.send(1, dmabuf.bytes().first(8)).wait() == cause);
          CHECK(side.peer.put(dmabuf.bytes(), window.key).wait() == cause);
          CHECK(side.peer.get(dmabuf.bytes(), window.key).wait() == cause);
          Region region = side.worker->expose(dmabuf.bytes(), Access::read);
          CHECK(thrown_by([&] { (void)region.key_for(side.peer); }) == cause);
          CHECK(thrown_by([&] { side.context.copy(window.memory.bytes(), dmabuf.bytes()); }) ==
                Mentions{"only a card"});

          Buffer out(8 * large, 1);
          auto send = side.peer.send(2, out.bytes());
          CHECK(side.peer.recv(2, dmabuf.bytes()).wait() == cause);
          CHECK(side.peer.recv(2, window.memory.bytes()).wait() == Code::ok);
          CHECK(window.memory.fault(1) == "");
          CHECK(send.wait() == Code::ok);
        },
        overrides);
  }
}

}  // namespace heddle::test
