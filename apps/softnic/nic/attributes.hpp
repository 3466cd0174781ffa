#pragma once

#include <infiniband/verbs.h>

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "common/link.hpp"
#include "nic/gpu_access.hpp"
#include "nic/headers.hpp"
#include "nic/paging.hpp"

namespace softnic {

inline constexpr int numa_nodes = 2;

/// All that describes a device. Its sysfs tree, its replies to queries and its limits come from here.
/// The defaults are a ConnectX-5 with one InfiniBand port.
struct DeviceAttributes {
  std::string name = "mlx5_0";
  std::string board_id = "HEDDLE_SOFTNIC";
  std::string pci_path = "0000:00:01.0";  ///< Its bridges' addresses, and then its own.
  uint16_t pci_vendor = 0x15b3;
  uint16_t pci_device = 0x1017;
  uint32_t vendor_oui = 0x02c9;
  uint64_t guid = 0x0200'0000'0000'0001;
  struct Firmware {
    uint16_t major = 16;
    uint16_t minor = 35;
    uint16_t patch = 0;
  } firmware;
  bool iwarp = false;
  bool steering = true;
  bool write_combining = true;  ///< Does its host have it? If not, there is no BlueFlame, and no thread domain.
  bool thread_domains = true;
  bool survives_overrun = true;  ///< Does a raw packet QP? Linux's mlx5e counts on it, in cqe_syndrome_needs_recover.
  bool net_raw = true;           ///< Do its users have CAP_NET_RAW? The real capability plays no part.
  std::string iommu;             ///< The type of its IOMMU group. Empty if it has none.
  int numa_node = -1;
  uint32_t ece = 0;                ///< The ECE options that it offers.
  bool announces_retries = false;  ///< Exhausted retries raise an access error event too, as with bnxt_re.
  uint32_t completion_vectors = 8;

  /// A slot of a RoCE port's table.
  struct Gid {
    std::array<uint8_t, 16> address{};  ///< All zero if it is empty.
    bool version_2 = false;
    bool readable = true;

    bool operator==(const Gid&) const = default;
  };

  struct Port {
    static constexpr size_t roce_slots = 16;

    uint8_t number = 1;
    ibv_port_state state = IBV_PORT_ACTIVE;
    bool ethernet = false;
    std::vector<Gid> gids;  ///< Only on Ethernet.
    uint16_t lid = 1;       ///< On Ethernet it stands in for the MAC address, and is not shown.
    ibv_mtu mtu = IBV_MTU_4096;
    uint64_t subnet_prefix = 0xfe80'0000'0000'0000;
    uint8_t width_code = 2;         // 4X
    uint16_t speed_code = 32;       // EDR
    uint64_t bytes_per_second = 0;  ///< 0: as fast as the NIC can copy.
    uint32_t bonded_ports = 1;
    uint32_t max_message = 1U << 30;
    uint32_t ethernet_mtu = 1500;  ///< Its network interface's, which bounds raw frames.
    uint16_t pkey = 0xffff;
    int fabric = 0;          ///< Only ports on the same one reach each other.
    int traffic_class = -1;  ///< What sysfs shows as the host's choice, unless it is negative.

    uint16_t shown_lid() const { return ethernet || state != IBV_PORT_ACTIVE ? 0 : lid; }
    size_t max_frame() const { return ethernet_header_size + vlan_tag_size + ethernet_mtu; }
    uint32_t gid_slots() const { return ethernet ? roce_slots : 1; }
  } port;

  uint32_t max_pds = 1U << 16;
  uint32_t max_mrs = 1U << 20;
  uint32_t max_mws = 1U << 20;
  uint32_t max_cqs = max_queues;
  uint32_t max_srqs = max_queues;
  uint32_t max_qps = max_queues;
  uint32_t max_flows = 1U << 16;
  uint32_t max_cq_entries = 1U << 22;
  uint32_t max_queue_slots = 1U << 15;
  uint32_t max_segments = 30;
  uint32_t max_inline = 1024;  ///< By default only the size of a WQE limits it.
  uint16_t max_send_wqe_size = 1024;
  uint16_t max_receive_wqe_size = 512;
  uint8_t max_reads = 16;
  uint32_t thread_domain_registers = 256;
  ibv_atomic_cap atomics = IBV_ATOMIC_HCA;
  Paging paging;
  GpuAccess gpu_access = GpuAccess::dmabuf;
};

}  // namespace softnic
