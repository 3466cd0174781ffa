// Moving frames: bursts, buffers, sleeping, and what is dropped.
#include <poll.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <optional>
#include <thread>

#include "rig.hpp"

namespace heddle::test {
namespace {

bool is_readable(int descriptor, std::chrono::milliseconds limit) {
  pollfd watched{.fd = descriptor, .events = POLLIN};
  return ::poll(&watched, 1, static_cast<int>(limit.count())) == 1;
}

}  // namespace

TEST_CASE("frames of every length arrive whole and in order, many times round both rings") {
  Queue sender("alpha", {.send_slots = 50, .spare_buffers = 30});
  Queue receiver("beta", {.receive_slots = 300, .spare_buffers = 0});
  const Rule rule = receiver.steer("ether type 0x88b5");
  std::uint64_t bytes = 0;
  for (std::size_t length = 60; length <= 1518;) {
    std::vector<Octets> frames;
    for (; length <= 1518 && frames.size() < 300; bytes += length++) frames.push_back(plain_frame(length, length));
    send_all(sender, frames);
    REQUIRE(receive_exactly(receiver, frames.size()) == frames);
  }
  CHECK(sender.counters().sent == 1459);
  CHECK(sender.counters().bytes_sent == bytes);
  CHECK(receiver.counters().received == 1459);
  CHECK(receiver.counters().bytes_received == bytes);
  CHECK(receiver.counters().missed == 0);
}

TEST_CASE("a queue says which port it has, by whichever name it was asked for") {
  for (const char* name : {"jumbo", "soft2"}) {
    const Queue queue(name, {.receive_slots = 4, .send_slots = 4, .spare_buffers = 0});
    const PacketInfo& info = queue.info();
    CHECK(info.provider + " " + info.device + " " + info.interface == "verbs jumbo soft2");
    CHECK(info.address == MacAddress{2, 0, 0, 0, 0, 3});
    CHECK(info.port == 1);
    CHECK(info.max_frame == 9018);
    CHECK((info.emulated && info.counts_missed));
  }
  CHECK(Queue("", {}, context_for("auto")).info().device == "alpha");
  CHECK(Queue("", {}, Context(Settings().set("verbs.device", "beta"))).info().device == "beta");
}

TEST_CASE("a short frame is padded with zeros, not with what its buffer held") {
  Queue sender("alpha", {.receive_slots = 0, .send_slots = 1, .spare_buffers = 0});
  Queue receiver("beta");
  const Rule rule = receiver.steer("any");
  send_all(sender, {plain_frame(1), plain_frame(2, 14)});
  Octets padded = plain_frame(2, 14);
  padded.resize(60);
  CHECK(receive_exactly(receiver, 2).back() == padded);
}

TEST_CASE("a packet that is allocated is zeros, whatever its buffer held") {
  Queue queue("alpha", {.receive_slots = 0, .send_slots = 1, .spare_buffers = 0});
  for (const bool sends : {false, true, false}) {
    std::array<Packet, 1> packet;
    REQUIRE(queue.allocate(packet).size() == 1);
    CHECK(std::ranges::count(packet[0].bytes(), std::byte{0}) == 1518);
    std::ranges::fill(packet[0].bytes(), std::byte{0xee});
    packet[0].resize(60);
    if (sends) CHECK(queue.send(packet).count == 1);
    REQUIRE(queue.flush(patience) == Code::ok);
  }
}

TEST_CASE("a received frame that is lengthened goes on with zeros, whatever its buffer held") {
  Queue sender("alpha");
  Queue receiver("beta", {.receive_slots = 1, .send_slots = 1, .spare_buffers = 0});
  const Rule rule = receiver.steer("any");
  // Each of the two buffers gets a long frame, then short ones: after a frame, and after what the program wrote.
  for (const std::size_t length : {1500, 1500, 100, 100, 100, 100, 200, 200}) {
    CAPTURE(length);
    Octets frame = plain_frame(1, length);
    send_all(sender, {frame});
    std::array<Packet, 1> packet;
    while (receiver.receive(packet).empty()) REQUIRE(receiver.wait_for(patience) == Code::ok);
    if (length == 1500) continue;
    frame.resize(1518);
    packet[0].resize(1518);
    CHECK(octets_of(packet[0]) == frame);
    std::ranges::fill(packet[0].bytes(), std::byte{0xee});
    packet[0].resize(60);
  }
}

TEST_CASE("a frame that has arrived is changed and sent on in its own buffer") {
  Queue origin("alpha");
  Queue echo("beta", {.receive_slots = 1, .send_slots = 1, .spare_buffers = 0});
  const std::array rules{origin.steer("any"), echo.steer("any")};
  for (std::uint32_t serial = 0; serial < 10; ++serial) {
    Octets frame = plain_frame(serial);
    send_all(origin, {frame});
    std::array<Packet, 1> packet;
    while (echo.receive(packet).empty()) REQUIRE(echo.wait_for(patience) == Code::ok);
    CHECK(reinterpret_cast<std::uintptr_t>(packet[0].bytes().data()) % 64 == 0);
    packet[0].bytes()[50] = std::byte{frame[50] = 77};
    CHECK(echo.send(packet).count == 1);
    CHECK(!packet[0]);
    CHECK(receive_exactly(origin, 1).front() == frame);
    REQUIRE(echo.flush(patience) == Code::ok);
  }
}

TEST_CASE("a full ring takes the front of a burst, and a wait finds room though another call has made it") {
  Queue queue("alpha", {.send_slots = 4});
  std::array<Packet, 6> burst;
  REQUIRE(queue.allocate(burst).size() == 6);
  const Sent sent = queue.send(burst);
  CHECK(sent.count == 4);
  CHECK(sent.status == Code::full);
  CHECK((!burst[3] && burst[4]));
  REQUIRE(queue.flush(patience) == Code::ok);
  CHECK(!queue.arm());
  CHECK(queue.arm());
  CHECK(queue.wait_for(patience) == Code::ok);
  CHECK(queue.wait_for(1ms) == Code::pending);
  CHECK(queue.send(std::span(burst).subspan(4)).status == Code::ok);
}

TEST_CASE("after an allocation that fell short, a packet that is given back is room") {
  Queue queue("alpha", {.receive_slots = 0, .send_slots = 2, .spare_buffers = 0});
  std::array<Packet, 3> burst;
  REQUIRE(queue.allocate(burst).size() == 2);
  CHECK(queue.wait_for(1ms) == Code::pending);
  CHECK(queue.arm());
  burst[0].reset();
  CHECK(!queue.arm());
  CHECK(queue.wait_for(0ms) == Code::ok);
  CHECK(queue.wait_for(0ms) == Code::pending);
}

TEST_CASE("frames that find no buffer are counted, and the queue goes on") {
  Queue sender("alpha");
  Queue receiver("beta", {.receive_slots = 8, .send_slots = 1, .spare_buffers = 1});
  const Rule rule = receiver.steer("any");
  send_all(sender, plain_frames(0, 20));
  CHECK(receiver.counters().missed == 12);
  CHECK(Queue("beta").counters().missed == 0);

  // While the program holds eight of the ten buffers, two frames can wait.
  std::array<Packet, 8> held;
  for (Packet& packet : held) {
    while (receiver.receive({&packet, 1}).empty()) REQUIRE(receiver.wait_for(patience) == Code::ok);
  }
  send_all(sender, plain_frames(100, 5));
  CHECK(receiver.counters().missed == 15);
  CHECK(receive_exactly(receiver, 2) == plain_frames(100, 2));
  for (std::uint32_t serial = 0; serial < held.size(); ++serial)
    CHECK(octets_of(held.at(serial)) == plain_frame(serial));

  held = {};
  CHECK(receiver.wait_for(0ms) == Code::pending);
  send_all(sender, plain_frames(200, 8));
  CHECK(receive_exactly(receiver, 8) == plain_frames(200, 8));
  CHECK(receiver.counters().missed == 15);
}

TEST_CASE("oversized arrivals are counted and explained, and cost none of the frames around them") {
  std::string log;
  Queue sender("alpha");
  Queue receiver("beta", {.max_frame = 100}, context_for("verbs", &log));
  const Rule rule = receiver.steer("any");
  const Octets oversized = plain_frame(0, 101);
  send_all(sender, {plain_frame(1), oversized, plain_frame(2), oversized, oversized, plain_frame(3)});
  CHECK(receive_exactly(receiver, 3) == plain_frames(1, 3));
  CHECK(receiver.counters().oversized == 3);
  CHECK(log == "beta dropped a frame that is longer than its packet queue's max_frame of 100 bytes");
}

TEST_CASE("a queue that an oversized arrival stops goes on with its rules and all its buffers") {
  Queue sender("alpha");
  Queue receiver("jumbo", {.receive_slots = 200, .send_slots = 1, .spare_buffers = 0, .max_frame = 100});
  const Rule rule = receiver.steer("any");
  for (std::uint32_t round = 1; round <= 3; ++round) {
    send_all(sender, {plain_frame(round), plain_frame(0, 101)});
    CHECK(receive_exactly(receiver, 1).front() == plain_frame(round));
    for (int tries = 0; tries < 3000 && receiver.counters().oversized < round; ++tries) {
      REQUIRE(receiver.wait_for(10ms) == Code::pending);
    }
    CHECK(receiver.counters().oversized == round);
    // Frames are lost until the queue has learnt that it was stopped.
    for (int tries = 0; tries < 3000 && receiver.wait_for(10ms) == Code::pending; ++tries) {
      send_all(sender, {plain_frame(round)});
    }
    for (std::array<Packet, 10> probes; !receiver.receive(probes).empty() || receiver.wait_for(20ms).ok();) probes = {};
    send_all(sender, plain_frames(0, 200));
    CHECK(receive_exactly(receiver, 200) == plain_frames(0, 200));
  }
}

TEST_CASE("the descriptor is quiet until a frame comes, and arming refuses while one waits") {
  Queue sender("alpha");
  Queue receiver("beta");
  const Rule rule = receiver.steer("any");
  for (std::uint32_t serial = 0; serial < 3; ++serial) {
    REQUIRE(receiver.arm());
    // The last frame's event may be on its way still.
    if (is_readable(receiver.descriptor(), 20ms)) REQUIRE(receiver.arm());
    CHECK(!is_readable(receiver.descriptor(), 20ms));
    send_all(sender, plain_frames(serial, 1));
    REQUIRE(is_readable(receiver.descriptor(), patience));
    CHECK(!receiver.arm());
    CHECK(!receiver.arm());
    CHECK(receive_exactly(receiver, 1) == plain_frames(serial, 1));
  }
}

TEST_CASE("a wait that never spins misses no frame") {
  const Context sleepy(Settings().set("wait.spin", "0us"));
  Queue origin("alpha", {}, sleepy);
  Queue echo("beta", {}, sleepy);
  const std::array rules{origin.steer("any"), echo.steer("any")};
  constexpr std::uint32_t rounds = 500;
  const std::jthread other([&] {
    for (std::uint32_t serial = 0; serial < rounds; ++serial) {
      std::array<Packet, 1> packet;
      if (!echo.wait_for(patience).ok() || !echo.send(echo.receive(packet)).status.ok()) return;
    }
  });
  for (std::uint32_t serial = 0; serial < rounds; ++serial) {
    const auto start = std::chrono::steady_clock::now();
    send_all(origin, plain_frames(serial, 1));
    REQUIRE(receive_exactly(origin, 1) == plain_frames(serial, 1));
    // A wait that slept through its event would still find the frame at its deadline.
    REQUIRE(std::chrono::steady_clock::now() - start < patience);
  }
}

TEST_CASE("a forked child does not inherit the buffers") {
  Queue queue("alpha");
  std::array<Packet, 1> packet;
  REQUIRE(queue.allocate(packet).size() == 1);
  std::byte* const buffer = packet[0].bytes().data();
  std::byte* const page = buffer - reinterpret_cast<std::uintptr_t>(buffer) % ::getpagesize();
  const auto is_mapped = [&] { return ::msync(page, 1, MS_ASYNC) == 0; };
  const pid_t child = ::fork();
  if (child == 0) ::_exit(is_mapped() ? 1 : 0);
  int status = -1;
  REQUIRE(::waitpid(child, &status, 0) == child);
  CHECK(status == 0);
  CHECK(is_mapped());
}

TEST_CASE("packets and rules outlive their queue, which leaves no rule or descriptor behind") {
  Queue sender("alpha");
  Queue rest("beta");
  const Rule leftovers = rest.steer("all-default");
  const auto descriptors = [] { return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {}); };
  const auto before = descriptors();
  std::optional<Queue> queue(std::in_place, "beta");
  const Rule rule = queue->steer("any");
  send_all(sender, plain_frames(1, 2));
  std::array<Packet, 1> kept;
  while (queue->receive(kept).empty()) REQUIRE(queue->wait_for(patience) == Code::ok);
  queue.reset();

  CHECK(descriptors() == before);
  send_all(sender, plain_frames(3, 1));
  CHECK(receive_exactly(rest, 1) == plain_frames(3, 1));
  CHECK(octets_of(kept[0]) == plain_frame(1));
}

}  // namespace heddle::test
