// A peer whose messages make no sense, and a provider that will not register or loses a message.
#include <algorithm>
#include <array>
#include <cstring>
#include <vector>

#include "api/meddler.hpp"
#include "api/node.hpp"
#include "support/buffer.hpp"

namespace heddle::test {
namespace {

constexpr std::size_t large = 1'000'003;

// From protocol/wire.hpp, written out again so that a change to the format shows here.
enum Kind : std::uint8_t {
  eager,
  offer,
  ask,
  data,
  release,
  credit,
  put,
  get,
  flush,
  flushed,
  active = 11,
  active_offer,
  refuse,
  atomic,
  fetched
};
using Words = std::array<std::uint64_t, 8>;

struct MeddledLoop : Node {
  explicit MeddledLoop(const char* one_sided, const char* endpoint = "msg")
      : Node({{"provider", "meddler:tcp"},
              {"plugin.path", HEDDLE_MEDDLER_FOLDER},
              {"protocol.one_sided", one_sided},
              {"ofi.endpoint", endpoint},
              {"peer.timeout", "2s"}}) {
    heddle_test_meddling().claims_revoke = true;
    near = worker.connect(listener.address()).get();
    far = listener.accept().get();
  }
  MeddledLoop(const MeddledLoop&) = delete;
  MeddledLoop& operator=(const MeddledLoop&) = delete;
  ~MeddledLoop() { heddle_test_meddling() = {}; }

  Endpoint near;
  Endpoint far;
};

struct Forgery {
  Kind kind;  ///< The first message of this kind is changed.
  void (*change)(Words& words, std::size_t& length);
  const char* complaint;
};

constexpr auto forgeries = std::to_array<Forgery>({
    {eager, [](Words&, std::size_t& length) { length = 15; }, "impossible size"},
    {eager, [](Words& words, std::size_t&) { words[0] ^= 1ULL << 48; }, "lost, repeated"},
    {eager, [](Words& words, std::size_t&) { words[0] |= 0x3f; }, "unknown kind"},
    {eager, [](Words& words, std::size_t&) { words[0] |= flushed; }, "flush that was not sent"},
    {eager, [](Words& words, std::size_t&) { words[0] |= release; }, "not offered"},
    {eager, [](Words& words, std::size_t&) { words[0] |= fetched; }, "wrong size"},
    {offer, [](Words&, std::size_t& length) { --length; }, "wrong size"},
    {offer, [](Words& words, std::size_t&) { words[2] = ~0ULL; }, "not offered"},
    {offer, [](Words& words, std::size_t&) { words[2] += 1ULL << 32; }, "not offered"},
    {ask, [](Words& words, std::size_t&) { ++words[3]; }, "not offered"},
    {ask, [](Words& words, std::size_t&) { words[3] = 0; }, "not offered"},
    {data, [](Words& words, std::size_t&) { words[1] = 12345; }, "not asked for"},
    {put, [](Words& words, std::size_t&) { ++words[2]; }, "not within a live region"},
    {put, [](Words& words, std::size_t&) { words[2] = ~0ULL; }, "not within a live region"},
    {put, [](Words& words, std::size_t&) { ++words[1]; }, "not within a live region"},
    {put, [](Words&, std::size_t& length) { length = 23; }, "wrong size"},
    {get, [](Words& words, std::size_t&) { words[4] = 101; }, "not within a live region"},
    {get, [](Words& words, std::size_t&) { words[4] = 0; }, "empty get"},
    {get, [](Words& words, std::size_t&) { words[4] = 100; }, "not asked for"},
    {active, [](Words& words, std::size_t&) { words[1] += 1 << 16; }, "wrong size"},
    {active, [](Words& words, std::size_t& length) { words[1] = 193 << 16, length = 300; }, "wrong size"},
    {active, [](Words& words, std::size_t&) { words[0] ^= active ^ active_offer; }, "wrong size"},
    {eager, [](Words& words, std::size_t&) { words[0] |= refuse; }, "not offered"},
    {atomic, [](Words& words, std::size_t&) { ++words[1]; }, "aligned word of a live region"},
    {atomic, [](Words& words, std::size_t&) { ++words[3]; }, "aligned word of a live region"},
    {atomic, [](Words& words, std::size_t&) { words[3] = 93; }, "aligned word of a live region"},
    {atomic, [](Words& words, std::size_t&) { words[4] = 3; }, "unknown kind"},
    {atomic, [](Words&, std::size_t& length) { --length; }, "wrong size"},
    {fetched, [](Words& words, std::size_t&) { ++words[1]; }, "atomic that was not sent"},
});

void forge_once(const Forgery& forgery) {
  heddle_test_meddling().edit = [&forgery, done = false](heddle_work& work) mutable {
    Words words;
    std::memcpy(words.data(), work.data, sizeof words);
    if ((words[0] & 0x3f) != forgery.kind || std::exchange(done, true)) return;
    forgery.change(words, work.length);
    std::memcpy(work.data, words.data(), sizeof words);
  };
}

}  // namespace

TEST_CASE("a message that makes no sense fails its connection, and reaches outside no buffer") {
  for (const Forgery& forgery : forgeries) {
    CAPTURE(&forgery - forgeries.data());
    MeddledLoop loop("false");
    Buffer out(large, 1);
    Buffer in(large);
    Buffer target(100, 1);
    Buffer back(50, 1);
    Region region = loop.worker.expose(target.bytes(), Access::read_write);
    const Key key = region.key_for(loop.far);
    forge_once(forgery);
    auto receive = loop.far.recv(2, in.bytes());
    std::array operations = {loop.near.send(1, {}), loop.near.send(2, out.bytes()),
                             loop.near.put(out.bytes().first(100), key), loop.near.get(back.bytes(), key),
                             loop.near.send_active(1, {})};
    auto addition = loop.near.fetch_add(key, 5, 0);
    const Status cause = loop.far.closed().wait();
    CHECK(cause == Mentions{forgery.complaint});
    CHECK(loop.near.closed().wait() == Mentions{forgery.complaint});
    for (auto& operation : operations) CHECK(operation.wait_for(30s).code() != Code::pending);
    CHECK(target.fault(1) == "");
    CHECK(back.fault(1) == "");
  }
}

TEST_CASE("what cannot be registered is copied, with one warning, but cannot be exposed") {
  heddle_test_meddling().largest_registration = large - 1;
  MeddledLoop loop("true");
  Buffer out(large, 1);
  Buffer in(large);
  auto send = loop.near.send(1, out.bytes());
  CHECK(loop.far.recv(1, in.bytes()).wait() == Code::ok);
  CHECK(in.fault(1) == "");

  // Now the source is registered and the peer's region too, but not the buffers at this end.
  Buffer target(large - 1);
  Region region = loop.worker.expose(target.bytes(), Access::read_write);
  const Key key = region.key_for(loop.far);
  Buffer pulled(large - 1);
  send = loop.near.send(2, out.bytes().first(large - 1));
  heddle_test_meddling().largest_registration = large / 2;
  Buffer back(large - 1);
  CHECK(loop.far.recv(2, pulled.bytes()).wait() == Code::ok);
  CHECK(loop.near.put(pulled.bytes(), key).wait() == Code::ok);
  CHECK(loop.near.flush().wait() == Code::ok);
  CHECK(loop.near.get(back.bytes(), key).wait() == Code::ok);
  CHECK(back.fault(1) == "");
  CHECK(send.wait() == Code::ok);
  CHECK(loop.log == Mentions{"the meddler refuses 1000003 bytes"});
  CHECK(std::ranges::count(loop.log, '\n') == 1);

  CHECK(thrown_by([&] { (void)loop.worker.expose(out.bytes(), Access::read).key_for(loop.far); }) ==
        Code::out_of_resources);
}

TEST_CASE("a batch rings one doorbell for all that the provider takes at once") {
  MeddledLoop loop("true");
  Buffer data(100, 1);
  Buffer target(100);
  Region region = loop.worker.expose(target.bytes(), Access::write);
  const Key key = region.key_for(loop.far);
  std::vector<Put> puts(100);
  for (std::size_t i = 0; i < puts.size(); ++i) puts[i] = {data.bytes().subspan(i, 1), key, i};
  auto batch = loop.near.put_batch(puts);
  CHECK(heddle_test_meddling().deferred_writes == 100);
  CHECK(loop.near.flush().wait() == Code::ok);
  CHECK(heddle_test_meddling().doorbells == 1);
  CHECK(target.fault(1) == "");
}

TEST_CASE("a piece of a batch that cannot be read fails the batch, and its notification is never seen") {
  MeddledLoop loop("true");
  const Pages source(3 * 4096UL);
  source.unmap_last_page();
  Buffer target(3 * 4096UL);
  Region region = loop.worker.expose(target.bytes(), Access::write);
  const Key key = region.key_for(loop.far);
  const std::array puts = {Put{source.bytes().first(10), key}, Put{source.bytes(), key},
                           Put{source.bytes().first(10), key, 20}};
  CHECK(loop.near.put_batch(puts, {.notify = 1}).wait() == Mentions{"cannot put"});
  CHECK(loop.near.send(2, {}, {.after_prior = true}).wait() == Code::prior_failed);
  CHECK(loop.near.send(3, {}).wait() == Code::ok);
  CHECK(loop.far.recv(any_tag, {}).get().tag == 3);
  CHECK(heddle_test_meddling().deferred_writes == 1);
}

TEST_CASE("a notification is never seen after the last piece of a long batch has failed") {
  Loop loop;
  const Pages source(2 * 4096UL);
  source.unmap_last_page();
  Buffer target(2 * 4096UL);
  Region region = loop.worker.expose(target.bytes(), Access::write);
  std::vector<Put> puts(3000, {source.bytes().first(10), region.key_for(loop.far)});
  puts.back().data = source.bytes();
  CHECK(loop.near.put_batch(puts, {.notify = 1}).wait() == Mentions{"cannot put"});
  CHECK(loop.near.send(2, {}).wait() == Code::ok);
  CHECK(loop.far.recv(any_tag, {}).get().tag == 2);
}

TEST_CASE("a list that has posted nothing is withdrawn, and its connection lives on") {
  Node owner({{"provider", "ofi:tcp"}, {"protocol.one_sided", "false"}, {"ofi.receive_slots", "4"}});
  Node client({{"provider", "ofi:tcp"}});
  Endpoint near = client.dial(owner).get();
  const Endpoint far = owner.listener.accept().get();
  Buffer memory(100);
  Region region = owner.worker.expose(memory.bytes(), Access::write);
  const Key key = region.key_for(far);
  for (int slot = 0; slot < 3; ++slot) CHECK(near.put(memory.bytes(), key).wait() == Code::ok);
  const std::array<Bytes, 2> list = {memory.bytes().first(50), memory.bytes().last(50)};
  CHECK(near.put(Gather(list), key, 0, {.notify = 1, .timeout = 1ms}).wait() == Code::timed_out);
  auto cancelled = near.put(Gather(list), key);
  cancelled.cancel();
  CHECK(cancelled.status() == Code::cancelled);
  CHECK(near.counters().backlog == 0);
  CHECK(!near.closed().ready());
}

TEST_CASE("on RDM endpoints, the loss of the last message fails the connection, and an idle one lives on") {
  MeddledLoop loop("false", "rdm");
  CHECK(loop.near.send(1, {}).wait() == Code::ok);
  CHECK(loop.far.recv(1, {}).wait() == Code::ok);
  CHECK(loop.far.closed().wait_for(3s) == Code::pending);

  heddle_test_meddling().lose_message = true;
  CHECK(loop.near.send(2, {}).wait() == Code::ok);
  const Status outcome = loop.far.recv(2, {}, {.timeout = 30s}).wait();
  REQUIRE(outcome == Code::peer_lost);
  CHECK(outcome == Mentions{"lost the last 1 of the 2 messages"});
  CHECK(loop.near.closed().wait() == Mentions{"lost the last 1"});
}

}  // namespace heddle::test
