#include "spy.hpp"

#include <dlfcn.h>
#include <endian.h>

#include <cerrno>
#include <utility>

namespace {

heddle::test::Spy* active = nullptr;
decltype(ibv_context_ops::post_send) real_post_send = nullptr;
decltype(verbs_context::create_cq_ex) real_create_cq = nullptr;
decltype(ibv_context_ops::alloc_mw) real_alloc_mw = nullptr;
decltype(verbs_context::advise_mr) real_advise_mr = nullptr;
thread_local bool has_set_ece = false;

/// The plugin is loaded on its own, so its libraries are not among those that RTLD_NEXT searches.
template <class Function>
Function* real(Function*, const char* name) {
  static void* const plugin = dlopen(VERBS_PLUGIN, RTLD_NOW);
  return reinterpret_cast<Function*>(dlsym(plugin, name));
}

int watched_post_send(ibv_qp* pair, ibv_send_wr* request, ibv_send_wr** rejected) {
  if (active) active->poster = pair;
  if (active && active->on_post) active->on_post(*request);
  return real_post_send(pair, request, rejected);
}

ibv_mw* watched_alloc_mw(ibv_pd* domain, ibv_mw_type type) {
  if (active && active->window_error != 0) {
    errno = active->window_error;
    return nullptr;
  }
  if (active) ++active->windows;
  return real_alloc_mw(domain, type);
}

int watched_advise_mr(ibv_pd* domain, ibv_advise_mr_advice advice, uint32_t flags, ibv_sge* ranges, uint32_t count) {
  const int error = active && active->on_advice ? active->on_advice(advice, *ranges) : 0;
  return error != 0 ? error : real_advise_mr(domain, advice, flags, ranges, count);
}

ibv_cq_ex* watched_create_cq(ibv_context* context, ibv_cq_init_attr_ex* attributes) {
  if (active && active->on_create_cq) active->on_create_cq(static_cast<int>(attributes->comp_vector));
  return real_create_cq(context, attributes);
}

void show_queues(ibv_qp* qp) {
  mlx5dv_qp pair{};
  mlx5dv_cq completions{};
  mlx5dv_srq receives{};
  mlx5dv_obj queues{.qp = {qp, &pair}, .cq = {qp->send_cq, &completions}, .srq = {qp->srq, &receives}};
  if (real(mlx5dv_init_obj, "mlx5dv_init_obj")(&queues, MLX5DV_OBJ_QP | MLX5DV_OBJ_CQ | MLX5DV_OBJ_SRQ) != 0) return;
  for (const void* ring : {pair.sq.buf, completions.buf, receives.buf}) active->on_pinned(ring);
  for (const void* record : {pair.dbrec, completions.dbrec, receives.dbrec}) active->on_pinned(record);
}

}  // namespace

heddle::test::Spy::Spy() { active = this; }
heddle::test::Spy::~Spy() { active = nullptr; }

int mlx5dv_init_obj(mlx5dv_obj* obj, uint64_t obj_type) {
  const int result = real(mlx5dv_init_obj, "mlx5dv_init_obj")(obj, obj_type);
  if (result == 0 && obj_type == MLX5DV_OBJ_QP && active && active->on_ring) active->on_ring(*obj->qp.out);
  return result;
}

int ibv_modify_qp(ibv_qp* qp, ibv_qp_attr* attr, int attr_mask) {
  if (active && active->on_modify) active->on_modify(*attr);
  if (active && active->on_pinned) show_queues(qp);
  // These are inline calls through this table, so they have no symbol to stand in for.
  auto& advise_mr = verbs_get_ctx(qp->context)->advise_mr;
  if (advise_mr != watched_advise_mr) real_advise_mr = std::exchange(advise_mr, watched_advise_mr);
  auto& alloc_mw = qp->context->ops.alloc_mw;
  if (alloc_mw != watched_alloc_mw) real_alloc_mw = std::exchange(alloc_mw, watched_alloc_mw);
  auto& post_send = qp->context->ops.post_send;
  if (post_send != watched_post_send) real_post_send = std::exchange(post_send, watched_post_send);
  const int result = real(ibv_modify_qp, "ibv_modify_qp")(qp, attr, attr_mask);
  if (ibv_ece accepted{}; std::exchange(has_set_ece, false) && active && active->on_ece) {
    real(ibv_query_ece, "ibv_query_ece")(qp, &accepted);
    active->on_ece(accepted.options);
  }
  return result;
}

int ibv_set_ece(ibv_qp* qp, ibv_ece* ece) {
  has_set_ece = true;
  return real(ibv_set_ece, "ibv_set_ece")(qp, ece);
}

ibv_pd* ibv_alloc_pd(ibv_context* context) {
  auto& create_cq = verbs_get_ctx(context)->create_cq_ex;
  if (create_cq && create_cq != watched_create_cq) real_create_cq = std::exchange(create_cq, watched_create_cq);
  return real(ibv_alloc_pd, "ibv_alloc_pd")(context);
}

ibv_mr* ibv_reg_mr_iova2(ibv_pd* pd, void* addr, size_t length, uint64_t iova, unsigned access) {
  if (const int error = active && active->on_register ? active->on_register(access) : 0) {
    errno = error;
    return nullptr;
  }
  if (active && active->on_pinned) active->on_pinned(addr);
  return real(ibv_reg_mr_iova2, "ibv_reg_mr_iova2")(pd, addr, length, iova, access);
}

ibv_fork_status ibv_is_fork_initialized() {
  if (active && active->fork_is_unsafe) return IBV_FORK_DISABLED;
  void* preloaded = dlsym(RTLD_NEXT, "ibv_is_fork_initialized");  // the software NIC answers this itself
  if (preloaded) return reinterpret_cast<decltype(&ibv_is_fork_initialized)>(preloaded)();
  return real(ibv_is_fork_initialized, "ibv_is_fork_initialized")();
}

int ibv_destroy_qp(ibv_qp* qp) {
  if (active) ++active->destroyed;
  return real(ibv_destroy_qp, "ibv_destroy_qp")(qp);
}

int ibv_dereg_mr(ibv_mr* mr) {
  const int result = real(ibv_dereg_mr, "ibv_dereg_mr")(mr);
  if (active && result != 0) ++active->still_in_use;
  return result;
}

int ibv_dealloc_pd(ibv_pd* pd) {
  const int result = real(ibv_dealloc_pd, "ibv_dealloc_pd")(pd);
  if (active && result != 0) ++active->still_in_use;
  return result;
}

int ibv_destroy_comp_channel(ibv_comp_channel* channel) {
  const int result = real(ibv_destroy_comp_channel, "ibv_destroy_comp_channel")(channel);
  if (active && result != 0) ++active->still_in_use;
  return result;
}

int ibv_query_device(ibv_context* context, ibv_device_attr* device_attr) {
  const int result = real(ibv_query_device, "ibv_query_device")(context, device_attr);
  if (active && active->lacks_shared_receives) device_attr->max_srq = 0;
  if (active && active->is_foreign) device_attr->vendor_id = 0x1234;
  return result;
}

int ibv_query_pkey(ibv_context* context, uint8_t port_num, int index, __be16* pkey) {
  const int result = real(ibv_query_pkey, "ibv_query_pkey")(context, port_num, index, pkey);
  if (active && active->pkey) *pkey = htobe16(*active->pkey);
  return result;
}

int ibv_get_async_event(ibv_context* context, ibv_async_event* event) {
  if (active) ++active->looks;
  if (active && active->unplugged) {
    errno = EIO;
    return -1;
  }
  return real(ibv_get_async_event, "ibv_get_async_event")(context, event);
}
