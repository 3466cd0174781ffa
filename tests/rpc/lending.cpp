#include "rpc/rig.hpp"

namespace heddle::test {
namespace {

TEST_CASE("a handler reads and writes lent buffers of any size") {
  Rig rig;
  rig.service.handle("copy", [](rpc::Call call) -> Task<> {
    std::vector<std::byte> data(call.lent_size(0));
    co_await call.read(0, data);
    co_await call.write(1, data);
    call.reply(call.request());
  });
  for (const std::size_t size : {0UL, 1UL, 4096UL, 70'000UL, (9UL << 20) + 1}) {
    CAPTURE(size);
    Buffer from(size, size), to(size), request(size, 3);
    const std::array lent{rpc::readable(from.bytes()), rpc::writable(to.bytes())};
    Pending call = rig.client.call("copy", request.bytes(), lent);
    REQUIRE(rig.finish(call) == Code::ok);
    CHECK(to.fault(size) == "");
    const rpc::Reply reply = call.get();
    CHECK(reply.size() == size);
    CHECK(has_pattern(reply.bytes(), 3));
  }
  rig.check_unharmed();
}

TEST_CASE("a call lends up to max_lent buffers") {
  Rig rig;
  Buffer memory(rpc::max_lent + 1);
  std::vector<rpc::Lent> lent;
  for (std::size_t i = 0; i <= rpc::max_lent; ++i) lent.push_back({memory.bytes().first(i)});
  CHECK(rig.finish(rig.client.call("hold", {}, lent)) == Mentions{"65 buffers, and the limit is 64"});
  Pending call = rig.client.call("hold", {}, std::span(lent).subspan(1));
  rig.until_held(1);
  CHECK(rig.held[0].lent_count() == 64);
  CHECK(rig.held[0].lent_size(63) == 64);
  CHECK(rig.held[0].lent_size(64) == 0);
  rig.held.clear();
  CHECK(rig.finish(call) == Code::handler_failed);
}

TEST_CASE("a transfer beyond what was lent fails alone") {
  Rig rig;
  Buffer in(100, 1), out(100), own(100);
  const std::array lent{rpc::readable(in.bytes()), rpc::writable(out.bytes())};
  Pending pending = rig.client.call("hold", {}, lent);
  rig.until_held(1);
  rpc::Call call = std::exchange(rig.held[0], {});
  CHECK(rig.finish(call.write(0, own.bytes())) == Code::access_denied);
  CHECK(rig.finish(call.read(1, own.bytes())) == Code::access_denied);
  CHECK(rig.finish(call.read(0, own.bytes(), 1)) == Code::access_denied);
  CHECK(rig.finish(call.read(2, own.bytes())) == Mentions{"no lent buffer 2"});
  call.reply();
  CHECK(rig.finish(call.write(1, in.bytes())) == Mentions{"has been answered"});
  call = {};
  CHECK(rig.finish(pending) == Code::ok);
  CHECK(out.is_blank());
  rig.check_unharmed();
}

TEST_CASE("a reply waits for its call's transfers") {
  Rig rig;
  Buffer data(24 << 20, 5), out(24 << 20);
  rig.service.handle("fill", [&](const rpc::Call& call) {
    call.write(0, data.bytes()).detach();
    call.reply();
  });
  CHECK(rig.finish(rig.client.call("fill", {}, rpc::writable(out.bytes()))) == Code::ok);
  CHECK(out.fault(5) == "");
  rig.check_unharmed();
}

TEST_CASE("a reply does not succeed if a transfer has failed that its handler did not wait for") {
  Rig rig;
  Buffer data(200, 5), out(100);
  for (const std::size_t index : {0, 1}) {
    for (const bool replies_later : {false, true}) {
      Pending call = rig.client.call("hold", {}, rpc::writable(out.bytes()));
      rig.until_held(1);
      rig.held[0].write(index, data.bytes()).detach();
      if (replies_later) CHECK(rig.finish(rig.client.call("echo")) == Code::ok);
      rig.held[0].reply();
      rig.held.clear();
      CHECK(rig.finish(call) == Code::handler_failed);
      CHECK(call.status() == Mentions{"a lent buffer could not be read or written"});
    }
  }
  rig.check_unharmed();
}

TEST_CASE("a reply does not succeed if a transfer that it waited for fails") {
  Rig rig;
  Buffer data(64 << 20, 5), out(64 << 20);
  Pending call = rig.client.call("hold", {}, rpc::writable(out.bytes()));
  rig.until_held(1);
  Operation<> write = rig.held[0].write(0, data.bytes());
  rig.held[0].reply();
  write.cancel();
  rig.held.clear();
  const Status status = rig.finish(call);
  CHECK(status == (rig.finish(write).ok() ? Code::ok : Code::handler_failed));
  rig.check_unharmed();
}

TEST_CASE("a lent buffer is the caller's again, however its call is given up") {
  Rig rig;
  Buffer data(32 << 20, 5), out(32 << 20);
  Pending call = rig.client.call("hold", {}, rpc::writable(out.bytes()));
  rig.until_held(1);
  Operation<> write = rig.held[0].write(0, data.bytes());
  SUBCASE("by cancel") {
    call.cancel();
    CHECK(rig.finish(call) == Code::cancelled);
  }
  SUBCASE("by destroying its handle") {
    rig.while_serving([&] { call = {}; });
  }
  SUBCASE("by destroying its client") {
    rpc::Client other(*rig.client_worker, rig.address);
    rig.while_serving([&] { rig.client = std::move(other); });
    CHECK(call.status() == Code::cancelled);
  }
  fill(out.bytes(), 6);
  rig.finish(write);
  CHECK(rig.finish(rig.held[0].cancelled()) == Code::ok);
  CHECK(rig.finish(rig.held[0].write(0, data.bytes())) == Code::cancelled);
  rig.held.clear();
  rig.check_unharmed();
  CHECK(out.fault(6) == "");
}

TEST_CASE("memory that cannot be lent fails only its call") {
  Rig rig;
  const Pages pages(8192);
  pages.make_read_only();
  CHECK(!rig.finish(rig.client.call("hold", {}, rpc::writable(pages.bytes()))).ok());
  rig.check_unharmed();
  CHECK(rig.held.empty());
}

TEST_CASE("a call whose server has stopped ends after the grace") {
  Rig rig({}, {}, {{"peer.grace", "100ms"}});
  Buffer out(100);
  Pending call = rig.client.call("hold", {}, rpc::writable(out.bytes()));
  rig.until_held(1);
  call.cancel();
  CHECK(call.wait_for(60s) == Code::cancelled);
}

}  // namespace
}  // namespace heddle::test
