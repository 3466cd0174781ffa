// Cross-memory attach: when a read counts, and when it is chosen.
#include <sys/uio.h>

#include <algorithm>

#include "cross_memory.hpp"
#include "shm/rig.hpp"

namespace heddle::test {
namespace {

const Overrides always_attach = {{"shm.cross_memory", "on"}};

/// Says so if the host refuses, and in CI fails then.
bool may_attach(Side& side) {
  char byte = 0;
  const iovec here{&byte, 1};
  const iovec there{reinterpret_cast<void*>(side.trade(reinterpret_cast<std::uintptr_t>(&byte))), 1};
  const bool works = ::process_vm_readv(side.trade(::getpid()), &here, 1, &there, 1, 0) == 1;
  if (side.trade(works) && works) return true;
  MESSAGE("SKIP: this host refuses cross-memory attach");
  CHECK(std::getenv("CI") == nullptr);
  return false;
}

bool has_late_bytes(Buffer& buffer) { return !std::ranges::search_n(buffer.bytes(), 8, std::byte{0xee}).empty(); }

}  // namespace

TEST_CASE("a receive reads by attach without its sender's progress, but not once the send has been given up") {
  for (const bool is_allocated : {false, true}) {
    CAPTURE(is_allocated);
    run_pair(
        [is_allocated](Side& side) {
          if (!may_attach(side)) return;
          Buffer ordinary(large);
          const Memory allocated = side.context.allocate(large);
          const MutableBytes data = is_allocated ? allocated.bytes() : ordinary.bytes();
          fill(data, 1);
          auto first = side.peer.send(1, data);
          auto second = side.peer.send(2, data);
          side.sync_idle();
          CHECK(first.wait() == Code::ok);
          side.peer.abort();
          CHECK(second.wait() == Code::aborted);
          std::ranges::fill(data, std::byte{0xee});
          side.sync_idle();
          (void)side.ending();
        },
        [](Side& side) {
          if (!may_attach(side)) return;
          Buffer in(large);
          CHECK(side.peer.recv(1, in.bytes()).wait_for(30s) == Code::ok);
          CHECK(in.fault(1) == "");
          CHECK(side.peer.probe(2).wait() == Code::ok);
          Buffer late(900'000);  // so that one read takes all
          auto receive = side.peer.recv(2, late.bytes());
          side.sync_idle();
          side.sync_idle();
          CHECK(receive.wait() == Code::peer_lost);
          CHECK(!has_late_bytes(late));
          (void)side.ending();
        },
        always_attach);
  }
}

TEST_CASE("a get reads nothing by attach after an abort, though its region lives") {
  run_pair(
      [](Side& side) {
        Buffer source(100'000, 1);
        Region region = side.worker->expose(source.bytes(), Access::read);
        side.trade_keys(region.key_for(side.peer));
        side.sync_idle();
        side.peer.abort();
        CHECK(side.ending() == Code::aborted);
        side.sync_idle();
        side.sync_idle();
      },
      [](Side& side) {
        const Key key = side.trade_keys({});
        Buffer in(key.size());
        auto get = side.peer.get(in.bytes(), key);
        side.sync_idle();
        side.sync_idle();
        CHECK(get.wait() == Code::peer_lost);
        CHECK(in.is_blank());
        side.sync_idle();
        (void)side.ending();
      },
      always_attach);
}

TEST_CASE("a get reads nothing by attach from a region that was destroyed, though the memory is exposed again") {
  run_pair(
      [](Side& side) {
        Buffer source(100'000, 1);
        Region region = side.worker->expose(source.bytes(), Access::read);
        side.trade_keys(region.key_for(side.peer));
        side.sync_idle();
        region = {};
        std::ranges::fill(source.bytes(), std::byte{0xee});
        region = side.worker->expose(source.bytes(), Access::read);
        (void)region.key_for(side.peer);
        side.sync();
        CHECK(side.ending() == Mentions{"a get of 100000 bytes is not within a live region"});
      },
      [](Side& side) {
        const Key key = side.trade_keys({});
        side.sync_idle();
        side.sync_idle();
        Buffer in(key.size());
        CHECK(side.peer.get(in.bytes(), key).wait() == Code::access_denied);
        CHECK(in.is_blank());
        (void)side.ending();
      },
      always_attach);
}

TEST_CASE("the quicker method is taken for each size, also after it has changed, and one slow read changes nothing") {
  using shm::ReadTuner;
  ReadTuner tuner;
  // How many of 1,000 reads go by attach, if those take that long and the others 100 us.
  const auto reads_by_attach = [&](std::size_t length, std::chrono::microseconds attach_time) {
    int count = 0;
    for (int i = 0; i < 1000; ++i) {
      const ReadTuner::Method method = tuner.choose(length);
      tuner.note(method, length, method == ReadTuner::by_attach ? attach_time : 100us);
      count += method == ReadTuner::by_attach ? 1 : 0;
    }
    return count;
  };
  CHECK(reads_by_attach(1 << 20, 50us) > 970);
  CHECK(reads_by_attach(20'000, 200us) < 30);
  tuner.note(ReadTuner::by_attach, 1 << 20, 1s);
  CHECK(reads_by_attach(1 << 20, 50us) > 980);
  CHECK(reads_by_attach(1 << 20, 200us) < 30);
  CHECK(reads_by_attach(1 << 20, 50us) > 900);
}

}  // namespace heddle::test
