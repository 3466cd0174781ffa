// Every byte of every size arrives, by every protocol, in both directions, at odd addresses.
#include <algorithm>
#include <numeric>

#include "conformance/side.hpp"

namespace heddle::test {
namespace {

using Sizes = std::vector<std::size_t>;

std::uint64_t seed_for(std::size_t size, bool from_server) { return 2 * size + (from_server ? 1 : 0); }

void check_received(Side& side, Operation<Received>& receive, const Buffer& buffer, std::size_t size) {
  CAPTURE(size);
  REQUIRE(receive.wait() == Code::ok);
  CHECK(receive.result().tag == size);
  CHECK(receive.result().length == size);
  CHECK(receive.result().sender == side.peer.id());
  CHECK(buffer.fault(seed_for(size, !side.is_server), 0, size) == "");
}

void send_expected(Side& side, const Sizes& sizes) {
  for (const std::size_t size : sizes) {
    Buffer in(size + 5);
    Buffer out(size, seed_for(size, side.is_server));
    Operation<Received> receive = side.worker->recv(size, in.bytes());
    side.sync();
    REQUIRE(side.peer.send(size, out.bytes()).wait() == Code::ok);
    // Ended means ours: what arrives must not show this.
    wipe(out.bytes());
    check_received(side, receive, in, size);
  }
}

void send_unexpected(Side& side, const Sizes& sizes) {
  std::vector<Buffer> out;
  std::vector<Operation<>> sends;
  out.reserve(sizes.size());
  for (const std::size_t size : sizes) {
    sends.push_back(side.peer.send(size, out.emplace_back(size, seed_for(size, side.is_server)).bytes()));
  }
  // The last one sent is received first, so by then all the others have arrived unexpected.
  for (const std::size_t size : Sizes(sizes.rbegin(), sizes.rend())) {
    Buffer in(size);
    Operation<Received> receive = side.peer.recv(size, in.bytes());
    check_received(side, receive, in, size);
  }
  finish_all(sends);
}

void put_and_get(Side& side, const Sizes& sizes) {
  constexpr std::size_t offset = 3;
  for (const std::size_t size : sizes) {
    CAPTURE(size);
    Buffer target(size + 2 * offset);
    Region region = side.worker->expose(target.bytes(), Access::read_write);
    const Key key = side.trade_keys(region.key_for(side.peer));

    Buffer out(size, seed_for(size, side.is_server));
    REQUIRE(side.peer.put(out.bytes(), key, offset).wait() == Code::ok);
    wipe(out.bytes());
    REQUIRE(side.peer.flush().wait() == Code::ok);
    side.sync();
    CHECK(target.fault(seed_for(size, !side.is_server), offset, size) == "");

    Buffer back(size);
    REQUIRE(side.peer.get(back.bytes(), key.slice(offset, size)).wait() == Code::ok);
    CHECK(back.fault(seed_for(size, side.is_server)) == "");
    side.sync();
  }
}

void everything(Side& side) {
  const Sizes sizes = side.sizes();
  send_expected(side, sizes);
  put_and_get(side, sizes);
}

}  // namespace

TEST_CASE("a send of any size fills the receive that waits for it") {
  run_both([](Side& side) { send_expected(side, side.sizes()); });
}

TEST_CASE("a send of any size waits for a receive that comes later") {
  run_both([](Side& side) { send_unexpected(side, side.sizes()); });
}

TEST_CASE("a put of any size lands, and a get of any size reads it back") {
  run_both([](Side& side) { put_and_get(side, side.sizes()); });
}

TEST_CASE("every small size works, wherever a device's descriptor changes shape") {
  run_both([](Side& side) {
    Sizes sizes(260);
    std::iota(sizes.begin(), sizes.end(), 0);
    send_unexpected(side, sizes);
    put_and_get(side, sizes);
  });
}

TEST_CASE("a transfer over the provider's limit is split") {
  run_both(everything, {{"protocol.transfer_limit", "100001"}});
}

TEST_CASE("where the provider needs registration, buffers under the copy limit are copied") {
  run_both(
      [](Side& side) {
        if (side.peer.info().copy_limit == 0) return;
        REQUIRE(side.peer.info().copy_limit == 1 << 30);
        everything(side);
      },
      {{"memory.copy_limit", "1GiB"}});
}

TEST_CASE("without one-sided access, messages carry everything") {
  run_both(everything, {{"protocol.one_sided", "false"}});
}

TEST_CASE("T2: an empty send, put and get with a null pointer each end once, with length 0") {
  run_both([](Side& side) {
    Region nothing = side.worker->expose({}, Access::read_write);
    const Key key = side.trade_keys(nothing.key_for(side.peer));
    CHECK(key.size() == 0);
    int endings = 0;
    const auto count = [&](const Status& status) {
      CHECK(status == Code::ok);
      ++endings;
    };
    side.peer.send(1, {}).then(count);
    side.peer.put({}, key).then(count);
    side.peer.get({}, key).then(count);
    side.worker->recv(1, {}).then([&](const Status& status, Received received) {
      CHECK(received.length == 0);
      count(status);
    });
    side.progress_until([&] { return endings == 4; });
    // A device that took 0 for 2 GiB would have broken the connection by now.
    CHECK(side.peer.flush().wait() == Code::ok);
    side.linger();
    CHECK(endings == 4);
    side.sync();
  });
}

}  // namespace heddle::test
