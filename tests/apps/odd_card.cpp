#include "odd_card.hpp"

#include <dlfcn.h>
#include <infiniband/mlx5dv.h>

#include <array>
#include <cstdlib>
#include <utility>

namespace {

/// It starts afresh for each assumption.
struct Oddity {
  std::string name;
  unsigned unanswered_arms = 0;
  bool event_is_made_up = false;
  unsigned binds = 0;
  ibv_sge first_slot{};
};

Oddity odd;
bool claims_managers = false;
ibv_context_ops true_ops;
decltype(verbs_context::query_port) true_query_port = nullptr;
/// Stores to it reach no device.
alignas(4096) std::array<std::byte, 4096> nowhere;

/// The plugin is loaded on its own, so its libraries are not among those that RTLD_NEXT searches.
#define TRUE_CALL(name) reinterpret_cast<decltype(&(name))>(dlsym(dlopen("libmlx5.so.1", RTLD_NOW), #name))

int odd_post_send(ibv_qp* pair, ibv_send_wr* request, ibv_send_wr** refused) {
  const ibv_wr_opcode opcode = request->opcode;
  if (odd.name == "atomic_byte_order")
    request->wr.atomic.compare_add = __builtin_bswap64(request->wr.atomic.compare_add);
  if (odd.name == "rebind_key" && opcode == IBV_WR_BIND_MW && ++odd.binds == 2) ++request->bind_mw.bind_info.length;
  if (odd.name == "invalidate_waits" && opcode == IBV_WR_LOCAL_INV) request->opcode = IBV_WR_RDMA_WRITE;  // of no bytes
  if (odd.name == "relaxed_order" && opcode == IBV_WR_RDMA_WRITE) --request->sg_list->length;
  return true_ops.post_send(pair, request, refused);
}

int odd_post_srq_recv(ibv_srq* queue, ibv_recv_wr* request, ibv_recv_wr** refused) {
  if (odd.name == "srq_link") {
    if (odd.first_slot.length == 0) odd.first_slot = *request->sg_list;
    *request->sg_list = odd.first_slot;
  }
  return true_ops.post_srq_recv(queue, request, refused);
}

int odd_poll_cq(ibv_cq* queue, int capacity, ibv_wc* first) {
  const int count = true_ops.poll_cq(queue, capacity, first);
  if (count != 1) return count;
  if (odd.name == "vendor_syndromes") ++first->vendor_err;
  if (odd.name == "shared_doorbell") first->status = IBV_WC_LOC_QP_OP_ERR;
  return odd.name == "flush_after_event" && first->status == IBV_WC_WR_FLUSH_ERR ? 0 : 1;
}

int odd_req_notify_cq(ibv_cq* queue, int solicited_only) {
  if (odd.name == "stale_arm" || odd.name == "single_event") ++odd.unanswered_arms;
  return true_ops.req_notify_cq(queue, solicited_only);
}

int odd_query_port(ibv_context* context, std::uint8_t port, ibv_port_attr* attributes, std::size_t size) {
  const int result = true_query_port(context, port, attributes, size);
  if (claims_managers) attributes->port_cap_flags |= IBV_PORT_CM_SUP;
  return result;
}

}  // namespace

void heddle::test::break_assumption(const std::string& name) {
  odd = {.name = name};
  claims_managers = true;
}

// The inline calls go through the context's tables, and so have no symbol to stand in for.
ibv_pd* ibv_alloc_pd(ibv_context* context) {
  ibv_context_ops& ops = context->ops;
  if (ops.post_send != odd_post_send) {
    true_ops = ops;
    ops.post_send = odd_post_send;
    ops.post_srq_recv = odd_post_srq_recv;
    ops.poll_cq = odd_poll_cq;
    ops.req_notify_cq = odd_req_notify_cq;
    true_query_port = std::exchange(verbs_get_ctx(context)->query_port, odd_query_port);
  }
  return TRUE_CALL(ibv_alloc_pd)(context);
}

ibv_qp* ibv_create_qp(ibv_pd* pd, ibv_qp_init_attr* qp_init_attr) {
  if (odd.name == "results_in_place") qp_init_attr->sq_sig_all = 1;
  if (odd.name == "scatter_to_cqe") setenv("MLX5_SCATTER_TO_CQE", "0", 1);
  ibv_qp* const pair = TRUE_CALL(ibv_create_qp)(pd, qp_init_attr);
  unsetenv("MLX5_SCATTER_TO_CQE");
  return pair;
}

int ibv_modify_qp(ibv_qp* qp, ibv_qp_attr* attr, int attr_mask) {
  if (odd.name == "flushed_bind" && attr->qp_state == IBV_QPS_ERR) return 0;
  return TRUE_CALL(ibv_modify_qp)(qp, attr, attr_mask);
}

ibv_mr* ibv_reg_mr_iova2(ibv_pd* pd, void* addr, size_t length, uint64_t iova, unsigned access) {
  if (odd.name == "unpaged_status") access &= ~IBV_ACCESS_ON_DEMAND;
  if (odd.name == "any_address" || odd.name == "any_paged_address") iova &= (std::uint64_t{1} << 48) - 1;
  return TRUE_CALL(ibv_reg_mr_iova2)(pd, addr, length, iova, access);
}

int ibv_set_ece(ibv_qp* qp, ibv_ece* ece) {
  if (odd.name == "ece_agreement" && qp->context->device->name == std::string("mlx5_1")) ece->options &= 1;
  return TRUE_CALL(ibv_set_ece)(qp, ece);
}

// Every arm gets an event.
int ibv_get_cq_event(ibv_comp_channel* channel, ibv_cq** cq, void** cq_context) {
  const int result = TRUE_CALL(ibv_get_cq_event)(channel, cq, cq_context);
  if (odd.unanswered_arms == 0) return result;
  --odd.unanswered_arms;
  odd.event_is_made_up = result != 0;
  return 0;
}

void ibv_ack_cq_events(ibv_cq* cq, unsigned nevents) {
  if (!std::exchange(odd.event_is_made_up, false)) TRUE_CALL(ibv_ack_cq_events)(cq, nevents);
}

int ibv_get_async_event(ibv_context* context, ibv_async_event* event) {
  const int result = TRUE_CALL(ibv_get_async_event)(context, event);
  if (odd.name == "responder_events" && event->event_type == IBV_EVENT_QP_ACCESS_ERR)
    event->event_type = IBV_EVENT_QP_FATAL;
  return result;
}

int mlx5dv_init_obj(mlx5dv_obj* obj, uint64_t obj_type) {
  const int result = TRUE_CALL(mlx5dv_init_obj)(obj, obj_type);
  if (odd.name == "empty_segment" && obj_type == MLX5DV_OBJ_QP) obj->qp.out->sq.buf = nowhere.data();
  if (odd.name == "doorbell_rules" && obj_type == MLX5DV_OBJ_QP) obj->qp.out->bf.reg = nowhere.data();
  return result;
}
