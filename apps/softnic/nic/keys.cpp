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

}  // namespace

std::optional<Place> translate(Nic& nic, const Use& use, uint32_t key, uint64_t iova, uint64_t size) {
  const Mr* mr = nic.mrs.find((key >> 8) - Mr::first_index);
  if (!mr || mr->key != key || mr->pd.get() != &use.pd || (mr->access & use.rights) != use.rights) return std::nullopt;
  if (iova < mr->iova || size > mr->length || iova - mr->iova > mr->length - size) return std::nullopt;
  if (mr->access & IBV_ACCESS_ON_DEMAND && !can_page(nic, use, *mr)) return std::nullopt;
  return Place{mr->start + (iova - mr->iova), (mr->access & IBV_ACCESS_RELAXED_ORDERING) != 0};
}

uint32_t paged_operation(const SendWqe& wqe) {
  if (wqe.is_send()) return IBV_ODP_SUPPORT_SEND;
  if (wqe.is_write()) return IBV_ODP_SUPPORT_WRITE;
  return wqe.is_atomic() ? IBV_ODP_SUPPORT_ATOMIC : IBV_ODP_SUPPORT_READ;
}

}  // namespace softnic
