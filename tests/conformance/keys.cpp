// Regions, keys and flush.
#include <algorithm>
#include <bit>
#include <cstring>

#include "conformance/side.hpp"

namespace heddle::test {
namespace {

Key trade_in_band(Side& side, const Key& key) {
  const Key::Serialized own = key.serialize();
  Key::Serialized peers{};
  auto send = side.peer.send(1, own);
  side.peer.recv(1, peers).get();
  send.get();
  side.sync();
  return Key::parse(peers);
}

}  // namespace

TEST_CASE("T1: one byte past a region is refused at the caller, with both lengths") {
  run_both([](Side& side) {
    Buffer target(65536);
    Region region = side.worker->expose(target.bytes(), Access::read_write);
    const Key key = side.trade_keys(region.key_for(side.peer));
    Buffer data(65537, 1);
    for (const Status& status :
         {side.peer.put(data.bytes(), key).status(), side.peer.get(data.bytes(), key).status()}) {
      CHECK(status == Code::access_denied);
      CHECK(status == Mentions{"65537"});
      CHECK(status == Mentions{"65536"});
    }
    const Bytes small = data.bytes().first(8);
    CHECK(side.peer.put(small, key, 65529).status() == Code::access_denied);
    CHECK(side.peer.put(small, key, ~std::uint64_t{3}).status() == Code::access_denied);
    CHECK(side.peer.put(small, key.slice(8, 7)).status() == Code::access_denied);
    CHECK(side.peer.put({}, key, 65537).status() == Code::access_denied);

    CHECK(side.peer.put(small, key, 65528).wait() == Code::ok);
    CHECK(side.peer.flush().wait() == Code::ok);
    side.sync();
    CHECK(target.fault(1, 65528, 8) == "");
    CHECK(data.fault(1) == "");
  });
}

TEST_CASE("a key grants only its rights, and only on its connection") {
  run_both([](Side& side) {
    Buffer readable(64, 1);
    Buffer writable(64);
    Region for_reading = side.worker->expose(Bytes(readable.bytes()));
    Region for_writing = side.worker->expose(writable.bytes(), Access::write);
    const Key own = for_writing.key_for(side.peer);
    const Key read_key = side.trade_keys(for_reading.key_for(side.peer));
    const Key write_key = side.trade_keys(own);
    auto [dialled, accepted] = side.dial_self();

    Buffer data(8);
    CHECK(side.peer.put(data.bytes(), read_key).status() == Mentions{"does not allow writing"});
    CHECK(side.peer.get(data.bytes(), write_key).status() == Mentions{"does not allow reading"});
    CHECK(side.peer.put(data.bytes(), Key{}).status() == Code::invalid_argument);
    CHECK(side.peer.put(data.bytes(), own).status() == Code::invalid_argument);
    CHECK(dialled.put(data.bytes(), write_key).status() == Code::invalid_argument);
    CHECK(side.peer.get(data.bytes(), read_key).wait() == Code::ok);
    CHECK(data.fault(1) == "");
    side.sync();
    CHECK(writable.is_blank());
  });
}

TEST_CASE("a key for a part reaches that part, with puts, gets and atomics") {
  for (const bool in_band : {false, true}) {
    run_both([=](Side& side) {
      constexpr std::size_t offset = Window::aligned + 800;
      constexpr std::size_t length = 70'000;
      Buffer target = Buffer::on_host(100'000);
      Region region = side.worker->expose(target.bytes(), Access::read_write, {.keys_in_band = in_band});
      CHECK(thrown_by([&] { (void)region.key_for(side.peer, 99'999, 2); }) == Mentions{"past the region's 100000"});
      CHECK(thrown_by([&] { (void)region.key_for(side.peer, 2, SIZE_MAX); }) == Code::invalid_argument);
      CHECK(region.key_for(side.peer, 100'000, 0).size() == 0);
      const Key key = trade_in_band(side, region.key_for(side.peer, offset, length));
      CHECK(key.size() == length);

      Buffer data(length, 1);
      Buffer back(length);
      CHECK(side.peer.put(data.bytes(), key).wait() == Code::ok);
      CHECK(side.peer.flush().wait() == Code::ok);
      CHECK(side.peer.get(back.bytes(), key).wait() == Code::ok);
      CHECK(back.fault(1) == "");
      std::uint64_t second_word = 0;
      std::memcpy(&second_word, contents(data.bytes()).data() + 8, 8);
      CHECK(side.peer.fetch_add(key, 8, 0).get() == second_word);
      side.sync();
      CHECK(target.fault(1, offset, length) == "");
      CHECK((side.is_server ? region.close() : region.revoke()).wait() == Code::ok);
      side.sync();
    });
  }
}

TEST_CASE("the owner keeps a holder within its part, even if the holder's own check is deceived") {
  for (const bool in_band : {false, true}) {
    run_pair(
        [=](Side& side) {
          Buffer target(1000);
          Region region = side.worker->expose(target.bytes(), Access::write, {.keys_in_band = in_band});
          trade_in_band(side, region.key_for(side.peer, 100, 100));
          CHECK(!side.ending().ok());
          CHECK(target.is_blank());
        },
        [](Side& side) {
          auto fields = std::bit_cast<detail::KeyFields>(trade_in_band(side, {}));
          ++fields.length;
          Buffer data(1, 1);
          auto put = side.peer.put(data.bytes(), Key(fields), 100);
          CHECK(!side.peer.close().wait().ok());
          CHECK(!side.ending().ok());
        },
        {{"close.timeout", "3s"}});
  }
}

TEST_CASE("a flush ends only when hundreds of earlier puts and gets have") {
  for (const char* one_sided : {"true", "false"}) {
    run_both(
        [](Side& side) {
          constexpr std::size_t size = 300'000;
          Buffer source(size, 1);
          Buffer target(size);
          Buffer back(size);
          Region from = side.worker->expose(source.bytes(), Access::read);
          Region to = side.worker->expose(target.bytes(), Access::write);
          const Key read_key = side.trade_keys(from.key_for(side.peer));
          const Key write_key = side.trade_keys(to.key_for(side.peer));
          for (std::size_t offset = 0, length = 1; offset < size; offset += length++) {
            length = std::min(length, size - offset);
            side.peer.put(source.bytes().subspan(offset, length), write_key, offset).detach();
            side.peer.get(back.bytes().subspan(offset, length), read_key, offset).detach();
          }
          CHECK(side.peer.flush().wait() == Code::ok);
          CHECK(back.fault(1) == "");
          side.sync();
          CHECK(target.fault(1) == "");
        },
        {{"protocol.one_sided", one_sided}});
  }
}

TEST_CASE("a flush does not end before its put has landed, however long the target makes no progress") {
  run_pair(
      [](Side& side) {
        Buffer target(1000);
        Region region = side.worker->expose(target.bytes(), Access::read_write);
        side.trade_keys(region.key_for(side.peer));
        side.sync_idle();
        side.sync_idle();
        const bool has_landed = target.fault(1).empty();
        if (side.trade(false)) CHECK(has_landed);
        side.sync();
        CHECK(target.fault(1) == "");
      },
      [](Side& side) {
        const Key key = side.trade_keys({});
        side.sync();
        Buffer data(1000, 1);
        auto put = side.peer.put(data.bytes(), key);
        auto flush = side.peer.flush();
        if (side.peer.info().target_free && !has_device_buffers(true)) CHECK(flush.wait() == Code::ok);
        const bool has_ended = flush.wait_for(100ms).ok();
        side.sync();
        side.trade(has_ended);
        CHECK(flush.wait() == Code::ok);
        CHECK(put.status() == Code::ok);
        side.sync();
      });
}

TEST_CASE("a put that has not heard that its region was destroyed lands nowhere, and fails the connection") {
  for (const char* one_sided : {"true", "false"}) {
    run_pair(
        [](Side& side) {
          Buffer target(1000);
          Region region = side.worker->expose(target.bytes(), Access::write);
          side.trade_keys(region.key_for(side.peer));
          side.sync_idle();
          region = {};
          side.sync_idle();
          side.sync_idle();
          CHECK(!side.ending().ok());
          CHECK(target.is_blank());
        },
        [](Side& side) {
          const Key key = side.trade_keys({});
          Buffer data = Buffer::on_host(1000, 1);
          side.sync_idle();
          side.sync_idle();
          auto put = side.peer.put(data.bytes(), key);
          side.sync_idle();
          // Some providers drop the link and say nothing, so the close's deadline is what ends this.
          const Status outcome = side.peer.close().wait();
          CHECK(!outcome.ok());
          CHECK(side.ending() == outcome.code());
          if (!side.peer.info().one_sided) CHECK(outcome == Code::access_denied);
        },
        {{"protocol.one_sided", one_sided}, {"close.timeout", "3s"}});
  }
}

}  // namespace heddle::test
