// Which provider a connection takes. Needs both providers, so it runs on the software NIC.
#include <algorithm>

#include "api/node.hpp"
#include "support/buffer.hpp"

namespace heddle::test {

TEST_CASE("each connection takes the dialler's first provider that the listener allows") {
  Node both({{"provider", "tcp,verbs"}});
  Node tcp_only;
  Node client({{"provider", "verbs,tcp"}});
  Endpoint by_verbs = client.dial(both).get();
  Endpoint by_tcp = client.dial(tcp_only).get();
  CHECK(by_verbs.info().provider == "verbs");
  CHECK(by_verbs.info().emulated);
  CHECK(by_tcp.info().provider == "tcp");
  CHECK(!by_tcp.info().emulated);
  CHECK(client.log == "");

  // One worker hears from both.
  for (Node* server : {&both, &tcp_only}) CHECK(server->listener.accept().get().send(1, {}).wait() == Code::ok);
  const EndpointId first = client.worker.recv(1, {}).get().sender;
  const EndpointId second = client.worker.recv(1, {}).get().sender;
  CHECK(std::minmax(first, second) == std::minmax(by_verbs.id(), by_tcp.id()));
}

TEST_CASE("a region whose atomics run on a device gives no key to an endpoint elsewhere") {
  Node both({{"provider", "tcp,verbs"}});
  Node tcp_only;
  Node owner({{"provider", "verbs,tcp"}});
  const Endpoint by_verbs = owner.dial(both).get();
  const Endpoint by_tcp = owner.dial(tcp_only).get();
  std::uint64_t word = 0;
  const auto expose = [&] {
    return owner.worker.expose(std::as_writable_bytes(std::span(&word, 1)), Access::read_write,
                               {.device_atomics = true});
  };
  Region on_device = expose();
  CHECK(on_device.key_for(by_verbs).has_device_atomics());
  CHECK(thrown_by([&] { (void)on_device.key_for(by_tcp); }) == Mentions{"atomics run on mlx5_0"});
  Region on_worker = expose();
  CHECK(!on_worker.key_for(by_tcp).has_device_atomics());
  CHECK(!on_worker.key_for(by_verbs).has_device_atomics());
}

TEST_CASE("a provider named alone never falls back") {
  Node server;
  const Status status = Node({{"provider", "verbs"}}).dial(server).status();
  CHECK(status == Code::provider_unavailable);
  CHECK(status == Mentions{"verbs: the listener declined: not on offer with provider = tcp"});
  server.progress_until([&] { return !server.log.empty(); });
  CHECK(server.log == Mentions{"without a provider in common"});
}

TEST_CASE("a segment that a card pins is no longer shared, and peers on both reach the same bytes") {
  Node owner({{"provider", "auto"}, {"log.level", "info"}});
  Node near({{"provider", "shm"}});
  Node far({{"provider", "verbs"}});
  std::array endpoints{near.dial(owner).get(), far.dial(owner).get()};
  const std::array accepted{owner.listener.accept().get(), owner.listener.accept().get()};
  const Memory memory = owner.context.allocate(16, {.kind = MemoryKind::shared});
  Region region = owner.worker.expose(memory.bytes(), Access::write);
  const Key near_key = region.key_for(accepted[0]);
  const auto put = [&](Endpoint& endpoint, const Key& key, std::uint64_t offset, std::uint64_t seed) {
    endpoint.put(Buffer(8, seed).bytes(), key, offset).get();
    for (auto flush = endpoint.flush(); flush.wait_for(1ms) == Code::pending;) owner.worker.progress();
    return has_pattern(memory.bytes().subspan(offset, 8), seed);
  };
  CHECK(put(endpoints[0], near_key, 0, 1));
  CHECK(owner.log.find("is now private") == std::string::npos);
  CHECK(put(endpoints[1], region.key_for(accepted[1]), 8, 2));
  CHECK(owner.log == Mentions{"is now private"});
  CHECK(has_pattern(memory.bytes().first(8), 1));
  CHECK(put(endpoints[0], near_key, 0, 3));
}

TEST_CASE("auto takes shm, then the card, and warns when it has to pass over that") {
  Node automatic({{"provider", "auto"}});
  Node client({{"provider", "auto"}});
  CHECK(client.dial(automatic).get().info().provider == "shm");
  Node as_if_remote({{"provider", "verbs,tcp"}});
  CHECK(client.dial(as_if_remote).get().info().provider == "verbs");
  CHECK(client.log == "");
  Node tcp_only;
  CHECK(client.dial(tcp_only).get().info().provider == "tcp");
  CHECK(client.log == Mentions{"passed over an RDMA card and took tcp"});
}

TEST_CASE("an endpoint gives the details that both sides agreed, even if first asked after its worker has gone") {
  const auto details_between = [](Changes dialler, Changes listener) {
    Node server(listener);
    const Endpoint endpoint = Node(dialler).dial(server).get();
    std::string text;
    for (const auto& [name, value] : endpoint.info().details) text.append(name).append("=").append(value).append(" ");
    return text;
  };
  CHECK(details_between({{"provider", "verbs"}, {"verbs.service_level", "3"}, {"verbs.inline", "64"}},
                        {{"provider", "verbs"}, {"verbs.mtu", "512"}}) ==
        Mentions{"port=1 link_layer=InfiniBand mtu=512 inline=64 service_level=3 traffic_class=0 odp=off windows=yes "
                 "libibverbs=1."});
  CHECK(details_between({{"provider", "shm"}}, {{"provider", "shm"}, {"shm.ring_size", "64K"}}) ==
        "ring_size=65536 rails=1 ");
  CHECK(details_between({{"provider", "ofi:tcp"}}, {{"provider", "ofi:tcp"}, {"ofi.message_size", "4K"}}) ==
        Mentions{"fabric_provider=tcp max_message=4096 libfabric="});
}

TEST_CASE("what a handler of findings throws gets past the plugin, and ends the findings") {
  const Node node({{"provider", "verbs"}});
  int calls = 0;
  const auto refuse = [&](const Finding& finding) {
    ++calls;
    throw Error(Code::cancelled, finding.step);
  };
  CHECK(thrown_by([&] { node.context.examine(node.context.devices().at(0), refuse); }) == Mentions{"open"});
  CHECK(calls == 1);
  CHECK(thrown_by([&] { node.context.examine({.provider = "verbs", .name = "nope"}, refuse); }) ==
        Mentions{"no RDMA device named nope"});
}

TEST_CASE("a device or variant that does not exist is refused with those that do") {
  Node server({{"provider", "verbs"}});
  Worker picky(server.context, {.device = "mlx5_9"});
  CHECK(picky.connect(server.listener.address()).wait() == Mentions{"mlx5_0"});
  CHECK(thrown_by([] { const Node node({{"provider", "ofi:nonesuch"}}); }) == Mentions{"ofi:tcp"});
}

}  // namespace heddle::test
