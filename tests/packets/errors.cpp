// What cannot be done says why.
#include <array>

#include "rig.hpp"

namespace heddle::test {
namespace {

void expect_failure(const Status& status, Code code, const std::string& cause) {
  CHECK(status == code);
  CHECK(status == Mentions{cause});
}

Status opening(const char* device, const PacketOptions& options = {}, const Context& context = context_for()) {
  return thrown_by([&] { const Queue queue(device, options, context); });
}

Status steering(PacketQueue& queue, const auto& rule) {
  return thrown_by([&] { const Rule made = queue.steer(rule); });
}

}  // namespace

TEST_CASE("a provider, device or port that cannot steer is refused with the cause") {
  using enum Code;
  expect_failure(opening("", {}, context_for("shm")), provider_unavailable,
                 "needs the provider verbs: shm has no flow");
  expect_failure(opening("unsteered"), provider_unavailable, "unsteered port 1: the device has no flow steering");
  expect_failure(opening("infiniband"), provider_unavailable,
                 "it is an InfiniBand port, and raw packets need Ethernet");
  expect_failure(opening("unplugged"), provider_unavailable, "unplugged port 1: the link is down");
  expect_failure(opening("unprivileged"), access_denied,
                 "lacks CAP_NET_RAW. Run it as root, or grant that with setcap");
  expect_failure(opening("eth9"), invalid_setting, "named \"eth9\"; this host has alpha (soft0), beta (soft1)");
  expect_failure(opening("alpha", {}, Context(Settings().set("verbs.port", "2"))), provider_unavailable,
                 "alpha port 1: verbs.port is 2");
  expect_failure(opening("", {}, context_for("verbs:x")), invalid_setting, "no variant \"x\"");
}

TEST_CASE("options beyond their limits are refused") {
  using enum Code;
  expect_failure(opening("alpha", {.receive_slots = 32769}), invalid_argument, "receive_slots must be from 0 to 32768");
  expect_failure(opening("alpha", {.send_slots = 0}), invalid_argument, "send_slots must be from 1 to 32768, not 0");
  expect_failure(opening("alpha", {.spare_buffers = SIZE_MAX}), invalid_argument, "spare_buffers must be from 0 to");
  expect_failure(opening("alpha", {.max_frame = 59}), invalid_argument, "max_frame must be from 60 to 65535, not 59");
  expect_failure(opening("alpha", {.max_frame = 1519}), invalid_setting, "soft0 has an MTU of 1500, and so takes 1518");
  CHECK(opening("alpha", {.receive_slots = 32768, .send_slots = 32768, .max_frame = 60}) == ok);
}

TEST_CASE("an oversized frame is refused with the limit and a remedy, and its packet is kept") {
  Queue queue("alpha");
  std::array<Packet, 1> packet;
  const auto resizing = [&](std::size_t length) { return thrown_by([&] { packet[0].resize(length); }); };
  expect_failure(resizing(60), Code::invalid_argument, "an empty packet");
  REQUIRE(queue.allocate(packet).size() == 1);
  expect_failure(resizing(1519), Code::invalid_argument,
                 "a frame of 1519 bytes is longer than the 1518 that this queue takes. Raise the MTU of soft0");
  expect_failure(resizing(13), Code::invalid_argument, "13 bytes is shorter than an Ethernet header");
  CHECK(packet[0].bytes().size() == 1518);
}

TEST_CASE("a send stops at a packet that is empty, or another queue's") {
  Queue queue("alpha");
  Queue other("alpha");
  std::array<Packet, 3> burst;
  REQUIRE(queue.allocate(std::span(burst).first(1)).size() == 1);
  REQUIRE(other.allocate(std::span(burst).last(1)).size() == 1);
  const Sent sent = queue.send(burst);
  CHECK(sent.count == 1);
  expect_failure(sent.status, Code::invalid_argument, "an empty packet");
  expect_failure(queue.send(std::span(burst).last(1)).status, Code::invalid_argument, "of another queue");
  CHECK(other.send(std::span(burst).last(1)).count == 1);
}

TEST_CASE("a rule that cannot be added says why, and the others stay") {
  Queue sender("alpha", {.receive_slots = 0});
  Queue queue("crowded");
  const Rule rule = queue.steer("any");
  expect_failure(steering(queue, "udp"), Code::out_of_resources, "flow tables may be full");
  expect_failure(steering(queue, "udp priority 16"), Code::out_of_resources, "The priority 16 may be too high");
  expect_failure(steering(queue, RuleSpec{.dst_port = {80, 0xffff}}), Code::invalid_argument,
                 "a port needs tcp or udp");
  expect_failure(steering(queue, RuleSpec{.kind = RuleKind{4}}), Code::invalid_argument, "its kind is unknown");
  expect_failure(steering(queue, RuleSpec{}), Code::invalid_argument, "it selects nothing");
  expect_failure(steering(sender, "any"), Code::invalid_argument, "no receive slots");
  send_all(sender, plain_frames(0, 1));
  CHECK(receive_exactly(queue, 1) == plain_frames(0, 1));
}

TEST_CASE("a device that dies wakes its queues, fails their calls, and its unsent frames are counted") {
  Queue queue("dying");
  Queue idle("dying");
  REQUIRE(idle.arm());
  send_all(queue, plain_frames(0, 2));
  std::array<Packet, 5> burst;
  CHECK(queue.send(queue.allocate(burst)).count == 5);

  const std::string cause = "the packet queue is broken: dying has failed or was removed";
  expect_failure(queue.flush(patience), Code::provider_error, cause);
  expect_failure(queue.flush(patience), Code::provider_error, cause);
  expect_failure(idle.wait_for(patience), Code::provider_error, cause);
  expect_failure(queue.status(), Code::provider_error, cause);
  expect_failure(steering(queue, "any"), Code::provider_error, cause);
  expect_failure(queue.send(queue.allocate(burst)).status, Code::provider_error, cause);
  CHECK(burst[0]);
  CHECK(!idle.arm());
  CHECK(queue.counters().sent == 2);
  CHECK(queue.counters().unsent == 5);
}

TEST_CASE("a link that goes down is counted, and breaks nothing") {
  Queue queue("flapping");
  send_all(queue, plain_frames(0, 2));
  CHECK(queue.counters().outages == 0);
  send_all(queue, plain_frames(0, 2));
  CHECK(queue.counters().outages == 1);
  CHECK(queue.status() == Code::ok);
}

}  // namespace heddle::test
