// A peer that writes what it likes into the connection's memory, or hands over what it should not.
#include <fcntl.h>

#include <cstring>
#include <filesystem>
#include <fstream>
#include <random>
#include <sstream>

#include "peer_socket.hpp"
#include "shm/rig.hpp"

namespace heddle::test {
namespace {

using shm::Kind;
using shm::stamp_of;
using Words = std::array<std::uint64_t, 3>;

std::uint64_t word_at(const std::byte* place) { return *reinterpret_cast<const shm::Stamp*>(place); }

/// A worker that has dialled itself, and the means to forge what the dialler writes.
struct Forger {
  static constexpr std::size_t ring_size = 64 << 10;

  /// Writes a record into each empty line near the start of the dialler's ring, one of which the victim reads next. The
  /// words are its header, and the start of its payload.
  void forge(std::uint64_t stamp, const Words& words) const {
    for (std::size_t line = 0; line < 20; ++line) {
      std::byte* const record = &half.ring[line * shm::cache_line];
      if (word_at(record) != 0) continue;
      std::memcpy(record + sizeof stamp, &words, sizeof words);
      std::memcpy(record, &stamp, sizeof stamp);
    }
  }
  Status verdict_on(std::uint64_t stamp, const Words& words = {}) {
    forge(stamp, words);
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
  CHECK(Forger().verdict_on(stamp_of(static_cast<Kind>(7), 0)) == Code::protocol_error);
  CHECK(Forger().verdict_on(stamp_of(Kind::message, 0) + (std::uint64_t{1} << 40)) == nonsense);
  CHECK(Forger().verdict_on(UINT64_MAX) == nonsense);
  CHECK(Forger().verdict_on(stamp_of(Kind::wrap, 1)) == nonsense);
  for (const Kind kind : {Kind::message, Kind::write, Kind::read_response}) {
    CHECK(Forger().verdict_on(stamp_of(kind, 0) - 1) == nonsense);
    // It would leave no line for the next stamp.
    CHECK(Forger().verdict_on(stamp_of(kind, Forger::ring_size + shm::short_reserve - shm::cache_line)) == nonsense);
  }
  CHECK(Forger().verdict_on(stamp_of(Kind::read_response, 8)) == Mentions{"data that was not asked for"});
  CHECK(Forger().verdict_on(stamp_of(Kind::read_request, 8)) == Mentions{"an empty one"});
  CHECK(Forger().verdict_on(stamp_of(Kind::read_request, 0), {0, 0, 8}) == Mentions{"an empty one"});

  Buffer target(100);
  const Words unexposed{0, reinterpret_cast<std::uintptr_t>(target.bytes().data()), 8};
  CHECK(Forger().verdict_on(stamp_of(Kind::write, 8), unexposed) == Code::access_denied);
  CHECK(Forger().verdict_on(stamp_of(Kind::read_request, 8), unexposed) == Code::access_denied);
  CHECK(target.is_blank());
}

TEST_CASE("a ring that wraps for ever does not hold up the worker") {
  Forger rig;
  rig.forge(stamp_of(Kind::wrap, 0), {});
  CHECK(rig.worker.progress() != 0);
  rig.victim.abort();
  CHECK(rig.victim.closed().wait_for(30s) == Code::aborted);
}

TEST_CASE("a count that cannot be right ends the connection, rather than stalling it") {
  for (const bool flushes : {false, true}) {
    Forger rig;
    Buffer data(flushes ? 1 : 2 * Forger::ring_size);
    Region region = rig.worker.expose(data.bytes(), Access::write);
    const Key key = region.key_for(rig.dialler);
    if (flushes) rig.victim.put(data.bytes(), key).get();
    const auto waiting = flushes ? rig.victim.flush() : rig.victim.put(data.bytes(), key);
    // Before each poll, since the real dialler mends it.
    for (int turn = 0; turn < 10 && !rig.victim.closed().ready(); ++turn) {
      rig.half.control->freed = std::uint64_t{1} << 40;
      rig.worker.progress();
    }
    CHECK(rig.victim.closed().wait_for(30s) == Mentions{"nonsense into the shared ring's counts"});
  }
}

TEST_CASE("an old read request for memory that has since been freed is refused") {
  Forger rig;
  Words request{};
  {
    const Memory memory = rig.context.allocate(large, {.kind = MemoryKind::shared});
    Buffer in(large);
    auto receive = rig.dialler.recv(1, in.bytes());
    auto send = rig.victim.send(1, memory.bytes());
    for (int turn = 0; turn < 100 && word_at(rig.half.ring.data()) == 0; ++turn) rig.worker.progress();
    REQUIRE(word_at(rig.half.ring.data()) == stamp_of(Kind::read_request, 8));
    std::memcpy(&request, &rig.half.ring[sizeof(shm::Stamp)], sizeof request);
    send.get();
  }
  CHECK(rig.verdict_on(stamp_of(Kind::read_request, 8), request) == Code::access_denied);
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
    // The control blocks and the first records, where nearly every word means something.
    const auto words = std::span(reinterpret_cast<std::uint64_t*>(rig.memory.data()), 4096 / 8 + 20 * 8);
    for (int turn = 0; turn < 30 && mappings_of("heddle-shm").size() == 2; ++turn) {
      if (random() % 8 == 0)
        rig.forge(stamp_of(static_cast<Kind>(random() % 8), number() % (1 << 17)), {number(), number(), number()});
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
  shm::PeerSocket socket;
  socket.listen(dialler.name);
  shm::PeerSocket stranger;
  stranger.connect({.name = dialler.name}, shm::create_memory(4096));
  shm::PeerSocket listener;
  listener.connect(dialler, shm::create_memory(8192));
  CHECK(::lseek(socket.accept(dialler.secret).get(), 0, SEEK_END) == 8192);
  CHECK((!stranger.receive() && stranger.has_ended()));
  CHECK((!listener.receive() && !listener.has_ended()));
  CHECK(failure_of([&] { stranger.connect(dialler, shm::create_memory(4096)); }) == Mentions{"on another host"});
}

TEST_CASE("memory that is too short, or could be cut short, is not mapped") {
  CHECK(failure_of([] { shm::map_shared(shm::create_memory(8192), 8192, true); }) == "");
  CHECK(failure_of([] { shm::map_shared(shm::create_memory(8191), 8192, true); }) == Mentions{"sealed memory"});
  const Descriptor unsealed(::memfd_create("test", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  REQUIRE(::ftruncate(unsealed.get(), 8192) == 0);
  CHECK(failure_of([&] { shm::map_shared(unsealed, 8192, true); }) == Mentions{"sealed memory"});
  CHECK(::ftruncate(shm::create_memory(8192).get(), 0) != 0);
}

}  // namespace heddle::test
