// TLS on a pair of sockets that fill up.
#include "base/tls.hpp"

#include <sys/ioctl.h>
#include <sys/socket.h>

#include <string>

#include "common/descriptor.hpp"
#include "support/checks.hpp"

namespace heddle::test {
namespace {

using detail::Tls;

struct TlsSide {
  TlsSide(int descriptor, bool is_dialler, std::uint32_t records_a_key)
      : socket(descriptor), tls(descriptor, "a secret of enough bytes", is_dialler, records_a_key) {
    const int least = 1;
    REQUIRE(::setsockopt(descriptor, SOL_SOCKET, SO_SNDBUF, &least, sizeof least) == 0);
  }

  /// Until the socket is full, in calls of two pieces. Each is a new copy, as a caller's last words are.
  void send(std::string_view all, std::size_t call_size) {
    while (sent < all.size()) {
      std::string copy(all.substr(sent, call_size));
      const std::size_t first = std::min<std::size_t>(copy.size(), 20);
      const std::array<iovec, 2> pieces{{{copy.data(), first}, {copy.data() + first, copy.size() - first}}};
      const std::ptrdiff_t count = tls.write(pieces);
      if (count == -EAGAIN) return;
      REQUIRE(count > 0);
      sent += count;
    }
  }

  /// Gives the result of the read that stopped it.
  std::ptrdiff_t receive() {
    for (std::array<char, 5000> block;;) {
      const std::array<iovec, 2> pieces{{{block.data(), 7}, {&block[7], block.size() - 7}}};
      const std::ptrdiff_t count = tls.read(pieces);
      if (count <= 0) return count;
      received.append(block.data(), count);
    }
  }

  [[nodiscard]] int waiting() const {
    int count = 0;
    REQUIRE(::ioctl(socket.get(), FIONREAD, &count) == 0);
    return count;
  }

  Descriptor socket;
  Tls tls;
  std::size_t sent = 0;
  std::string received;
};

struct TlsPair {
  explicit TlsPair(std::uint32_t records_a_key = 1 << 23)
      : near(ends[0], true, records_a_key), far(ends[1], false, records_a_key) {
    for (int round = 0; round < 3; ++round) near.tls.prove(), far.tls.prove();
    REQUIRE((near.tls.is_proven() && far.tls.is_proven()));
  }

  static std::array<int, 2> connected() {
    std::array<int, 2> made{};
    REQUIRE(::socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, made.data()) == 0);
    return made;
  }

  std::array<int, 2> ends = connected();
  TlsSide near;
  TlsSide far;
};

}  // namespace

TEST_CASE("two sides whose sockets are both full lose no byte and never wait for each other, even at a key update") {
  std::string all;
  for (int number = 0; all.size() < 100'000; ++number) all += std::to_string(number);
  for (const std::uint32_t records_a_key : {1, 2, 3, 1 << 23}) {
    for (const std::size_t call_size : {300, 3000, 40'000}) {
      CAPTURE(records_a_key);
      CAPTURE(call_size);
      TlsPair pair(records_a_key);
      for (TlsSide* side : {&pair.near, &pair.far}) side->tls.read_ahead();
      for (int round = 0; pair.near.received.size() < all.size() || pair.far.received.size() < all.size(); ++round) {
        REQUIRE(round < 1000);
        for (TlsSide* side : {&pair.near, &pair.far}) side->send(all, call_size);
        for (TlsSide* side : {&pair.near, &pair.far}) REQUIRE(side->receive() == -EAGAIN);
      }
      CHECK((pair.near.received == all && pair.far.received == all));
    }
  }
}

TEST_CASE("a key is replaced after its count of records") {
  constexpr int record = 5 + 1 + 1 + 16;  // header, one byte, its type, the tag
  constexpr int key_update = 5 + 5 + 1 + 16;
  TlsPair pair(3);
  for (int count = 1; count <= 7; ++count) {
    pair.near.send(std::string(count, 'x'), 1);
    CHECK(pair.far.waiting() == record + (count % 3 == 0 ? key_update : 0));
    CHECK(pair.far.receive() == -EAGAIN);
  }
  CHECK(pair.far.received == "xxxxxxx");
}

TEST_CASE("until it reads ahead, TLS leaves what follows a record in the socket") {
  TlsPair pair;
  pair.near.send("ready", 5);
  REQUIRE(::send(pair.near.socket.get(), "clear", 5, 0) == 5);
  std::array<char, 100> block{};
  const iovec piece{block.data(), block.size()};
  CHECK(pair.far.tls.read({&piece, 1}) == 5);
  CHECK(pair.far.waiting() == 5);
}

TEST_CASE("the records before a forged one are given, and then each read fails") {
  TlsPair pair;
  pair.far.tls.read_ahead();
  pair.near.send("true", 4);
  const std::string forged = std::string("\x17\3\3\0\x20", 5) + std::string(0x20, 'f');
  REQUIRE(::send(pair.near.socket.get(), forged.data(), forged.size(), 0) == std::ssize(forged));
  pair.near.send("true, and later", 20);
  CHECK(pair.far.receive() == -EBADMSG);
  CHECK(pair.far.receive() == -EBADMSG);
  CHECK(pair.far.received == "true");
}

TEST_CASE("a write to a peer that has gone raises no signal, and what it had sent is still read") {
  TlsPair pair;
  pair.far.send("last words", 10);
  pair.far.socket = {};
  char byte = 0;
  const iovec piece{&byte, 1};
  CHECK(pair.near.tls.write({&piece, 1}) == -EPIPE);
  CHECK(pair.near.receive() == 0);
  CHECK(pair.near.received == "last words");
}

}  // namespace heddle::test
