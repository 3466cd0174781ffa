// A peer that writes what it likes into the connection's memory, or hands over what it should not.
#include <fcntl.h>

#include <cstring>
#include <filesystem>
#include <fstream>
#include <random>
#include <sstream>

#include "line.hpp"
#include "shm/rig.hpp"

namespace heddle::test {
namespace {

using shm::Kind;
using shm::Slot;

/// A worker that has dialled itself, and the means to forge what the dialler writes.
struct Forger {
  static constexpr std::size_t ring_size = 64 << 10;

  /// Fills the dialler's next slot.
  void forge(std::uint64_t kind, std::uint64_t length, const shm::Extra& extra, std::uint64_t lap = 1) const {
    Slot* slot = half.slots;
    while (slot->stamp != 0) ++slot;
    std::memcpy(slot->body.data(), &extra, sizeof extra);
    slot->stamp = lap * Slot::one_lap + (kind << Slot::kind_shift) + length;
  }
  Status verdict_on(Kind kind, std::uint64_t length, const shm::Extra& extra = {}, std::uint64_t lap = 1) {
    forge(static_cast<std::uint64_t>(kind), length, extra, lap);
    return victim.closed().wait_for(30s);
  }

  Context context{Settings::load().set("shm.ring_size", "64K").set("shm.cross_memory", "off")};
  Worker worker{context};
  Listener listener = worker.listen("127.0.0.1:0");
  Endpoint dialler = worker.connect(listener.address()).get();
  Endpoint victim = listener.accept().get();
  MutableBytes memory = mappings_of("heddle-shm").at(0).bytes;
  shm::Half half{memory.data(), ring_size, true};
};

std::string text_of(const char* path) { return (std::ostringstream() << std::ifstream(path).rdbuf()).str(); }

template <class Call>
std::string failure_of(Call call) try {
  call();
  return "";
} catch (const shm::Failure& failure) {
  return failure.what();
}

}  // namespace

TEST_CASE("a record that makes no sense ends the connection, and says so") {
  const Mentions nonsense{"nonsense into the shared ring"};
  CHECK(Forger().verdict_on(Kind::short_message, 16, {}, 2) == nonsense);
  CHECK(Forger().verdict_on(Kind::short_message, 57) == nonsense);
  CHECK(Forger().verdict_on(Kind::short_write, 41) == nonsense);
  CHECK(Forger().verdict_on(static_cast<Kind>(9), 0) == Code::protocol_error);
  CHECK(Forger().verdict_on(Kind::wide_message, shm::most_wide * sizeof(Slot::body) + 1) == nonsense);
  CHECK(Forger().verdict_on(Kind::message, 65, {.position = Forger::ring_size - 64}) == nonsense);
  CHECK(Forger().verdict_on(Kind::data, 8) == Mentions{"data that was not asked for"});
  CHECK(Forger().verdict_on(Kind::ask, 0) == Mentions{"an empty one"});
  CHECK(Forger().verdict_on(Kind::short_message, 15) == Mentions{"impossible size"});

  Buffer target(100);
  const shm::Extra unexposed{.address = reinterpret_cast<std::uintptr_t>(target.bytes().data()), .wanted = 8};
  CHECK(Forger().verdict_on(Kind::write, 8, unexposed) == Code::access_denied);
  CHECK(Forger().verdict_on(Kind::ask, 0, unexposed) == Code::access_denied);
  CHECK(target.is_blank());
}

TEST_CASE("a count that cannot be right ends the connection, rather than stalling it") {
  using Count = std::atomic<std::uint64_t> shm::Board::*;
  for (const Count count : {&shm::Board::slots_freed, &shm::Board::bytes_freed, &shm::Board::flushes}) {
    Forger rig;
    rig.half.board->*count = std::uint64_t{1} << 40;
    Buffer data(2 * Forger::ring_size);
    Region region = rig.worker.expose(data.bytes(), Access::write);
    const auto put = rig.victim.put(data.bytes(), region.key_for(rig.dialler));
    CHECK(rig.victim.closed().wait_for(30s) == Mentions{"nonsense into the shared ring's counts"});
  }
}

TEST_CASE("an old ask for memory that has since been freed is refused") {
  Forger rig;
  {
    const Memory memory = rig.context.allocate(large, {.kind = MemoryKind::shared});
    Buffer in(large);
    auto receive = rig.dialler.recv(1, in.bytes());
    rig.victim.send(1, memory.bytes()).get();
  }
  REQUIRE((rig.half.slots->stamp & UINT32_MAX) == stamp_of(Kind::ask));
  shm::Extra ask{};
  std::memcpy(&ask, rig.half.slots->body.data(), sizeof ask);
  CHECK(rig.verdict_on(Kind::ask, 0, ask) == Code::access_denied);
}

TEST_CASE("whatever is written into the shared memory, an abort ends each operation, and no other byte changes") {
  constexpr std::size_t size = 100'000;
  for (std::uint64_t seed = 1; seed <= 300; ++seed) {
    CAPTURE(seed);
    std::mt19937_64 random(seed);
    const auto number = [&] { return random() >> (random() % 64); };
    Forger rig;
    Buffer source(size, 1);
    Buffer target(size);
    Buffer got(size);
    Buffer received(size);
    Region readable = rig.worker.expose(source.bytes(), Access::read);
    Region writable = rig.worker.expose(target.bytes(), Access::write);
    auto receive = rig.victim.recv(1, received.bytes());
    std::array operations{rig.dialler.send(1, source.bytes()),
                          rig.dialler.put(source.bytes(), writable.key_for(rig.victim)),
                          rig.victim.get(got.bytes(), readable.key_for(rig.dialler)), rig.victim.flush()};
    // The boards and the first slots, where nearly every word means something.
    const auto words = std::span(reinterpret_cast<std::uint64_t*>(rig.memory.data()), 4096 / 8 + 20 * 8);
    for (int turn = 0; turn < 30 && mappings_of("heddle-shm").size() == 2; ++turn) {
      if (random() % 8 == 0) rig.forge(random() % 9, number() % (1 << 17), {number(), number(), number(), number()});
      for (int i = 0; i < 40; ++i) words[random() % words.size()] = number();
      rig.worker.progress();
    }
    rig.victim.abort();
    for (Operation<>& operation : operations) REQUIRE(operation.wait_for(30s) != Code::pending);
    REQUIRE(receive.wait_for(30s) != Code::pending);
    CHECK(source.fault(1) == "");
    for (Buffer* buffer : {&target, &got, &received}) {
      fill(buffer->bytes(), 1);
      CHECK(buffer->fault(1) == "");
    }
  }
}

TEST_CASE("a connection leaves no name and no open file by which a third process could reach its memory") {
  const Forger rig;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
    std::error_code ignored;
    CHECK(std::filesystem::read_symlink(entry, ignored).string().find("memfd") == std::string::npos);
  }
  CHECK(text_of("/proc/self/maps") == Mentions{"memfd:heddle-shm (deleted)"});
}

TEST_CASE("a caller that lacks the secret is passed over, and none is heard after the listener") {
  const shm::Address dialler{.name = shm::random_token(), .secret = shm::random_token()};
  shm::Line line;
  line.await(dialler.name);
  shm::Line stranger;
  stranger.call({.name = dialler.name}, shm::create_memory(4096));
  shm::Line listener;
  listener.call(dialler, shm::create_memory(8192));
  CHECK(::lseek(line.answer(dialler.secret).get(), 0, SEEK_END) == 8192);
  CHECK((!stranger.receive() && stranger.has_ended()));
  CHECK((!listener.receive() && !listener.has_ended()));
  CHECK(failure_of([&] { stranger.call(dialler, shm::create_memory(4096)); }) == Mentions{"on another host"});
}

TEST_CASE("memory that is too short, or could be cut short, is not mapped") {
  CHECK(failure_of([] { shm::map_shared(shm::create_memory(8192), 8192, true); }) == "");
  CHECK(failure_of([] { shm::map_shared(shm::create_memory(8191), 8192, true); }) == Mentions{"sealed memory"});
  const shm::Descriptor unsealed(::memfd_create("test", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  REQUIRE(::ftruncate(unsealed.get(), 8192) == 0);
  CHECK(failure_of([&] { shm::map_shared(unsealed, 8192, true); }) == Mentions{"sealed memory"});
  CHECK(::ftruncate(shm::create_memory(8192).get(), 0) != 0);
}

}  // namespace heddle::test
