// Creating and destroying CQs, SRQs and QPs. libmlx5 allocates their rings and records, and passes the addresses.
#include <rdma/mlx5-abi.h>

#include <bit>

#include "kernel/call.hpp"
#include "nic/completions.hpp"

namespace softnic {
namespace {

// libibverbs blocks a destroy call until this many events have been acknowledged, so unread ones must not count.
uint32_t async_events_read(const Object& object) {
  return object.async_events == 0 ? 0 : object.async_events - object.owner->async_events->withdraw(object.user_handle);
}

ib_uverbs_ex_create_cq take_cq_request(Call& call, bool extended) {
  if (extended) return call.take<ib_uverbs_ex_create_cq>();
  const auto plain = call.take<ib_uverbs_create_cq>();
  return {.user_handle = plain.user_handle,
          .cqe = plain.cqe,
          .comp_vector = plain.comp_vector,
          .comp_channel = plain.comp_channel};
}

uint32_t max_segments(const Srq& srq) { return static_cast<uint32_t>(srq.queue.stride / segment_size - 1); }

// The low-latency registers, which libmlx5 does not lock, go to one QP each. Later QPs share the others, except for
// register 0, on which libmlx5 would never use BlueFlame. Without write-combining, all share that one.
uint32_t pick_static_register(Context& context) {
  if (!context.device->attributes.write_combining) return 0;
  const uint32_t count = context.static_qps_created++;
  const uint32_t shared = context.static_registers - context.low_latency_registers;
  return count < context.low_latency_registers ? shared + count : 1 + count % (shared - 1);
}

/// Returns the index that libmlx5 expects in the reply, which counts four registers a page.
uint32_t assign_register(Qp& qp, const mlx5_ib_create_qp& driver) {
  const bool from_thread_domain = driver.flags & MLX5_QP_FLAG_BFREG_INDEX;
  const uint32_t number = from_thread_domain ? driver.bfreg_index : pick_static_register(*qp.owner);
  const size_t command = from_thread_domain ? MLX5_IB_MMAP_ALLOC_WC : MLX5_IB_MMAP_REGULAR_PAGE;
  const size_t page = number / registers_per_page;
  const size_t slot = number % registers_per_page;
  qp.sends.register_offset = (command << 8 | page) * page_size() + first_register_offset + slot * register_size;
  return static_cast<uint32_t>(page * 4 + slot);
}

// One buffer holds the receive ring and then the send ring, but for raw packets. One record holds their two counters.
void locate_queues(Qp& qp, const mlx5_ib_create_qp& driver) {
  qp.receives = {.ring = driver.buf_addr,
                 .record = driver.db_addr + MLX5_RCV_DBR * sizeof(uint32_t),
                 .slots = driver.rq_wqe_count,
                 .stride = 1U << driver.rq_wqe_shift};
  qp.sends.ring = driver.buf_addr + uint64_t{qp.receives.slots} * qp.receives.stride;
  if (qp.type == IBV_QPT_RAW_PACKET) qp.sends.ring = driver.sq_buf_addr;
  qp.sends.record = driver.db_addr + MLX5_SND_DBR * sizeof(uint32_t);
  qp.sends.blocks = driver.sq_wqe_count;
}

void publish(Nic& nic, const Qp& qp) {
  auto& entry = qp.owner->shared.directory().send_queues[qp.handle];
  entry.ring = qp.sends.ring;
  entry.record = qp.sends.record;
  entry.register_offset = qp.sends.register_offset;
  entry.blocks = qp.sends.blocks;
  entry.serial = ++nic.qps_created;
}

// libmlx5 hides how much inline data the program asked for: it passes all that fits a WQE of whole blocks, less a
// length word. Unless the data segments account for the last block, the request reached into it.
uint32_t least_inline_asked(uint32_t passed, uint32_t segments) {
  const bool decided_size = passed + sizeof(uint32_t) >= std::max(segments, 1U) * segment_size + block_size;
  return decided_size ? static_cast<uint32_t>(passed - block_size + 1) : 0;
}

int check_type(const DeviceAttributes& device, unsigned type) {
  if (type != IBV_QPT_RAW_PACKET) return type == IBV_QPT_RC || type == IBV_QPT_UD ? 0 : EOPNOTSUPP;
  if (!device.net_raw) return EPERM;
  return device.port.ethernet ? 0 : EOPNOTSUPP;
}

template <class Request>
int create_qp_from(Call& call, const Request& request) {
  Nic& nic = call.nic;
  const auto driver = call.take<mlx5_ib_create_qp>();
  if (const int error = check_type(call.attributes(), request.qp_type)) return error;
  if (request.is_srq && request.qp_type == IBV_QPT_RAW_PACKET) return EOPNOTSUPP;
  if (driver.flags & MLX5_QP_FLAG_SIGNATURE) return EOPNOTSUPP;
  const auto pd = nic.pds.share(call.context, request.pd_handle);
  const auto send_cq = nic.cqs.share(call.context, request.send_cq_handle);
  const auto receive_cq = nic.cqs.share(call.context, request.recv_cq_handle);
  const auto srq = request.is_srq ? nic.srqs.share(call.context, request.srq_handle) : nullptr;
  if (!pd || !send_cq || !receive_cq || (request.is_srq && !srq)) return EINVAL;
  if (std::max(request.max_send_sge, srq ? 0 : request.max_recv_sge) > call.attributes().max_segments) return EINVAL;
  if (least_inline_asked(request.max_inline_data, request.max_send_sge) > call.attributes().max_inline) return EINVAL;
  const uint32_t max_inline = std::min(request.max_inline_data, call.attributes().max_inline);

  const auto qp = nic.qps.add(call.context, call.attributes().max_qps);
  if (!qp) return ENOMEM;
  qp->user_handle = request.user_handle;
  qp->type = static_cast<ibv_qp_type>(request.qp_type);
  qp->user_index = driver.uidx;
  qp->pd = pd;
  qp->send_cq = send_cq;
  qp->receive_cq = receive_cq;
  qp->srq = srq;
  qp->scatter_receives = qp->type == IBV_QPT_RC && driver.flags & MLX5_QP_FLAG_SCATTER_CQE;
  qp->scatter_results = qp->scatter_receives && (request.sq_sig_all || driver.flags & MLX5_QP_FLAG_ALLOW_SCATTER_CQE);
  qp->settings.cap.max_recv_wr = driver.rq_wqe_count;
  qp->settings.cap.max_recv_sge = request.max_recv_sge;
  qp->signals_all = request.sq_sig_all;
  locate_queues(*qp, driver);
  const uint32_t register_index = assign_register(*qp, driver);
  publish(nic, *qp);

  call.reply(ib_uverbs_create_qp_resp{qp->handle, qp->number(), request.max_send_wr, request.max_recv_wr,
                                      request.max_send_sge, request.max_recv_sge, max_inline});
  if (std::is_same_v<Request, ib_uverbs_ex_create_qp>)
    call.reply(ExtendedReply{0, sizeof(ib_uverbs_ex_create_qp_resp)});
  const uint32_t ece = driver.ece_options != 0 ? call.attributes().ece : 0;
  return call.reply(mlx5_ib_create_qp_resp{.bfreg_index = register_index, .ece_options = ece});
}

}  // namespace

int create_cq(Call& call, bool extended) {
  const auto request = take_cq_request(call, extended);
  const auto driver = call.take<mlx5_ib_create_cq>();
  const auto channel = call.context.channels.find(request.comp_channel);
  if (driver.cqe_comp_en) return EOPNOTSUPP;
  if (request.cqe >= call.attributes().max_cq_entries) return EINVAL;
  if (request.comp_vector >= call.attributes().completion_vectors) return EINVAL;
  if (driver.cqe_size != 64 && driver.cqe_size != 128) return EINVAL;
  if (request.comp_channel >= 0 && channel == call.context.channels.end()) return EBADF;

  const auto cq = call.nic.cqs.add(call.context, call.attributes().max_cqs);
  if (!cq) return ENOMEM;
  cq->user_handle = request.user_handle;
  cq->ring = driver.buf_addr;
  cq->record = driver.db_addr;
  cq->entries = std::bit_ceil(request.cqe + 1);  // Request and reply both give one less.
  cq->entry_size = driver.cqe_size;
  cq->ignore_overrun = request.flags & IB_UVERBS_CQ_FLAGS_IGNORE_OVERRUN;
  if (request.comp_channel >= 0) cq->channel = channel->second;
  // A first arm word may be zero. An old sequence number tells a record that was never written from that.
  call.context.memory.write(cq->arm_record(), bytes_of(htobe32(3U << arm_sequence_shift)));
  call.context.shared.directory().arm_records[cq->handle] = cq->arm_record();

  call.reply(ib_uverbs_create_cq_resp{cq->handle, cq->entries - 1});
  if (extended) call.reply(ExtendedReply{0, sizeof(ib_uverbs_ex_create_cq_resp)});
  return call.reply(mlx5_ib_create_cq_resp{.cqn = cq->number()});
}

int destroy_cq(Call& call) {
  const uint32_t handle = call.take<ib_uverbs_destroy_cq>().cq_handle;
  if (const int error = call.check_removable(call.nic.cqs, handle)) return error;
  const Cq& cq = *call.nic.cqs.find(handle);
  const uint32_t events_read = cq.events == 0 ? 0 : cq.events - cq.channel->withdraw(cq.user_handle);
  call.reply(ib_uverbs_destroy_cq_resp{events_read, async_events_read(cq)});
  call.context.shared.directory().arm_records[handle] = 0;
  call.nic.cqs.remove(handle);
  return 0;
}

int create_srq(Call& call) {
  const auto request = call.take<ib_uverbs_create_srq>();
  const auto driver = call.take<mlx5_ib_create_srq>();
  const auto pd = call.nic.pds.share(call.context, request.pd_handle);
  if (call.attributes().max_srqs == 0) return EOPNOTSUPP;
  if (!pd || request.max_wr >= call.attributes().max_queue_slots) return EINVAL;
  // libmlx5 has rounded the request up, so that the segments and the link make a power of two.
  if (request.max_sge >= std::bit_ceil(call.attributes().max_segments + 1)) return EINVAL;
  if (driver.flags & MLX5_SRQ_FLAG_SIGNATURE) return EOPNOTSUPP;

  const auto srq = call.nic.srqs.add(call.context, call.attributes().max_srqs);
  if (!srq) return ENOMEM;
  srq->user_handle = request.user_handle;
  srq->pd = pd;
  // The geometry is not passed: both sides derive it.
  const auto stride = static_cast<uint32_t>(std::bit_ceil((1 + std::max(1U, request.max_sge)) * segment_size));
  srq->queue = {
      .ring = driver.buf_addr, .record = driver.db_addr, .slots = std::bit_ceil(request.max_wr + 1), .stride = stride};
  srq->filling.resize(srq->queue.slots);
  return call.reply(ib_uverbs_create_srq_resp{srq->handle, srq->queue.slots - 1, max_segments(*srq), srq->number()},
                    mlx5_ib_create_srq_resp{.srqn = srq->number()});
}

int modify_srq(Call& call) {
  const auto request = call.take<ib_uverbs_modify_srq>();
  Srq* srq = call.nic.srqs.find(call.context, request.srq_handle);
  if (!srq || request.attr_mask != IBV_SRQ_LIMIT || request.srq_limit >= srq->queue.slots) return EINVAL;
  srq->limit = request.srq_limit;
  return 0;
}

int query_srq(Call& call) {
  const Srq* srq = call.nic.srqs.find(call.context, call.take<ib_uverbs_query_srq>().srq_handle);
  return srq ? call.reply(ib_uverbs_query_srq_resp{srq->queue.slots - 1, max_segments(*srq), srq->limit}) : EINVAL;
}

int destroy_srq(Call& call) {
  const uint32_t handle = call.take<ib_uverbs_destroy_srq>().srq_handle;
  if (const int error = call.check_removable(call.nic.srqs, handle)) return error;
  call.reply(ib_uverbs_destroy_srq_resp{async_events_read(*call.nic.srqs.find(handle))});
  call.nic.srqs.remove(handle);
  return 0;
}

int create_qp(Call& call, bool extended) {
  return extended ? create_qp_from(call, call.take<ib_uverbs_ex_create_qp>())
                  : create_qp_from(call, call.take<ib_uverbs_create_qp>());
}

int destroy_qp(Call& call) {
  const uint32_t handle = call.take<ib_uverbs_destroy_qp>().qp_handle;
  if (const int error = call.check_removable(call.nic.qps, handle)) return error;
  Qp* qp = call.nic.qps.find(handle);
  settle_notices(call.nic, *qp);
  call.reply(ib_uverbs_destroy_qp_resp{async_events_read(*qp)});
  call.context.shared.directory().send_queues[qp->handle].serial = 0;
  call.context.device->busy_qps.erase(qp->handle);
  call.nic.qps.remove(qp->handle);
  return 0;
}

}  // namespace softnic
