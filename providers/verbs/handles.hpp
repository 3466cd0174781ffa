// Owners for the C handles that the plugin uses.
#pragma once

#include <infiniband/verbs.h>
#include <unistd.h>

#include <memory>

namespace heddle::verbs {

/// A forked child shares its parent's device descriptor, so destroying an inherited object would destroy the parent's.
class Destroyer {
 public:
  template <class Object>
  void operator()(Object* object) const noexcept {
    if (getpid() == creator_) destroy(object);
  }

 private:
  static void destroy(ibv_context* context) noexcept { ibv_close_device(context); }
  static void destroy(ibv_pd* domain) noexcept { ibv_dealloc_pd(domain); }
  static void destroy(ibv_td* domain) noexcept { ibv_dealloc_td(domain); }
  static void destroy(ibv_mr* region) noexcept { ibv_dereg_mr(region); }
  static void destroy(ibv_mw* window) noexcept { ibv_dealloc_mw(window); }
  static void destroy(ibv_comp_channel* channel) noexcept { ibv_destroy_comp_channel(channel); }
  static void destroy(ibv_cq* queue) noexcept { ibv_destroy_cq(queue); }
  static void destroy(ibv_srq* queue) noexcept { ibv_destroy_srq(queue); }
  static void destroy(ibv_qp* pair) noexcept { ibv_destroy_qp(pair); }
  static void destroy(ibv_flow* flow) noexcept { ibv_destroy_flow(flow); }

  pid_t creator_ = getpid();
};

template <class Object>
using Handle = std::unique_ptr<Object, Destroyer>;

}  // namespace heddle::verbs
