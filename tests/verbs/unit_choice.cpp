// Choosing a device, port and GID, and judging a peer's address.
#include <arpa/inet.h>

#include <cerrno>

#include "address.hpp"
#include "choice.hpp"
#include "failure.hpp"
#include "support/checks.hpp"

namespace heddle::verbs {
namespace {

using test::Mentions;
using Host = std::vector<DeviceInfo>;

Gid gid(const char* text) {
  sockaddr_in four{.sin_family = AF_INET};
  if (inet_pton(AF_INET, text, &four.sin_addr) == 1) return *Gid::of(reinterpret_cast<sockaddr*>(&four));
  sockaddr_in6 six{.sin6_family = AF_INET6};
  REQUIRE(inet_pton(AF_INET6, text, &six.sin6_addr) == 1);
  return *Gid::of(reinterpret_cast<sockaddr*>(&six));
}

PortInfo infiniband(std::uint8_t number = 1, ibv_port_state state = IBV_PORT_ACTIVE) {
  return {.number = number, .state = state, .lid = 7};
}

/// Each address has a v1 entry and then a v2 entry, as the kernel makes them.
DeviceInfo roce(const char* name, std::initializer_list<const char*> addresses, std::uint32_t index = 0) {
  PortInfo port{.state = IBV_PORT_ACTIVE, .ethernet = true};
  for (const char* address : addresses) {
    for (const Fabric fabric : {Fabric::roce_v1, Fabric::roce_v2}) port.gids.push_back({index++, fabric, gid(address)});
  }
  return {.name = name, .ports = {port}};
}

template <class Call>
std::string refusal(heddle_cause cause, Call call) {
  heddle_error error{};
  REQUIRE(guarded(&error, call) == HEDDLE_FAILED);
  CHECK(error.cause == cause);
  return error.message;
}

std::string refusal(heddle_cause cause, const Host& host, const RouteFilter& filter) {
  return refusal(cause, [&] { choose_route(host, filter); });
}

TEST_CASE("H1: InfiniBand is chosen over iWARP, which is left to ofi:verbs") {
  const Host host{{.name = "iw0", .iwarp = true, .ports = {infiniband(1, IBV_PORT_DOWN)}},
                  {.name = "iw1", .iwarp = true, .ports = {infiniband()}},
                  {.name = "mlx5_0", .ports = {infiniband()}}};
  CHECK(choose_route(host, {}).place() == "mlx5_0 port 1");
  CHECK(choose_route(host, {}).reason == Mentions{"active InfiniBand"});
  CHECK(refusal(HEDDLE_CAUSE_SETTING, host, {.device = "iw1"}) == Mentions{"ofi:verbs"});
  CHECK(refusal(HEDDLE_CAUSE_NO_DEVICE, {host[1]}, {}) == Mentions{"ofi:verbs"});
}

TEST_CASE("H1: names match whole, and an unknown one lists the known") {
  const Host host{{.name = "mlx5_11", .ports = {infiniband()}}, {.name = "mlx5_1", .ports = {infiniband()}}};
  CHECK(choose_route(host, {.device = "mlx5_1"}).device == "mlx5_1");
  CHECK(choose_route(host, {.device = "mlx5_11"}).device == "mlx5_11");
  CHECK(refusal(HEDDLE_CAUSE_SETTING, host, {.device = "mlx5_"}) == Mentions{"this host has mlx5_11, mlx5_1"});
}

TEST_CASE("H2: ports that are down, unmanaged or unreadable are listed with their reasons, and a good one works") {
  const PortInfo unreadable{.number = 3, .problem = "the port cannot be queried"};
  const Host host{{.name = "mlx5_0",
                   .ports = {infiniband(1, IBV_PORT_DOWN), infiniband(2, IBV_PORT_INIT), unreadable, infiniband(4)}}};
  CHECK(rank_routes(host, {}).size() == 4);
  CHECK(choose_route(host, {}).port.number == 4);
  CHECK(refusal(HEDDLE_CAUSE_SETTING, host, {.port = 1}) == Mentions{"port 1: the link is down"});
  CHECK(refusal(HEDDLE_CAUSE_SETTING, host, {.port = 2}) == Mentions{"no subnet manager runs"});
  CHECK(refusal(HEDDLE_CAUSE_SETTING, host, {.port = 3}) == Mentions{"port 3: the port cannot be queried"});
}

TEST_CASE("H4: paging needs the general claim, and sends, writes and reads on RC") {
  constexpr std::uint32_t all = ~0U;
  CHECK(unpaged_operations({IBV_ODP_SUPPORT, {all, 0, 0}}) == "");
  CHECK(unpaged_operations({IBV_ODP_SUPPORT, {all ^ IBV_ODP_SUPPORT_SEND, all, all}}) == "send");
  CHECK(unpaged_operations({IBV_ODP_SUPPORT, {all ^ IBV_ODP_SUPPORT_WRITE, all, all}}) == "write");
  CHECK(unpaged_operations({IBV_ODP_SUPPORT, {all ^ IBV_ODP_SUPPORT_READ, all, all}}) == "read");
  CHECK(unpaged_operations({0, {all, all, all}}) == "send, write, read");
}

TEST_CASE("H4: insisting on paging passes over a device that lacks it") {
  const Host host{{.name = "old", .unpaged = "read", .ports = {infiniband()}},
                  {.name = "new", .ports = {infiniband()}}};
  CHECK(choose_route(host, {}).device == "old");
  CHECK(choose_route(host, {.paged_only = true}).device == "new");
}

TEST_CASE("H5: each side takes its own routable v2 GID, preferring the control socket's address") {
  const auto index = [](const DeviceInfo& device, const char* control) {
    return choose_route(Host{device}, {.control = gid(control)}).source.index;
  };
  const DeviceInfo many = roce("r", {"fe80::1", "2001:db8::1", "192.0.2.1", "192.0.2.9"});
  CHECK(index(many, "127.0.0.1") == 5);
  CHECK(index(many, "192.0.2.9") == 7);
  CHECK(index(many, "::ffff:192.0.2.9") == 7);
  CHECK(index(many, "2001:db8::1") == 3);
  CHECK(index(many, "fe80::1") == 5);
  CHECK(index(roce("r", {"fe80::1", "2001:db8::1"}), "127.0.0.1") == 3);
  CHECK(index(roce("r", {"169.254.0.1", "192.0.2.1"}), "127.0.0.1") == 3);
  CHECK(index(roce("r", {"fe80::1"}), "127.0.0.1") == 1);
  CHECK(index(roce("r", {"192.0.2.1"}, 4), "127.0.0.1") == 5);
  CHECK(index(roce("r", {"192.0.2.2"}, 6), "127.0.0.1") == 7);
}

TEST_CASE("H5: a forced index is obeyed or lists the good ones, and InfiniBand needs a GID only if it says so") {
  const Host host{roce("r", {"192.0.2.1"}, 4)};
  CHECK(choose_route(host, {.gid_index = 4}).source.fabric == Fabric::roce_v1);
  CHECK(refusal(HEDDLE_CAUSE_SETTING, host, {.gid_index = 0}) ==
        Mentions{"4 (192.0.2.1, RoCE v1), 5 (192.0.2.1, RoCE v2)"});
  CHECK(refusal(HEDDLE_CAUSE_NO_DEVICE, {roce("r", {})}, {}) == Mentions{"has no GID"});

  Host fabric{{.name = "ib", .ports = {infiniband()}}};
  CHECK_FALSE(choose_route(fabric, {}).global);
  fabric[0].ports[0].needs_gid = true;
  fabric[0].ports[0].gids = {{0, Fabric::infiniband, gid("fe80::2")}};
  CHECK(choose_route(fabric, {}).global);
}

TEST_CASE("a card goes before an emulator, InfiniBand before RoCE, and the control socket's RoCE port before others") {
  Host host{roce("soft", {"192.0.2.3"}), roce("a", {"192.0.2.1"}), roce("b", {"192.0.2.2"})};
  host[0].emulated = true;
  host[2].mlx5 = true;
  CHECK(choose_route(host, {.control = gid("192.0.2.3")}).device == "a");
  CHECK(choose_route(host, {.control = gid("192.0.2.2")}).device == "b");
  host.push_back({.name = "ib", .ports = {infiniband()}});
  CHECK(choose_route(host, {.control = gid("192.0.2.2")}).device == "ib");
  CHECK(choose_route(host, {.mlx5_only = true}).device == "b");
}

TEST_CASE("the ports of one device are one card, so workers take another card first") {
  const Host host{{.name = "dual", .ports = {infiniband(1), infiniband(2)}},
                  {.name = "single", .ports = {infiniband()}}};
  std::string firsts;
  for (std::uint32_t turn = 0; turn < 4; ++turn) firsts += choose_route(host, {.turn = turn}).place() + "; ";
  CHECK(firsts == "dual port 1; single port 1; dual port 2; single port 1; ");
  CHECK(rank_routes(host, {}).at(1).device == "single");
}

TEST_CASE("another card comes second even if the control socket's address has put a port first") {
  Host host{roce("dual_0", {"192.0.2.1"}), roce("dual_1", {"192.0.2.2"}), roce("single", {"192.0.2.3"})};
  host[0].location.card = host[1].location.card = "0000:01:00";
  for (std::uint32_t turn = 0; turn < 4; ++turn) {
    std::string order;
    for (const Route& route : rank_routes(host, {.control = gid("192.0.2.1"), .turn = turn}))
      order += route.device + " ";
    CHECK(order == "dual_0 single dual_1 ");
  }
}

TEST_CASE("a device that only has the name of an SMI device is used") {
  Host host{{.name = "smith", .ports = {infiniband()}}};
  CHECK(refusal(HEDDLE_CAUSE_NO_DEVICE, host, {}) == Mentions{"an SMI device"});
  host[0].ports[0].has_connection_manager = true;
  CHECK(choose_route(host, {}).device == "smith");
}

TEST_CASE("a subnet's prefix may end within a byte") {
  CHECK(gid("10.0.3.1").shares_prefix(gid("10.0.2.9"), 96 + 23));
  CHECK_FALSE(gid("10.0.3.1").shares_prefix(gid("10.0.2.9"), 96 + 24));
  CHECK(gid("10.0.3.1").shares_prefix(gid("10.0.3.1"), 128));
}

TEST_CASE("the first full member's partition key is taken, else the first, unless the setting names a partition") {
  Host host{{.name = "ib", .ports = {infiniband()}}};
  std::vector<PkeyEntry>& table = host[0].ports[0].pkeys;
  table = {{0, 0x7fff}, {1, 0x0002}, {3, 0x8001}, {4, 0x8002}};
  CHECK(choose_route(host, {}).partition.index == 3);
  CHECK(choose_route(host, {}).reason == Mentions{"P_Key 0x8001"});
  CHECK(choose_route(host, {.pkey = 0x0001}).partition.index == 3);
  CHECK(choose_route(host, {.pkey = 0x0002}).partition.index == 4);
  CHECK(choose_route(host, {.pkey = 0xffff}).partition.key == 0x7fff);
  CHECK(refusal(HEDDLE_CAUSE_SETTING, host, {.pkey = 0x8000}) ==
        Mentions{"verbs.pkey is 0x8000, but the port's keys are 0x7fff, 0x0002, 0x8001, 0x8002"});
  table = {{2, 0x7fff}, {5, 0x0002}};
  CHECK(choose_route(host, {}).partition.index == 2);
  table.clear();
  CHECK(refusal(HEDDLE_CAUSE_NO_DEVICE, host, {}) == Mentions{"in no partition"});
}

const Address sound{.read_depth = 16,
                    .lid = 7,
                    .mtu = 4096,
                    .queue_pair = 0x1234,
                    .first_packet = 0xabcdef,
                    .pkey = 0x8001,
                    .flush_address = 0x1122334455667788,
                    .flush_key = 0x99aabbcc,
                    .ece = {0x15b3, 0x1000'0003}};

TEST_CASE("an address survives the wire, and a bad field is refused by name") {
  CHECK(Address::decode(sound.encode()) == sound);
  const auto with_byte = [](std::size_t offset, std::uint8_t value) {
    heddle_address bytes = sound.encode();
    bytes.bytes[offset] = value;
    return refusal(HEDDLE_CAUSE_OTHER, [&] { Address::decode(bytes); });
  };
  CHECK(with_byte(0, 2) == Mentions{"bad version: 2"});
  CHECK(with_byte(1, 4) == Mentions{"bad fabric: 4"});
  CHECK(with_byte(1, 3) == Mentions{"bad GID"});
  CHECK(with_byte(2, 1) == Mentions{"bad GID"});
  CHECK(with_byte(3, 0) == Mentions{"bad read depth"});
  CHECK(with_byte(4, 0xc0) == Mentions{"bad LID"});
  CHECK(with_byte(5, 0) == Mentions{"bad LID"});
  CHECK(with_byte(6, 0x20) == Mentions{"bad MTU: 8192"});
  CHECK(with_byte(7, 1) == Mentions{"bad MTU: 4097"});
  CHECK(with_byte(8, 1) == Mentions{"bad queue pair number"});
  CHECK(with_byte(12, 1) == Mentions{"bad sequence number"});
  CHECK(with_byte(45, 0) == Mentions{"bad partition key"});
  CHECK(refusal(HEDDLE_CAUSE_OTHER, [] { Address::decode({.length = 100'000}); }) == Mentions{"bad length"});
}

TEST_CASE("peers on different fabrics or address families are told so") {
  const Address four{.fabric = Fabric::roce_v2, .global = true, .gid = gid("192.0.2.1")};
  const Address six{.fabric = Fabric::roce_v2, .global = true, .gid = gid("2001:db8::1")};
  CHECK_NOTHROW(check_reachable(sound, sound));
  CHECK_NOTHROW(check_reachable(six, six));
  CHECK(refusal(HEDDLE_CAUSE_SETTING, [&] { check_reachable(sound, four); }) == Mentions{"peer on RoCE v2"});
  CHECK(refusal(HEDDLE_CAUSE_SETTING, [&] { check_reachable(four, six); }) == Mentions{"GID 2001:db8::1"});
}

TEST_CASE("peers must share a partition, and one must be a full member") {
  const auto check = [](std::uint16_t ours, std::uint16_t theirs) {
    check_reachable({.pkey = ours}, {.pkey = theirs});
  };
  CHECK_NOTHROW(check(0x8001, 0x0001));
  CHECK_NOTHROW(check(0x0001, 0x8001));
  CHECK(refusal(HEDDLE_CAUSE_SETTING, [&] { check(0x0001, 0x0001); }) == Mentions{"both are limited members"});
  CHECK(refusal(HEDDLE_CAUSE_SETTING, [&] { check(0x8001, 0xffff); }) ==
        Mentions{"0x8001 and the peer 0xffff, which are of different partitions. Set verbs.pkey"});
}

TEST_CASE("locked memory is blamed only when the numbers fit") {
  const auto text = [](int error, std::uint64_t need, LockedMemory memory) -> std::string {
    return explain({"register it", "mlx5_0", "16.35", error, need}, memory).what();
  };
  CHECK(text(ENOMEM, 64 << 20, {8 << 20, 6 << 20}) == Mentions{"limit is 8 MiB, 6 MiB in use, 64 MiB more needed"});
  CHECK(text(EPERM, 4096, {0, 0}) == Mentions{"LimitMEMLOCK="});
  CHECK(text(ENOMEM, 1 << 20, {8 << 20, 0}) == Mentions{"(errno 12), with kernel"});
  CHECK(text(ENOMEM, 64 << 20, {}) == Mentions{"(errno 12), with kernel"});
  CHECK(text(EINVAL, 64 << 20, {8 << 20, 0}) == Mentions{"firmware 16.35"});
}

}  // namespace
}  // namespace heddle::verbs
