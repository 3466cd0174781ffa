#include "nic/keys.hpp"

#include <fmt/core.h>

namespace softnic {
namespace {

bool can_page(Nic& nic, const Use& use, const Mr& mr) {
  if (use.qp.type == IBV_QPT_RC && mr.attributes().paging.rc_operations & use.operation) return true;
  nic.report.note(mr.owner->process, fmt::format("key {:#x} is paged on demand, which QP {:#x} cannot do for '{}'",
                                                 mr.key, use.qp.number(), paged_operation_name(use.operation)));
  return false;
}

std::optional<Place> place_in(Nic& nic, const Use& use, const Mr& mr, uint64_t iova) {
  if (mr.access & IBV_ACCESS_ON_DEMAND && !can_page(nic, use, mr)) return std::nullopt;
  return Place{mr.start + (iova - mr.iova), (mr.access & IBV_ACCESS_RELAXED_ORDERING) != 0, mr.dmabuf.get()};
}

/// A window has only remote rights, and its key is no local key.
std::optional<Place> through_window(Nic& nic, const Use& use, const Mw& mw, uint64_t iova, uint64_t size) {
  const Binding& binding = mw.binding;
  if (!mw.mr || mw.pd.get() != &use.pd || binding.qp_number != use.qp.number()) return std::nullopt;
  if (!(binding.access & use.rights) || !is_within(iova, size, binding.iova, binding.length)) return std::nullopt;
  return place_in(nic, use, *mw.mr, binding.region_iova + (iova - binding.iova));
}

}  // namespace

std::optional<Place> translate(Nic& nic, const Use& use, uint32_t key, uint64_t iova, uint64_t size) {
  if (const Mw* mw = nic.mws.find(Mw::handle_in(key)); mw && mw->key == key) {
    return through_window(nic, use, *mw, iova, size);
  }
  const Mr* mr = nic.mrs.find(Mr::handle_in(key));
  if (!mr || mr->key != key || mr->pd.get() != &use.pd || (mr->access & use.rights) != use.rights) return std::nullopt;
  return is_within(iova, size, mr->iova, mr->length) ? place_in(nic, use, *mr, iova) : std::nullopt;
}

uint32_t paged_operation(const SendWqe& wqe) {
  if (wqe.is_send()) return IBV_ODP_SUPPORT_SEND;
  if (wqe.is_write()) return IBV_ODP_SUPPORT_WRITE;
  return wqe.is_atomic() ? IBV_ODP_SUPPORT_ATOMIC : IBV_ODP_SUPPORT_READ;
}

}  // namespace softnic
