// What someone on the path can learn of a connection, and do to it.
#include <algorithm>
#include <array>

#include "security/scene.hpp"
#include "support/buffer.hpp"

namespace heddle::test {
namespace {

constexpr std::pair clear_data{"security.encrypt", "false"};
constexpr std::array payloads{"a tagged message",   "an active header",   "an active payload", "a rendezvous send",
                              "the bytes of a put", "the bytes of a get", "a call's request",  "a call's reply"};

Bytes bytes_of(std::string_view text) { return std::as_bytes(std::span(text)); }
MutableBytes room_in(std::string& text) { return std::as_writable_bytes(std::span(text)); }

void send_messages(Scene& scene) {
  std::string large;
  while (large.size() < 300'000) large += payloads[3];
  REQUIRE(large.size() >= scene.near.info().rendezvous_threshold);
  for (const std::string& text : {std::string(payloads[0]), large}) {
    std::string landed(text.size(), ' ');
    auto send = scene.near.send(1, bytes_of(text));
    CHECK(scene.finish(scene.far.recv(1, room_in(landed))) == Code::ok);
    CHECK(scene.finish(send) == Code::ok);
    CHECK((landed == text));
  }
  scene.client.worker.set_handler(1, [](Message message) { message.sender().send(2, {}).detach(); });
  CHECK(scene.finish(scene.far.send_active(1, bytes_of(payloads[1]), bytes_of(payloads[2]))) == Code::ok);
  CHECK(scene.finish(scene.far.recv(2, {})) == Code::ok);
}

void put_and_get(Scene& scene) {
  std::string memory = payloads[5];
  std::string fetched(memory.size(), ' ');
  Region region = scene.server.worker.expose(room_in(memory), Access::read_write);
  const Key key = region.key_for(scene.far);
  CHECK(scene.finish(scene.near.get(room_in(fetched), key)) == Code::ok);
  CHECK(scene.finish(scene.near.put(bytes_of(payloads[4]), key)) == Code::ok);
  CHECK(scene.finish(scene.near.flush()) == Code::ok);
  CHECK(fetched == payloads[5]);
  CHECK(memory == payloads[4]);
}

/// A client of calls dials a connection of its own.
void make_call(Scene& scene) {
  rpc::Service service(scene.server.worker);
  service.handle("ask", [](const rpc::Call& call) { call.reply(bytes_of(payloads[7])); });
  rpc::Client client(scene.client.worker, scene.relay.address());
  auto call = client.call("ask", bytes_of(payloads[6]));
  auto accept = scene.server.listener.accept();
  REQUIRE(scene.finish(accept) == Code::ok);
  service.serve(accept.get());
  CHECK(scene.finish(call) == Code::ok);
}

/// With its length, as a frame has it, since a short name could turn up by chance.
std::string as_field(const std::string& text) {
  return std::string{static_cast<char>(text.size()), '\0', '\0', '\0'} + text;
}

enum class Shown { nothing, data, all };

void check_recording(Changes servers, Changes clients, Shown shown) {
  Scene scene(servers, clients);
  REQUIRE(scene.dial() == Code::ok);
  const std::string handshake = scene.relay.from_diallers + scene.relay.from_listener;
  for (const std::string& part :
       {std::string("HEDL"), as_field(greeting), as_field(scene.near.info().peer_host), as_field("tcp")})
    CHECK((handshake == Mentions{part}) == (shown == Shown::all));
  for (const Endpoint* end : {&scene.near, &scene.far}) {
    CHECK(end->info().authenticated == (shown != Shown::all));
    CHECK(end->info().encrypted == (shown == Shown::nothing));
  }

  send_messages(scene);
  put_and_get(scene);
  make_call(scene);
  CHECK(scene.finish(scene.near.close()) == Code::ok);
  const std::string all = scene.relay.from_diallers + scene.relay.from_listener;
  for (const char* payload : payloads) {
    CAPTURE(std::string(payload));
    CHECK((all == Mentions{payload}) == (shown != Shown::nothing));
  }
  CHECK_FALSE((all == Mentions{secret}));
}

}  // namespace

TEST_CASE("with a secret, a recording shows neither the handshake nor any data") {
  check_recording({with_secret, verbose}, {with_secret, verbose}, Shown::nothing);
}

TEST_CASE("one side alone cannot turn encryption off") {
  check_recording({with_secret, clear_data}, {with_secret}, Shown::nothing);
  check_recording({with_secret}, {with_secret, clear_data}, Shown::nothing);
}

TEST_CASE("with encryption off on both sides, a recording shows the data, but still not the handshake") {
  check_recording({with_secret, clear_data}, {with_secret, clear_data}, Shown::data);
}

TEST_CASE("with no secret, a recording shows everything") { check_recording({}, {}, Shown::all); }

TEST_CASE("with a secret, shm's address and the close travel encrypted, and its data is not called so") {
  Scene scene({with_secret, {"provider", "shm"}}, {with_secret, {"provider", "shm"}});
  REQUIRE(scene.dial() == Code::ok);
  CHECK(scene.near.info().authenticated);
  CHECK(!scene.near.info().encrypted);
  put_and_get(scene);
  CHECK(scene.finish(scene.near.close()) == Code::ok);
  for (std::string bytes : {scene.relay.from_diallers, scene.relay.from_listener}) {
    CHECK_FALSE((bytes == Mentions{"HEDL"}));
    CHECK(take_record(bytes).starts_with('\x16'));  // TLS's hello
    while (!bytes.empty()) REQUIRE(take_record(bytes).starts_with('\x17'));
  }
}

TEST_CASE("a record that is changed, repeated or dropped ends the connection, and nothing wrong is delivered") {
  using Change = void (*)(std::string&);
  for (const Change change : std::array<Change, 3>{[](std::string& record) { record.at(record.size() / 2) ^= 1; },
                                                   [](std::string& record) { record += record; },
                                                   [](std::string& record) { record.clear(); }}) {
    for (const std::size_t size : {100'000, 1'000'000}) {
      CAPTURE(size);
      Scene scene;
      REQUIRE(scene.dial() == Code::ok);
      int long_records = 0;
      scene.relay.edit = [&](std::string& record, int) {
        if (record.size() > 10'000 && ++long_records == 3) change(record);
      };
      Buffer out(size, 1);
      Buffer in(size);
      Buffer first(10);
      auto before = scene.near.send(1, out.bytes().first(10));
      auto send = scene.near.send(2, out.bytes());
      CHECK(!scene.finish(scene.far.recv(2, in.bytes())).ok());
      const auto landed = std::ranges::mismatch(in.bytes(), out.bytes()).in1 - in.bytes().begin();
      CHECK(in.fault(1, 0, landed) == "");
      CHECK(scene.finish(scene.far.recv(1, first.bytes())) == Code::ok);
      CHECK(first.fault(1) == "");
      CHECK(scene.finish(scene.far.closed()) == Mentions{"its encrypted data was changed on the way"});
      CHECK(!scene.finish(scene.near.closed()).ok());
    }
  }
}

}  // namespace heddle::test
