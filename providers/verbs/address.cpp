#include "address.hpp"

#include <endian.h>
#include <fmt/core.h>

#include <bit>
#include <cstring>

#include "choice.hpp"
#include "failure.hpp"

namespace heddle::verbs {
namespace {

constexpr std::uint8_t wire_version = 1;
constexpr std::uint16_t first_multicast_lid = 0xc000;
constexpr std::uint32_t first_ordinary_queue_pair = 2;  // 0 and 1 carry management traffic

/// Big-endian.
struct WireAddress {
  std::uint8_t version;
  std::uint8_t fabric;
  std::uint8_t global;
  std::uint8_t read_depth;
  std::uint16_t lid;
  std::uint16_t mtu;
  std::uint32_t queue_pair;
  std::uint32_t first_packet;
  std::array<std::uint8_t, 16> gid;
  std::uint64_t flush_address;
  std::uint32_t flush_key;
  std::uint16_t pkey;
  std::uint16_t unused;
  std::uint32_t ece_vendor;
  std::uint32_t ece_options;
};
static_assert(sizeof(WireAddress) == 56);

template <class Value>
void require(bool sound, const char* field, const Value& value) {
  if (!sound) throw Failure(HEDDLE_CAUSE_OTHER, fmt::format("the peer's verbs address has a bad {}: {}", field, value));
}

void validate(const Address& address) {
  const bool infiniband = address.fabric == Fabric::infiniband;
  require(address.read_depth != 0, "read depth", address.read_depth);
  require(std::has_single_bit(address.mtu) && address.mtu >= 256 && address.mtu <= 4096, "MTU", address.mtu);
  require(address.queue_pair >= first_ordinary_queue_pair && address.queue_pair < number_mask, "queue pair number",
          address.queue_pair);
  require(address.first_packet <= number_mask, "sequence number", address.first_packet);
  require(!infiniband || (address.lid != 0 && address.lid < first_multicast_lid), "LID", address.lid);
  require((infiniband && !address.global) || address.gid.is_unicast(), "GID", address.gid.text());
  require(partition_of(address.pkey) != 0, "partition key", address.pkey);
}

void check_fabric(const Address& local, const Address& peer) {
  const bool same_family = local.gid.is_ipv4() == peer.gid.is_ipv4();
  const bool gids_known = local.gid.is_unicast() && peer.gid.is_unicast();
  const bool by_lid = local.fabric == Fabric::infiniband && !local.global && !peer.global;
  if (local.fabric == peer.fabric && (by_lid || (gids_known && same_family))) return;
  throw Failure(HEDDLE_CAUSE_SETTING,
                fmt::format("this side is on {} with GID {}, and cannot reach the peer on {} with GID {}. Choose "
                            "matching ones with verbs.device, verbs.port and verbs.gid_index",
                            name_of(local.fabric), local.gid.text(), name_of(peer.fabric), peer.gid.text()));
}

/// A port drops such packets in silence, so they would show only as a peer that does not answer.
void check_partition(const Address& local, const Address& peer) {
  const bool same = partition_of(local.pkey) == partition_of(peer.pkey);
  if (same && (is_full_member(local.pkey) || is_full_member(peer.pkey))) return;
  throw Failure(
      HEDDLE_CAUSE_SETTING,
      fmt::format("this side has the partition key {:#06x} and the peer {:#06x}, {}. Set verbs.pkey to a "
                  "partition that both are in, and at least one as a full member",
                  local.pkey, peer.pkey, same ? "so both are limited members" : "which are of different partitions"));
}

}  // namespace

Address Address::of(const Route& route) noexcept {
  return {.fabric = route.source.fabric,
          .global = route.global,
          .lid = route.port.lid,
          .gid = route.source.gid,
          .pkey = route.partition.key};
}

heddle_address Address::encode() const noexcept {
  const WireAddress wire{.version = wire_version,
                         .fabric = static_cast<std::uint8_t>(fabric),
                         .global = global,
                         .read_depth = read_depth,
                         .lid = htobe16(lid),
                         .mtu = htobe16(mtu),
                         .queue_pair = htobe32(queue_pair),
                         .first_packet = htobe32(first_packet),
                         .gid = gid.bytes,
                         .flush_address = htobe64(flush_address),
                         .flush_key = htobe32(flush_key),
                         .pkey = htobe16(pkey),
                         .ece_vendor = htobe32(ece.vendor),
                         .ece_options = htobe32(ece.options)};
  heddle_address result{.length = sizeof wire};
  std::memcpy(result.bytes, &wire, sizeof wire);
  return result;
}

Address Address::decode(const heddle_address& bytes) {
  WireAddress wire{};
  require(bytes.length == sizeof wire, "length", bytes.length);
  std::memcpy(&wire, bytes.bytes, sizeof wire);
  require(wire.version == wire_version, "version", wire.version);
  const auto fabric = static_cast<Fabric>(wire.fabric);
  require(fabric >= Fabric::infiniband && fabric <= Fabric::roce_v2, "fabric", wire.fabric);
  const Address address{.fabric = fabric,
                        .global = wire.global != 0,
                        .read_depth = wire.read_depth,
                        .lid = be16toh(wire.lid),
                        .mtu = be16toh(wire.mtu),
                        .queue_pair = be32toh(wire.queue_pair),
                        .first_packet = be32toh(wire.first_packet),
                        .gid = {wire.gid},
                        .pkey = be16toh(wire.pkey),
                        .flush_address = be64toh(wire.flush_address),
                        .flush_key = be32toh(wire.flush_key),
                        .ece = {be32toh(wire.ece_vendor), be32toh(wire.ece_options)}};
  validate(address);
  return address;
}

std::string Address::text() const {
  const std::string on_subnet = fabric == Fabric::infiniband ? fmt::format("LID {}, ", lid) : "";
  return fmt::format("{}GID {}, queue pair {:#x}", on_subnet, gid.text(), queue_pair);
}

void check_reachable(const Address& local, const Address& peer) {
  check_fabric(local, peer);
  check_partition(local, peer);
}

}  // namespace heddle::verbs
