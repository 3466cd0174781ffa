// What a peer can do with a segment if it goes round its library: only what it was given, and only for so long.
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <filesystem>

#include "shm/offer.hpp"

namespace heddle::test {
namespace {

constexpr std::size_t odd_size = (2 << 20) + 100;

bool holds_only(Bytes bytes, int value) { return std::ranges::count(bytes, std::byte(value)) == std::ssize(bytes); }

/// A second mapping of the segment's pages, which the library does not know of.
MutableBytes map_again() {
  const MutableBytes first = mappings_of("heddle-segment").at(0).bytes;
  void* const second = ::mremap(first.data(), 0, first.size(), MREMAP_MAYMOVE);
  REQUIRE(second != MAP_FAILED);
  return {static_cast<std::byte*>(second), first.size()};
}

std::vector<int> segment_descriptors() {
  std::vector<int> found;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
    std::error_code ignored;
    if (std::filesystem::read_symlink(entry, ignored).string() == Mentions{"heddle-segment"}) {
      found.push_back(std::stoi(entry.path().filename()));
    }
  }
  return found;
}

enum class Withdrawal : std::uint8_t { revoke, destroy_region, abort, close };

void withdraw(Side& side, Offered& offered, Withdrawal way) {
  if (way == Withdrawal::revoke) offered.region.revoke().get();
  if (way == Withdrawal::destroy_region) offered.region = {};
  if (way == Withdrawal::abort) side.peer.abort();
  if (way == Withdrawal::close) side.peer.close().get();
  if (way == Withdrawal::abort || way == Withdrawal::close) (void)side.ending();
}

}  // namespace

TEST_CASE("a mapping that a peer keeps reaches nothing once the region or the connection has ended") {
  using enum Withdrawal;
  for (const Access access : {Access::read, Access::read_write}) {
    for (const Withdrawal way : {revoke, destroy_region, abort, close}) {
      CAPTURE(access);
      CAPTURE(way);
      run_pair(
          [=](Side& side) {
            Offered offered(side, odd_size, access);
            side.sync();
            withdraw(side, offered, way);
            CHECK(has_pattern(offered.memory.bytes(), 1));
            fill(offered.memory.bytes().first(odd_size / 2), 2);
            const std::vector before(offered.memory.bytes().begin(), offered.memory.bytes().end());
            side.sync();
            side.sync();
            CHECK(std::ranges::equal(offered.memory.bytes(), before));
          },
          [=](Side& side) {
            (void)take_offer(side);
            const MutableBytes kept = map_again();
            CHECK(has_pattern(kept.first(odd_size), 1));
            CHECK(holds_only(kept.subspan(odd_size), 0));
            CHECK((::mprotect(kept.data(), 1, PROT_READ | PROT_WRITE) == 0) == (access == Access::read_write));
            side.sync();
            side.sync();
            CHECK(holds_only(kept.first(odd_size), 0));
            if (access == Access::read_write) fill(kept.first(odd_size), 3);
            side.sync();
            if (way == abort || way == close) (void)side.ending();
          });
    }
  }
}

TEST_CASE("a segment that is freed before its region shows a peer nothing") {
  run_pair(
      [](Side& side) {
        Offered offered(side, odd_size, Access::read);
        side.sync();
        offered.memory = {};
        side.sync();
        side.sync();
      },
      [](Side& side) {
        (void)take_offer(side);
        const MutableBytes kept = map_again();
        side.sync();
        side.sync();
        CHECK(holds_only(kept.first(odd_size), 0));
        side.sync();
      });
}

TEST_CASE("a segment that is exposed for writing only cannot be read, and takes puts with no progress until a revoke") {
  run_pair(
      [](Side& side) {
        Offered offered(side, odd_size, Access::write);
        side.sync_idle();
        CHECK(has_pattern(offered.memory.bytes().subspan(7, large), 2));
        CHECK(has_pattern(offered.memory.bytes().last(8), 3));
        offered.region.revoke().get();
        side.sync();
        side.sync();
        CHECK(has_pattern(offered.memory.bytes().subspan(7, large), 2));
      },
      [](Side& side) {
        const Key key = take_offer(side);
        CHECK(mappings_of("heddle-segment").empty());
        REQUIRE(segment_descriptors().size() == 1);
        const int kept = ::dup(segment_descriptors().front());
        Buffer other(100, 4);
        CHECK(::pread(kept, other.bytes().data(), 100, 0) == -1);
        CHECK(::mmap(nullptr, 100, PROT_WRITE, MAP_SHARED, kept, 0) == MAP_FAILED);
        CHECK(side.peer.put(Buffer(large, 2).bytes(), key, 7).wait_for(30s) == Code::ok);
        CHECK(side.peer.put(Buffer(8, 3).bytes(), key, odd_size - 8).status() == Code::ok);
        CHECK(side.peer.flush().wait_for(30s) == Code::ok);
        side.sync_idle();
        side.sync();
        CHECK(::pwrite(kept, other.bytes().data(), 100, 7) == 100);
        side.sync();
      });
}

TEST_CASE("a segment whose peer lets go is not copied, and is mapped again") {
  // The owner waits about a second for the peer of one so large. No page of it is ever touched.
  constexpr std::size_t size = std::size_t{1} << 30;
  run_pair(
      [](Side& side) {
        Offered offered(side, size, Access::read_write, false);
        offered.region = {};
        offered.region = side.worker->expose(offered.memory.bytes(), Access::read_write);
        side.trade_keys(offered.region.key_for(side.peer));
        CHECK(side.peer.flush().wait() == Code::ok);
        side.sync();
        side.sync();
        side.peer.close().get();
        CHECK(offered.is_shared());
        CHECK(resident_bytes(offered.memory.bytes()) == 0);
        (void)side.ending();
      },
      [](Side& side) {
        (void)take_offer(side);
        (void)take_offer(side);
        CHECK(mappings_of("heddle-segment").size() == 1);
        side.sync();
        CHECK(side.ending() == Code::ok);
      });
}

TEST_CASE("a worker goes on while a segment is taken back from a peer that makes no progress") {
  // The wait for the peer of one so large is four seconds. No page of it is ever touched.
  constexpr std::size_t size = std::size_t{4} << 30;
  run_pair(
      [](Side& side) {
        const Offered offered(side, size, Access::read_write, false);
        side.sync();
        side.sync_idle();
        auto close = side.peer.close({.timeout = 1ms});
        side.progress_until([&] { return side.worker->counters().lost_connections == 1; });
        CHECK(side.worker->timer(1ms).wait() == Code::ok);
        REQUIRE(offered.is_shared());
        CHECK(!close.ready());
        side.sync_idle();
        CHECK(close.wait() == Code::timed_out);
        CHECK(offered.is_shared());
        (void)side.ending();
      },
      [](Side& side) {
        (void)take_offer(side);
        side.sync();
        side.sync_idle();
        side.sync_idle();
        (void)side.ending();
      });
}

TEST_CASE("a peer has unmapped a segment by the time that it answers the revoke") {
  run_pair(
      [](Side& side) {
        Offered offered(side, odd_size, Access::read_write);
        side.sync();
        side.sync_idle();
        auto revoke = offered.region.revoke();
        CHECK(side.peer.send(1, {}).status() == Code::ok);
        side.sync_idle();
        side.sync_idle();
        CHECK(revoke.wait() == Code::ok);
        CHECK(offered.is_shared());
        side.sync_idle();
      },
      [](Side& side) {
        (void)take_offer(side);
        side.sync();
        side.sync_idle();
        side.sync_idle();
        CHECK(side.peer.recv(1, {}).wait() == Code::ok);
        side.linger();
        CHECK(mappings_of("heddle-segment").empty());
        side.sync_idle();
        side.sync_idle();
      });
}

TEST_CASE("two peers that revoke at the same time both keep their segments") {
  run_both([](Side& side) {
    Offered offered(side, std::size_t{1} << 30, Access::read_write, false);
    side.sync_idle();
    offered.region = {};
    CHECK(offered.is_shared());
  });
}

TEST_CASE("a forked child that destroys a segment leaves its parent's bytes alone") {
  Memory memory = Context(Settings()).allocate(odd_size, {.kind = MemoryKind::shared});
  fill(memory.bytes(), 1);
  const pid_t child = ::fork();
  if (child == 0) {
    memory = {};
    ::_exit(0);
  }
  int status = -1;
  REQUIRE(::waitpid(child, &status, 0) == child);
  CHECK(status == 0);
  CHECK(has_pattern(memory.bytes(), 1));
}

TEST_CASE("a peer that leaves costs the others nothing") {
  run_pair(
      [](Side& side) {
        Offered offered(side, odd_size, Access::read_write);
        Endpoint second = side.listener.accept().get();
        (void)offered.region.key_for(second);
        side.sync();
        side.sync_idle();
        CHECK(second.closed().wait() != Code::ok);
        CHECK(offered.is_shared());
        side.sync();
      },
      [](Side& side) {
        (void)take_offer(side);
        Endpoint second = side.worker->connect(side.address).get();
        side.sync();
        side.progress_until([] { return mappings_of("heddle-segment").size() == 2; });
        second.abort();
        side.sync_idle();
        side.sync();
        CHECK(mappings_of("heddle-segment").size() == 1);
      });
}

TEST_CASE("another user's peer gains nothing by dropping its lock, or by opening the file anew" *
          doctest::skip(::geteuid() != 0)) {
  run_pair(
      [](Side& side) {
        Endpoint stranger = side.listener.accept().get();
        const Memory memory = side.context.allocate(odd_size, {.kind = MemoryKind::shared});
        Region region = side.worker->expose(memory.bytes(), Access::write);
        (void)region.key_for(stranger);
        CHECK(stranger.flush().wait() == Code::ok);
        side.sync();
        side.sync();
        region.revoke().get();
        side.sync();
        side.sync();
        CHECK(holds_only(memory.bytes(), 0));
      },
      [](Side& side) {
        constexpr uid_t nobody = 65534;
        REQUIRE(::seteuid(nobody) == 0);
        const Endpoint second = side.worker->connect(side.address).get();
        side.sync();
        REQUIRE(::seteuid(0) == 0);
        REQUIRE(segment_descriptors().size() == 1);
        const int kept = ::dup(segment_descriptors().front());
        REQUIRE(::seteuid(nobody) == 0);
        CHECK(::open(("/proc/self/fd/" + std::to_string(kept)).c_str(), O_RDONLY) == -1);
        const struct flock all = {.l_type = F_UNLCK, .l_whence = SEEK_SET};
        CHECK(::fcntl(kept, F_OFD_SETLK, &all) == 0);
        REQUIRE(::seteuid(0) == 0);
        side.sync();
        side.sync();
        CHECK(::pwrite(kept, "late", 4, 0) == 4);
        side.sync();
      });
}

}  // namespace heddle::test
