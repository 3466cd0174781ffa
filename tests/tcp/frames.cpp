// What the provider makes of a peer's bytes, and what it writes.
#include <algorithm>
#include <array>

#include "tcp/rig.hpp"

namespace heddle::test {
namespace {

void check_fails(TcpRig& rig, heddle_cause cause, const char* why) {
  rig.until([&] { return !rig.failure.empty(); });
  CHECK(rig.cause == cause);
  CHECK(rig.failure == Mentions{why});
  rig.calls.disconnect(rig.connection);
  rig.until([&] { return rig.is_released; });
}

/// Sends until the kernel takes no more, and then some. Gives the copies that are sent from.
std::vector<std::string*> overfill(TcpRig& rig, std::string_view body) {
  const int small = 32 << 10;
  REQUIRE(::setsockopt(rig.socket.descriptor, SOL_SOCKET, SO_SNDBUF, &small, sizeof small) == 0);
  rig.peer_reads = false;
  std::vector<std::string*> sent;
  while (sent.size() < rig.completed + 10) {
    sent.push_back(&rig.send(body));
    rig.poll();
  }
  return sent;
}

}  // namespace

TEST_CASE_FIXTURE(TcpRig, "frames of every kind arrive whole, wherever the stream is cut") {
  std::string memory = counting(40);
  const heddle_registration key = *offer(memory);
  const std::string before = frame(message, counting(21)) + frame(control, "close");
  const std::string after = frame(message, "") + frame(message, counting(3));
  const std::string stream = before + read_request(key, 3, 30) + frame(reply, counting(17)) + after;
  // The last round cuts at all bytes.
  for (std::size_t cut = 1; cut <= stream.size(); ++cut) {
    CAPTURE(cut);
    std::string landed(17, ' ');
    REQUIRE(start_read(landed) == HEDDLE_OK);
    if (cut < stream.size()) feed(stream.substr(0, cut)), feed(stream.substr(cut));
    for (std::size_t at = 0; cut == stream.size() && at < cut; ++at) feed(stream.substr(at, 1));
    const std::string answers = read_request({.remote_key = 7}, 5, 17) + frame(reply, memory.substr(3, 30));
    until([&] { return heard.size() >= answers.size() && completed == cut; });
    CHECK(std::exchange(delivered, "") == before + after);
    CHECK(std::exchange(heard, "") == answers);
    CHECK(landed == counting(17));
  }
}

TEST_CASE_FIXTURE(TcpRig, "the longest frames arrive among more short ones than a poll can report") {
  std::string stream;
  for (const std::size_t length : {longest_message, std::size_t{65'533}, longest_message, std::size_t{20'000}}) {
    for (std::size_t count = 0; count < 30; ++count) stream += frame(message, counting(count));
    stream += frame(message, counting(length)) + frame(control, counting(longest_control));
  }
  feed(stream);
  until([&] { return delivered.size() >= stream.size(); });
  CHECK((delivered == stream));
}

TEST_CASE("a frame of an unknown kind or an impossible length fails its connection, after what came before") {
  for (const std::string& nonsense :
       {frame_header(0, 0), frame_header(5, 1), frame_header(255, 0xffffff), frame_header(message, longest_message + 1),
        frame_header(control, longest_control + 1), frame_header(read, 23), frame_header(read, 25),
        frame_header(reply, 0), frame(reply, "unasked")}) {
    TcpRig rig;
    rig.feed(frame(message, "before") + nonsense + frame(message, "after"));
    check_fails(rig, HEDDLE_CAUSE_NONSENSE, "unknown kind, of an impossible length, or out of turn");
    CHECK(rig.delivered == frame(message, "before"));
  }
}

TEST_CASE("a reply of another length than was asked for writes nothing") {
  for (const std::size_t length : {9, 11}) {
    TcpRig rig;
    std::string landed(10, ' ');
    REQUIRE(rig.start_read(landed) == HEDDLE_OK);
    rig.feed(frame(reply, counting(length)));
    check_fails(rig, HEDDLE_CAUSE_NONSENSE, "impossible length");
    CHECK(landed == std::string(10, ' '));
    CHECK(rig.returned == 1);
  }
}

TEST_CASE_FIXTURE(TcpRig, "a peer that hangs up within a reply is lost, and the read comes back unfinished") {
  std::string landed(10, ' ');
  REQUIRE(start_read(landed) == HEDDLE_OK);
  feed(frame(reply, counting(10)).substr(0, 13));
  ::shutdown(peer.descriptor(), SHUT_WR);
  check_fails(*this, HEDDLE_CAUSE_PEER_LOST, "hung up");
  CHECK(completed == 0);
  CHECK(returned == 1);
}

TEST_CASE("a read with a wrong key, or out of range, gets no byte") {
  struct Trespass {
    std::uint64_t key_change, offset, length;
  };
  for (const Trespass& each : std::to_array<Trespass>(
           {{1ULL << 32, 0, 1}, {1, 0, 1}, {1 << 30, 0, 1}, {0, 0, 101}, {0, 100, 1}, {0, ~0ULL, 2}, {0, 0, 0}})) {
    TcpRig rig;
    std::string memory = counting(100);
    heddle_registration key = *rig.offer(memory);
    key.remote_key ^= each.key_change;
    rig.feed(read_request(key, each.offset, each.length));
    check_fails(rig, HEDDLE_CAUSE_TRESPASS, "what it was not offered");
    CHECK(rig.socket.bytes_sent == 0);
  }
}

TEST_CASE_FIXTURE(TcpRig, "memory that is not offered for reading, or no longer, cannot be read") {
  std::string memory = counting(100);
  heddle_registration* registration = nullptr;
  SUBCASE("never") { registration = offer(memory, HEDDLE_ACCESS_LOCAL_WRITE); }
  if (!registration) registration = offer(memory);
  const heddle_registration key = *registration;
  SUBCASE("released") { calls.deregister(registration); }
  SUBCASE("released, and offered again") { calls.deregister(registration), offer(memory); }
  feed(read_request(key, 0, 1));
  check_fails(*this, HEDDLE_CAUSE_TRESPASS, "what it was not offered");
  CHECK(socket.bytes_sent == 0);
}

TEST_CASE_FIXTURE(TcpRig, "a peer may not read too much at once") {
  std::string memory(longest_read + 1, 'x');
  const heddle_registration key = *offer(memory);
  SUBCASE("in one read") { feed(read_request(key, 0, memory.size())); }
  SUBCASE("in reads whose replies it does not take") {
    socket.room = 0;
    for (std::size_t count = 0; count < most_reads; ++count) feed(read_request(key, 0, longest_read));
    poll();
    CHECK(failure == "");
    feed(read_request(key, 0, 1));
  }
  check_fails(*this, HEDDLE_CAUSE_NONSENSE, "too much at once");
}

TEST_CASE_FIXTURE(TcpRig, "a reader keeps to the limit of reads that it holds its peer to") {
  std::string landed(1, ' ');
  for (std::size_t count = 0; count < most_reads; ++count) REQUIRE(start_read(landed) == HEDDLE_OK);
  CHECK(start_read(landed) == HEDDLE_FULL);
  feed(frame(reply, "x"));
  CHECK(start_read(landed) == HEDDLE_OK);
}

TEST_CASE_FIXTURE(TcpRig, "no more is sent of memory that is released while a peer reads it") {
  std::string memory(1000, 'x');
  heddle_registration* const registration = offer(memory);
  socket.room = 104;
  feed(read_request(*registration, 0, memory.size()));
  until([&] { return socket.room == 0; });
  calls.deregister(registration);
  std::ranges::fill(memory, '!');
  socket.room = SIZE_MAX;
  check_fails(*this, HEDDLE_CAUSE_TRESPASS, "still reading");
  until([&] { return peer.has_ended(); });
  CHECK(heard == frame_header(reply, 1000) + std::string(100, 'x'));
}

TEST_CASE_FIXTURE(TcpRig, "a lone send goes at once, and a burst in fewer system calls than it has sends") {
  const std::string body = counting(24);
  send(body);
  CHECK(socket.bytes_sent == 4 + body.size());
  // A thread that loses its CPU between two sends has made no burst.
  std::size_t posted = 1;
  until([&] {
    const std::size_t calls_before = socket.sends;
    for (int count = 0; count < 50; ++count, ++posted) send(body);
    until([&] { return completed == posted; });
    CHECK(socket.bytes_sent == posted * (4 + body.size()));
    return socket.sends - calls_before < 50;
  });
}

TEST_CASE_FIXTURE(TcpRig, "a send completes only once its last byte is written") {
  const std::string body = counting(24);
  const std::string one = frame(message, body);
  socket.room = 0;
  for (int count = 0; count < 3; ++count) send(body);
  for (std::size_t allowed = 1; allowed <= 3 * one.size(); ++allowed) {
    socket.room = 1;
    until([&] { return heard.size() == allowed; });
    poll();
    CHECK(completed == allowed / one.size());
  }
  CHECK(heard == one + one + one);
}

TEST_CASE_FIXTURE(TcpRig, "last words outlast a disconnect with a full socket, which closes once they have gone") {
  const std::string body = counting(50'001);
  const std::vector<std::string*> sent = overfill(*this, body);
  calls.send_control(connection, "goodbye", 7);
  calls.disconnect(connection);
  until([&] { return is_released; });
  CHECK(completed + returned == sent.size());
  CHECK(returned > 0);
  CHECK(!socket.is_closed);
  for (std::string* each : sent) std::ranges::fill(*each, '!');

  // Input that is left unread would reset the connection.
  peer.write(frame(message, "too late"));
  peer_reads = true;
  until([&] { return heard.ends_with("goodbye"); });
  peer.write("?");  // or it would look only at its timer's next ring
  until([&] { return socket.is_closed; });
  const std::string one = frame(message, body);
  while (heard.starts_with(one)) heard.erase(0, one.size());
  CHECK(heard == frame(control, "goodbye"));
  CHECK(delivered == "");
}

TEST_CASE("a socket whose peer never takes the last words closes after the peer's timeout") {
  TcpRig rig("100000000");
  overfill(rig, counting(50'000));
  rig.calls.send_control(rig.connection, "goodbye", 7);
  rig.calls.disconnect(rig.connection);
  CHECK(!rig.socket.is_closed);
  rig.until([&] { return rig.socket.is_closed; });
}

}  // namespace heddle::test
