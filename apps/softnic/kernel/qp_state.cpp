// The QP state machine. What the kernel would refuse with a bare EINVAL is also a violation here, in words.
#include <fmt/core.h>
#include <rdma/mlx5-abi.h>

#include <algorithm>
#include <array>
#include <string>

#include "kernel/call.hpp"
#include "nic/completions.hpp"

namespace softnic {
namespace {

struct Attributes {
  uint32_t required = 0;
  uint32_t optional = 0;
};

struct Transition {
  ibv_qp_state from;
  ibv_qp_state to;
  Attributes rc;
  Attributes ud;
  Attributes raw;
};

constexpr uint32_t port_and_pkey = IBV_QP_PKEY_INDEX | IBV_QP_PORT;
constexpr uint32_t rc_optional_in_rts =
    IBV_QP_CUR_STATE | IBV_QP_ACCESS_FLAGS | IBV_QP_ALT_PATH | IBV_QP_PATH_MIG_STATE | IBV_QP_MIN_RNR_TIMER;

constexpr std::array transitions{
    Transition{IBV_QPS_RESET,
               IBV_QPS_INIT,
               {port_and_pkey | IBV_QP_ACCESS_FLAGS},
               {port_and_pkey | IBV_QP_QKEY},
               {IBV_QP_PORT}},
    Transition{IBV_QPS_INIT, IBV_QPS_INIT, {0, port_and_pkey | IBV_QP_ACCESS_FLAGS}, {0, port_and_pkey | IBV_QP_QKEY}},
    Transition{IBV_QPS_INIT,
               IBV_QPS_RTR,
               {IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
                    IBV_QP_MIN_RNR_TIMER,
                IBV_QP_ALT_PATH | IBV_QP_ACCESS_FLAGS | IBV_QP_PKEY_INDEX},
               {0, IBV_QP_PKEY_INDEX | IBV_QP_QKEY}},
    Transition{IBV_QPS_RTR,
               IBV_QPS_RTS,
               {IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC,
                rc_optional_in_rts},
               {IBV_QP_SQ_PSN, IBV_QP_CUR_STATE | IBV_QP_QKEY}},
    Transition{IBV_QPS_RTS, IBV_QPS_RTS, {0, rc_optional_in_rts}, {0, IBV_QP_CUR_STATE | IBV_QP_QKEY}},
};

std::optional<Attributes> attributes_for(ibv_qp_type type, unsigned from, unsigned to) {
  if (to == IBV_QPS_RESET || (to == IBV_QPS_ERR && from != IBV_QPS_RESET)) return Attributes{};
  for (const Transition& transition : transitions) {
    if (transition.from != from || transition.to != to) continue;
    if (type == IBV_QPT_RAW_PACKET) return transition.raw;
    return type == IBV_QPT_RC ? transition.rc : transition.ud;
  }
  return std::nullopt;
}

const char* state_name(unsigned state) {
  constexpr std::array names{"RESET", "INIT", "RTR", "RTS", "SQD", "SQE", "ERR"};
  return state < names.size() ? names[state] : "an unknown state";
}

std::string attribute_names(uint32_t mask) {
  constexpr std::array names{"STATE",
                             "CUR_STATE",
                             "EN_SQD_ASYNC_NOTIFY",
                             "ACCESS_FLAGS",
                             "PKEY_INDEX",
                             "PORT",
                             "QKEY",
                             "AV",
                             "PATH_MTU",
                             "TIMEOUT",
                             "RETRY_CNT",
                             "RNR_RETRY",
                             "RQ_PSN",
                             "MAX_QP_RD_ATOMIC",
                             "ALT_PATH",
                             "MIN_RNR_TIMER",
                             "SQ_PSN",
                             "MAX_DEST_RD_ATOMIC",
                             "PATH_MIG_STATE",
                             "CAP",
                             "DEST_QPN"};
  std::string text;
  for (size_t bit = 0; bit < names.size(); ++bit) {
    if (mask >> bit & 1) text += fmt::format("{}IBV_QP_{}", text.empty() ? "" : ", ", names[bit]);
  }
  return text;
}

std::string find_bad_value(const DeviceAttributes& device, const ib_uverbs_modify_qp& request) {
  struct Range {
    uint32_t attribute;
    const char* name;
    uint32_t value;
    uint32_t least;
    uint32_t most;
  };
  const std::initializer_list<Range> ranges{
      {IBV_QP_PORT, "port_num", request.port_num, device.port.number, device.port.number},
      {IBV_QP_PKEY_INDEX, "pkey_index", request.pkey_index, 0, 0},
      {IBV_QP_AV, "ah_attr.port_num", request.dest.port_num, device.port.number, device.port.number},
      {IBV_QP_AV, "ah_attr.sl", request.dest.sl, 0, 15},
      {IBV_QP_AV, "ah_attr.grh.sgid_index", request.dest.is_global ? request.dest.sgid_index : 0U, 0,
       device.port.gid_slots() - 1},
      {IBV_QP_AV, "ah_attr.is_global", request.dest.is_global != 0, device.port.ethernet, 1},
      {IBV_QP_PATH_MTU, "path_mtu", request.path_mtu, IBV_MTU_256, static_cast<uint32_t>(device.port.mtu)},
      {IBV_QP_DEST_QPN, "dest_qp_num", request.dest_qp_num, 0, mask24},
      {IBV_QP_TIMEOUT, "timeout", request.timeout, 0, 31},
      {IBV_QP_RETRY_CNT, "retry_cnt", request.retry_cnt, 0, 7},
      {IBV_QP_RNR_RETRY, "rnr_retry", request.rnr_retry, 0, 7},
      {IBV_QP_MIN_RNR_TIMER, "min_rnr_timer", request.min_rnr_timer, 0, 31},
      {IBV_QP_MAX_QP_RD_ATOMIC, "max_rd_atomic", request.max_rd_atomic, 0, device.max_reads},
      {IBV_QP_MAX_DEST_RD_ATOMIC, "max_dest_rd_atomic", request.max_dest_rd_atomic, 0, device.max_reads},
  };
  for (const auto& [attribute, name, value, least, most] : ranges) {
    if (request.attr_mask & attribute && (value < least || value > most)) {
      return fmt::format("has {} {}, outside {} to {}", name, value, least, most);
    }
  }
  return {};
}

std::string find_fault(const Qp& qp, const ib_uverbs_modify_qp& request, unsigned to) {
  const auto allowed = attributes_for(qp.type, qp.requested_state, to);
  if (!allowed) return "is illegal";
  if (const uint32_t missing = allowed->required & ~request.attr_mask) return "lacks " + attribute_names(missing);
  if (const uint32_t extra = request.attr_mask & ~(allowed->required | allowed->optional | IBV_QP_STATE)) {
    return "does not take " + attribute_names(extra);
  }
  return find_bad_value(qp.attributes(), request);
}

void store_settings(ibv_qp_attr& settings, const ib_uverbs_modify_qp& request) {
  const auto store = [&](uint32_t attribute, auto& field, auto value) {
    if (request.attr_mask & attribute) field = value;
  };
  store(IBV_QP_AV, settings.ah_attr.dlid, request.dest.dlid);
  store(IBV_QP_AV, settings.ah_attr.sl, request.dest.sl);
  store(IBV_QP_QKEY, settings.qkey, request.qkey);
  store(IBV_QP_PORT, settings.port_num, request.port_num);
  store(IBV_QP_PATH_MTU, settings.path_mtu, static_cast<ibv_mtu>(request.path_mtu));
  store(IBV_QP_DEST_QPN, settings.dest_qp_num, request.dest_qp_num);
  store(IBV_QP_RQ_PSN, settings.rq_psn, request.rq_psn & mask24);
  store(IBV_QP_SQ_PSN, settings.sq_psn, request.sq_psn & mask24);
  store(IBV_QP_ACCESS_FLAGS, settings.qp_access_flags, request.qp_access_flags);
  store(IBV_QP_TIMEOUT, settings.timeout, request.timeout);
  store(IBV_QP_RETRY_CNT, settings.retry_cnt, request.retry_cnt);
  store(IBV_QP_RNR_RETRY, settings.rnr_retry, request.rnr_retry);
  store(IBV_QP_MIN_RNR_TIMER, settings.min_rnr_timer, request.min_rnr_timer);
  store(IBV_QP_MAX_QP_RD_ATOMIC, settings.max_rd_atomic, request.max_rd_atomic);
  store(IBV_QP_MAX_DEST_RD_ATOMIC, settings.max_dest_rd_atomic, request.max_dest_rd_atomic);
}

// The kernel's search for the MAC address. Only a slot of the same RoCE version answers.
int find_neighbour(const Nic& nic, const Qp& qp, ib_uverbs_qp_dest& path) {
  const DeviceAttributes::Gid& source = qp.attributes().port.gids[path.sgid_index];
  if (!source.readable || source.address == decltype(source.address){}) return ENODATA;
  DeviceAttributes::Gid wanted{.version_2 = source.version_2};
  std::ranges::copy(path.dgid, wanted.address.begin());
  for (const Device& device : nic.devices) {
    if (device.attributes.port.fabric != qp.attributes().port.fabric) continue;
    if (std::ranges::count(device.attributes.port.gids, wanted) == 0) continue;
    path.dlid = device.attributes.port.lid;
    return 0;
  }
  return ETIMEDOUT;
}

// Work that has not run is dropped without completions.
void reset(Nic& nic, Qp& qp) {
  settle_notices(nic, qp);
  qp.owner->device->busy_qps.erase(qp.handle);
  qp.unacknowledged.clear();
  const SendQueue& sends = qp.sends;
  qp.sends = {
      .ring = sends.ring, .record = sends.record, .register_offset = sends.register_offset, .blocks = sends.blocks};
  const ReceiveQueue& receives = qp.receives;
  qp.receives = {.ring = receives.ring, .record = receives.record, .slots = receives.slots, .stride = receives.stride};
}

}  // namespace

int modify_qp(Call& call) {
  auto request = call.take<ib_uverbs_modify_qp>();
  Qp* qp = call.nic.qps.find(call.context, request.qp_handle);
  if (!qp) return EINVAL;
  const unsigned to = request.attr_mask & IBV_QP_STATE ? request.qp_state : static_cast<unsigned>(qp->requested_state);
  if (to == IBV_QPS_SQD && qp->requested_state == IBV_QPS_RTS) return EOPNOTSUPP;
  if (const auto fault = find_fault(*qp, request, to); !fault.empty()) {
    call.nic.report.violation(call.context.process,
                              fmt::format("QP {:#x} transition from {} to {} {}", qp->number(),
                                          state_name(qp->requested_state), state_name(to), fault));
    return EINVAL;
  }
  // The program cannot know in time that the device has failed the QP, so this is no violation.
  if (qp->state == IBV_QPS_ERR && to != IBV_QPS_ERR && to != IBV_QPS_RESET) return EINVAL;
  if (request.attr_mask & IBV_QP_AV && qp->attributes().port.ethernet) {
    if (const int error = find_neighbour(call.nic, *qp, request.dest)) return error;
  }

  store_settings(qp->settings, request);
  if (to == IBV_QPS_ERR) fail_qp(call.nic, *qp);
  if (to == IBV_QPS_RESET) reset(call.nic, *qp);
  qp->state = qp->requested_state = static_cast<ibv_qp_state>(to);
  return 0;
}

// libmlx5 uses the extended command when it has options to pass. Its request begins with the plain one.
int modify_qp_with_ece(Call& call) {
  if (const int error = modify_qp(call)) return error;
  if (call.take<uint64_t>() != 0) return EOPNOTSUPP;  // A rate limit.
  const uint32_t accepted = call.take<mlx5_ib_modify_qp>().ece_options & call.attributes().ece;
  return call.reply(ExtendedReply{0, sizeof(ib_uverbs_ex_modify_qp_resp)},
                    mlx5_ib_modify_qp_resp{.response_length = sizeof(mlx5_ib_modify_qp_resp), .ece_options = accepted});
}

int query_qp(Call& call) {
  const Qp* qp = call.nic.qps.find(call.context, call.take<ib_uverbs_query_qp>().qp_handle);
  if (!qp) return EINVAL;
  const ibv_qp_attr& settings = qp->settings;
  return call.reply(ib_uverbs_query_qp_resp{
      .dest = {.dlid = settings.ah_attr.dlid, .sl = settings.ah_attr.sl, .port_num = settings.port_num},
      .max_recv_wr = settings.cap.max_recv_wr,
      .max_recv_sge = settings.cap.max_recv_sge,
      .qkey = settings.qkey,
      .rq_psn = settings.rq_psn,
      .sq_psn = settings.sq_psn,
      .dest_qp_num = settings.dest_qp_num,
      .qp_access_flags = settings.qp_access_flags,
      .qp_state = static_cast<uint8_t>(qp->state),
      .cur_qp_state = static_cast<uint8_t>(qp->state),
      .path_mtu = static_cast<uint8_t>(settings.path_mtu),
      .max_rd_atomic = settings.max_rd_atomic,
      .max_dest_rd_atomic = settings.max_dest_rd_atomic,
      .min_rnr_timer = settings.min_rnr_timer,
      .port_num = settings.port_num,
      .timeout = settings.timeout,
      .retry_cnt = settings.retry_cnt,
      .rnr_retry = settings.rnr_retry,
      .sq_sig_all = qp->signals_all,
  });
}

}  // namespace softnic
