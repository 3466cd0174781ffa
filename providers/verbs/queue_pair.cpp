#include "queue_pair.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <random>
#include <tuple>

#include "failure.hpp"

namespace heddle::verbs {
namespace {

constexpr std::uint8_t retry_for_ever = 7;
/// 0.16 ms. The codes are not in order: 0 is the longest wait, 655 ms.
constexpr std::uint8_t receiver_not_ready_delay = 8;
constexpr std::uint8_t hop_limit = 64;
/// DSCP 26, which switches commonly map to their lossless priority, and the mark of a sender that heeds ECN.
constexpr std::uint32_t lossless_class = 26 << 2 | 2;

/// Drivers round a depth up to a power of two, which could take it past the peer's.
std::uint8_t read_depth(int limit) { return std::bit_floor(static_cast<std::uint8_t>(std::clamp(limit, 1, 128))); }

ibv_mtu mtu_code(std::uint32_t bytes) { return static_cast<ibv_mtu>(std::countr_zero(bytes / 128)); }

/// RoCE v2 takes its UDP source port from the label's low 14 bits, and switches and bonds choose a link by that port.
/// Both ends use the number of the same queue pair, so connections made one after another get different ports.
std::uint32_t flow_label(const Address& local, const Address& peer) {
  constexpr std::uint32_t labels = (1 << 14) - 1;  // 0 would leave the choice to the kernel
  const bool is_first = std::tie(local.gid.bytes, local.queue_pair) < std::tie(peer.gid.bytes, peer.queue_pair);
  return 1 + (is_first ? local : peer).queue_pair % labels;
}

ibv_ah_attr path_to(const Route& route, const Options& options, const Address& local, const Address& peer) {
  ibv_ah_attr path{.dlid = peer.lid,
                   .sl = static_cast<std::uint8_t>(options.service_level),
                   .is_global = local.global || peer.global,
                   .port_num = route.port.number};
  if (path.is_global) {
    std::ranges::copy(peer.gid.bytes, path.grh.dgid.raw);
    path.grh.sgid_index = static_cast<std::uint8_t>(route.source.index);
    path.grh.hop_limit = hop_limit;
    path.grh.traffic_class = traffic_class(route, options);
    if (local.fabric == Fabric::roce_v2) path.grh.flow_label = flow_label(local, peer);
  }
  return path;
}

}  // namespace

ibv_qp* create_queue_pair(QueueShape& shape, ibv_cq* completions, ibv_srq* receives,
                          AsyncEvents& async_events) noexcept {
  ibv_qp_init_attr_ex attributes{};
  attributes.qp_context = &async_events;
  attributes.send_cq = attributes.recv_cq = completions;
  attributes.srq = receives;
  attributes.cap.max_send_wr = shape.requests;
  attributes.cap.max_send_sge = shape.segments;
  attributes.cap.max_inline_data = shape.inline_bytes;
  attributes.cap.max_recv_wr = shape.receives;
  attributes.cap.max_recv_sge = receives ? 0 : 1;
  attributes.qp_type = IBV_QPT_RC;
  // With it, mlx5 would put a short read's bytes in the CQE for the CPU to copy, which it cannot do to a GPU's memory.
  attributes.sq_sig_all = 0;
  attributes.comp_mask = IBV_QP_INIT_ATTR_PD | (shape.operations ? IBV_QP_INIT_ATTR_SEND_OPS_FLAGS : 0);
  attributes.pd = shape.domain;
  attributes.send_ops_flags = shape.operations;
  ibv_qp* pair = ibv_create_qp_ex(shape.domain->context, &attributes);
  if (pair) shape.inline_bytes = std::min(shape.inline_bytes, attributes.cap.max_inline_data);
  return pair;
}

Address address_of(ibv_qp& pair, const Device& device, const Route& route, const Options& options) {
  Address address = Address::of(route);
  address.read_depth = read_depth(device.limits().max_qp_rd_atom);
  address.mtu = static_cast<std::uint16_t>(options.mtu.value_or(route.port.mtu));
  address.queue_pair = pair.qp_num;
  // Queue pair numbers are reused at once, so only the sequence number tells a late packet from a new one.
  address.first_packet = std::random_device()() & number_mask;
  if (ibv_ece offer{}; options.ece && ibv_query_ece(&pair, &offer) == 0) address.ece = {offer.vendor_id, offer.options};
  return address;
}

std::uint8_t traffic_class(const Route& route, const Options& options) noexcept {
  const bool has_ip_header = route.source.fabric == Fabric::roce_v2;
  const std::uint32_t suited = has_ip_header ? route.port.traffic_class.value_or(lossless_class) : 0;
  return static_cast<std::uint8_t>(options.traffic_class.value_or(suited));
}

void initialize(ibv_qp& pair, const Device& device, const Route& route) {
  ibv_qp_attr attributes{.qp_state = IBV_QPS_INIT};
  attributes.qp_access_flags = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE;
  if (device.has_atomics()) attributes.qp_access_flags |= IBV_ACCESS_REMOTE_ATOMIC;  // otherwise it may be refused
  attributes.port_num = route.port.number;
  attributes.pkey_index = route.partition.index;
  constexpr int fields = IBV_QP_STATE | IBV_QP_ACCESS_FLAGS | IBV_QP_PORT | IBV_QP_PKEY_INDEX;
  if (const int error = ibv_modify_qp(&pair, &attributes, fields)) device.refuse("initialize a queue pair", error);
}

void start_receiving(ibv_qp& pair, const Device& device, const Route& route, const Options& options,
                     const Address& local, const Address& peer) {
  if (ibv_ece agreed{.vendor_id = local.ece.vendor, .options = agreed_ece(local, peer)}; agreed.options != 0) {
    // The next change of state takes them to the device.
    if (const int error = ibv_set_ece(&pair, &agreed)) device.refuse("set ECE options (see verbs.ece)", error);
  }
  ibv_qp_attr attributes{.qp_state = IBV_QPS_RTR};
  attributes.ah_attr = path_to(route, options, local, peer);
  attributes.path_mtu = mtu_code(std::min(local.mtu, peer.mtu));
  attributes.dest_qp_num = peer.queue_pair;
  attributes.rq_psn = peer.first_packet;
  attributes.max_dest_rd_atomic = local.read_depth;
  attributes.min_rnr_timer = receiver_not_ready_delay;
  constexpr int fields = IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                         IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
  const int error = ibv_modify_qp(&pair, &attributes, fields);
  if (error == 0) return;
  const std::string step = "set up the path from GID " + local.gid.text() + " to " + peer.text();
  // On RoCE the kernel looks for the peer's MAC address within that call.
  if (route.port.ethernet && (error == ETIMEDOUT || error == ENETUNREACH || error == EHOSTUNREACH)) {
    throw Failure(HEDDLE_CAUSE_PEER_LOST,
                  fmt::format("cannot {} on {}: {}. There is no route to that GID, or no ARP or neighbour answer from "
                              "it. Ping it from this port's interface, or choose other GIDs with verbs.gid_index",
                              step, route.place(), errno_text(error)));
  }
  device.refuse(step, error);
}

void start_sending(ibv_qp& pair, const Device& device, const Options& options, const Address& local,
                   const Address& peer) {
  ibv_qp_attr attributes{.qp_state = IBV_QPS_RTS};
  attributes.sq_psn = local.first_packet;
  attributes.timeout = static_cast<std::uint8_t>(options.ack_timeout);
  attributes.retry_cnt = static_cast<std::uint8_t>(options.retries);
  attributes.rnr_retry = retry_for_ever;  // the shared receive queue is oversubscribed, and a busy peer is not dead
  attributes.max_rd_atomic = read_depth(std::min<int>(device.limits().max_qp_init_rd_atom, peer.read_depth));
  constexpr int fields =
      IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC;
  if (const int error = ibv_modify_qp(&pair, &attributes, fields)) device.refuse("start a queue pair", error);
}

void halt(ibv_qp& pair) noexcept {
  ibv_qp_attr attributes{.qp_state = IBV_QPS_ERR};
  // Only a dead device refuses this, and teardown has a deadline for that.
  ibv_modify_qp(&pair, &attributes, IBV_QP_STATE);
}

}  // namespace heddle::verbs
