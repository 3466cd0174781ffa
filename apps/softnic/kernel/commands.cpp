// Dispatch, and the commands on the device and protection domains.
#include <fmt/core.h>
#include <rdma/mlx5-abi.h>

#include <algorithm>

#include "kernel/call.hpp"
#include "nic/faults.hpp"

namespace softnic {
namespace {

constexpr uint32_t extended_flag = IB_USER_VERBS_CMD_FLAG_EXTENDED;
constexpr uint8_t link_polling = 2;
constexpr uint8_t link_up = 5;
constexpr uint16_t highest_queried_speed = 128;  // NDR. The field has no room for more.

int get_context(Call& call) {
  call.take<ib_uverbs_get_context>();
  const auto request = call.take<mlx5_ib_alloc_ucontext_req_v2>();
  if (request.flags & MLX5_IB_ALLOC_UCTX_DEVX) return EOPNOTSUPP;  // libmlx5 then asks again without it.
  if (request.total_num_bfregs < request.num_low_latency_bfregs + 2) return EINVAL;

  Context& context = call.context;
  context.async_events = std::make_unique<EventPipe>(std::move(call.file), sizeof(ib_uverbs_async_event_desc));
  context.device->contexts.insert(&context);
  context.static_registers = request.total_num_bfregs;
  context.low_latency_registers = request.num_low_latency_bfregs;
  const DeviceAttributes& device = call.attributes();
  context.shared.directory().write_combining = device.write_combining;
  context.shared.directory().thread_domains = device.thread_domains;
  return call.reply(
      ib_uverbs_get_context_resp{.async_fd = call.pipe_number, .num_comp_vectors = device.completion_vectors},
      mlx5_ib_alloc_ucontext_resp{
          .qp_tab_size = 1U << 18,  // Must be a power of two.
          .bf_reg_size = device.write_combining ? uint32_t{register_size} : 0,
          .tot_bfregs = request.total_num_bfregs,  // Zero would select UAR allocation by ioctl.
          .cache_line_size = 64,
          .max_sq_desc_sz = device.max_send_wqe_size,
          .max_rq_desc_sz = device.max_receive_wqe_size,
          .max_send_wqebb = device.max_queue_slots,
          .max_recv_wr = device.max_queue_slots,
          .max_srq_recv_wr = device.max_queue_slots,
          .num_ports = 1,
          .comp_mask = device.ece != 0 ? uint32_t{MLX5_IB_ALLOC_UCONTEXT_RESP_MASK_ECE} : 0U,
          .response_length = sizeof(mlx5_ib_alloc_ucontext_resp),
          .cqe_version = 1,  // CQEs carry the user index.
          .log_uar_size = 12,
          .num_uars_per_page = 1,
          .num_dyn_bfregs = device.thread_domain_registers,
      });
}

int query_device(Call& call, bool extended) {
  const DeviceAttributes& device = call.attributes();
  const auto& firmware = device.firmware;
  call.reply(ib_uverbs_query_device_resp{
      .fw_ver = uint64_t{firmware.major} << 32 | uint64_t{firmware.minor} << 16 | firmware.patch,
      .node_guid = htobe64(device.guid),
      .sys_image_guid = htobe64(device.guid),
      .max_mr_size = ~uint64_t{0},
      .page_size_cap = ~uint64_t{0xfff},
      .vendor_id = device.vendor_oui,
      .vendor_part_id = device.pci_device,
      .max_qp = device.max_qps,
      .max_qp_wr = device.max_queue_slots,
      .device_cap_flags = IBV_DEVICE_RC_RNR_NAK_GEN |
                          (device.steering ? uint32_t{IBV_DEVICE_MANAGED_FLOW_STEERING} : 0U) |
                          (device.max_mws != 0 ? uint32_t{IBV_DEVICE_MEM_WINDOW_TYPE_2B} : 0U),
      .max_sge = device.max_segments,
      .max_sge_rd = device.max_segments,
      .max_cq = device.max_cqs,
      .max_cqe = device.max_cq_entries - 1,
      .max_mr = device.max_mrs,
      .max_pd = device.max_pds,
      .max_qp_rd_atom = device.max_reads,
      .max_res_rd_atom = device.max_reads * device.max_qps,
      .max_qp_init_rd_atom = device.max_reads,
      .atomic_cap = static_cast<uint32_t>(device.atomics),
      .max_mw = device.max_mws,
      .max_ah = 1U << 30,  // On InfiniBand libmlx5 makes them without a command.
      .max_srq = device.max_srqs,
      .max_srq_wr = device.max_srqs == 0 ? 0 : device.max_queue_slots - 1,
      .max_srq_sge = device.max_srqs == 0 ? 0 : device.max_segments,
      .max_pkeys = 1,
      .local_ca_ack_delay = 16,
      .phys_port_cnt = 1,
  });
  if (!extended) return 0;
  return call.reply(ExtendedReply{0, sizeof(ib_uverbs_ex_query_device_resp)},
                    ib_uverbs_odp_caps{.general_caps = device.paging.claimed ? uint64_t{IBV_ODP_SUPPORT} : 0,
                                       .per_transport_caps = {.rc_odp_caps = device.paging.rc_operations}});
}

int query_port(Call& call) {
  const auto& port = call.attributes().port;
  if (call.take<ib_uverbs_query_port>().port_num != port.number) return EINVAL;
  const ibv_port_state state = call.context.device->port_state();
  return call.reply(ib_uverbs_query_port_resp{
      .max_msg_sz = port.max_message,
      .gid_tbl_len = port.gid_slots(),
      .pkey_tbl_len = 1,
      .lid = port.shown_lid(),
      .sm_lid = port.shown_lid(),
      .state = static_cast<uint8_t>(state),
      .max_mtu = IBV_MTU_4096,
      .active_mtu = static_cast<uint8_t>(port.mtu),
      .max_vl_num = 3,
      .active_width = port.width_code,
      .active_speed = static_cast<uint8_t>(std::min(port.speed_code, highest_queried_speed)),
      .phys_state = state == IBV_PORT_DOWN ? link_polling : link_up,
      .link_layer = static_cast<uint8_t>(port.ethernet ? IBV_LINK_LAYER_ETHERNET : IBV_LINK_LAYER_INFINIBAND),
  });
}

int alloc_pd(Call& call) {
  const auto pd = call.nic.pds.add(call.context, call.attributes().max_pds);
  return pd ? call.reply(ib_uverbs_alloc_pd_resp{pd->handle}, mlx5_ib_alloc_pd_resp{pd->handle}) : ENOMEM;
}

template <class T>
int remove(Call& call, Table<T>& table, uint32_t handle) {
  const int error = call.check_removable(table, handle);
  if (error == 0) table.remove(handle);
  return error;
}

// No command destroys a channel. Its entry goes when the number is used again, or with the context.
int create_channel(Call& call) {
  call.context.channels[static_cast<int>(call.pipe_number)] =
      std::make_shared<EventPipe>(std::move(call.file), sizeof(ib_uverbs_comp_event_desc));
  return call.reply(ib_uverbs_create_comp_channel_resp{call.pipe_number});
}

int injected_error(Call& call, uint32_t command) {
  const bool dead = call.context.device->is_dead();
  const auto create = [&](Resource resource) { return dead ? EIO : planned_refusal(call.nic, call.context, resource); };
  switch (command & ~extended_flag) {
    case IB_USER_VERBS_CMD_ALLOC_PD: return create(Resource::pd);
    case IB_USER_VERBS_CMD_CREATE_CQ: return create(Resource::cq);
    case IB_USER_VERBS_CMD_CREATE_SRQ: return create(Resource::srq);
    case IB_USER_VERBS_CMD_CREATE_QP: return create(Resource::qp);
    case DmabufRegistration::command:
    case IB_USER_VERBS_CMD_REG_MR: return create(Resource::mr);
    case IB_USER_VERBS_CMD_ALLOC_MW: return create(Resource::mw);
    case IB_USER_VERBS_EX_CMD_CREATE_FLOW: return create(Resource::flow);
    // A program must be able to clean up after a dead device.
    case IB_USER_VERBS_CMD_DEALLOC_PD:
    case IB_USER_VERBS_CMD_DESTROY_CQ:
    case IB_USER_VERBS_CMD_DESTROY_SRQ:
    case IB_USER_VERBS_CMD_DESTROY_QP:
    case IB_USER_VERBS_EX_CMD_DESTROY_FLOW:
    case IB_USER_VERBS_CMD_DEALLOC_MW:
    case IB_USER_VERBS_CMD_DEREG_MR: return 0;
    default: return dead ? EIO : 0;
  }
}

}  // namespace

int run_command(Call& call) {
  const uint32_t command = call.take<ib_uverbs_cmd_hdr>().command;
  if (command & extended_flag) call.take<ib_uverbs_ex_cmd_hdr>();
  if (!call.context.async_events && command != IB_USER_VERBS_CMD_GET_CONTEXT) return EINVAL;
  if (const int error = injected_error(call, command)) return error;
  Nic& nic = call.nic;
  switch (command) {
    case IB_USER_VERBS_CMD_GET_CONTEXT: return get_context(call);
    case IB_USER_VERBS_CMD_QUERY_DEVICE: return query_device(call, false);
    case IB_USER_VERBS_CMD_QUERY_DEVICE | extended_flag: return query_device(call, true);
    case IB_USER_VERBS_CMD_QUERY_PORT: return query_port(call);
    case IB_USER_VERBS_CMD_ALLOC_PD: return alloc_pd(call);
    case IB_USER_VERBS_CMD_DEALLOC_PD: return remove(call, nic.pds, call.take<ib_uverbs_dealloc_pd>().pd_handle);
    case IB_USER_VERBS_CMD_REG_MR: return reg_mr(call);
    case DmabufRegistration::command: return reg_dmabuf_mr(call);
    case IB_USER_VERBS_CMD_DEREG_MR: return dereg_mr(call);
    case Advice::command: return advise_mr(call);
    case IB_USER_VERBS_CMD_ALLOC_MW: return alloc_mw(call);
    case IB_USER_VERBS_CMD_DEALLOC_MW: return remove(call, nic.mws, call.take<ib_uverbs_dealloc_mw>().mw_handle);
    case IB_USER_VERBS_CMD_CREATE_COMP_CHANNEL: return create_channel(call);
    case IB_USER_VERBS_CMD_CREATE_CQ: return create_cq(call, false);
    case IB_USER_VERBS_CMD_CREATE_CQ | extended_flag: return create_cq(call, true);
    case IB_USER_VERBS_CMD_DESTROY_CQ: return destroy_cq(call);
    case IB_USER_VERBS_CMD_CREATE_SRQ: return create_srq(call);
    case IB_USER_VERBS_CMD_MODIFY_SRQ: return modify_srq(call);
    case IB_USER_VERBS_CMD_QUERY_SRQ: return query_srq(call);
    case IB_USER_VERBS_CMD_DESTROY_SRQ: return destroy_srq(call);
    case IB_USER_VERBS_CMD_CREATE_QP: return create_qp(call, false);
    case IB_USER_VERBS_CMD_CREATE_QP | extended_flag: return create_qp(call, true);
    case IB_USER_VERBS_CMD_MODIFY_QP: return modify_qp(call);
    case IB_USER_VERBS_CMD_MODIFY_QP | extended_flag: return modify_qp_with_ece(call);
    case IB_USER_VERBS_CMD_QUERY_QP: return query_qp(call);
    case IB_USER_VERBS_CMD_DESTROY_QP: return destroy_qp(call);
    case IB_USER_VERBS_EX_CMD_CREATE_FLOW | extended_flag: return create_flow(call);
    case IB_USER_VERBS_EX_CMD_DESTROY_FLOW | extended_flag:
      return remove(call, nic.flows, call.take<ib_uverbs_destroy_flow>().flow_handle);
    default:
      nic.report.note(call.context.process, fmt::format("uverbs command {:#x} is not supported", command));
      return EOPNOTSUPP;
  }
}

void release_context(Nic& nic, Context& context) {
  if (!context.device) return;
  context.device->contexts.erase(&context);
  std::erase_if(nic.notices, [&](const auto& entry) { return entry.second.qp->owner == &context; });
  for (const Qp* qp : nic.qps.owned_by(context)) context.device->busy_qps.erase(qp->handle);
  nic.flows.remove_all(context);
  nic.qps.remove_all(context);
  nic.srqs.remove_all(context);
  nic.cqs.remove_all(context);
  nic.mws.remove_all(context);
  nic.mrs.remove_all(context);
  nic.pds.remove_all(context);
}

}  // namespace softnic
