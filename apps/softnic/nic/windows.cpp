#include "nic/windows.hpp"

#include <fmt/core.h>

namespace softnic {
namespace {

const char* bind_fault(const Mw& mw, const Mr* mr, const Umr& umr) {
  const Binding& binding = umr.binding;
  if (mw.mr) return "it is still bound";
  if (!mr || mr->key != umr.region_key || mr->pd != mw.pd) return "its domain has no region with that key";
  // The kernel refuses that flag for a dmabuf, and the mlx5 driver never gives it to the card.
  if (!mr->dmabuf && !(mr->access & IBV_ACCESS_MW_BIND)) return "the region lacks IBV_ACCESS_MW_BIND";
  const bool peer_writes = binding.access & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC);
  if (peer_writes && !(mr->access & IBV_ACCESS_LOCAL_WRITE)) return "the region lacks IBV_ACCESS_LOCAL_WRITE";
  return is_within(binding.region_iova, binding.length, mr->iova, mr->length) ? nullptr : "it exceeds the region";
}

const char* invalidate_fault(const Mw& mw, const Qp& qp, const Umr& umr) {
  if (!mw.mr) return "it is not bound";
  if (mw.key != umr.key) return "it has another key now";
  return mw.binding.qp_number == qp.number() ? nullptr : "another QP bound it";
}

}  // namespace

Status change_window(Nic& nic, const Qp& qp, const Umr& umr) {
  // A bind may name any variant of the key: libmlx5 invalidates to variant 0, and does not tell the program.
  Mw* mw = nic.mws.find(Mw::handle_in(umr.key));
  const auto mr = umr.binds ? nic.mrs.share(*qp.owner, Mr::handle_in(umr.region_key)) : nullptr;
  const char* fault = "its domain has no such window";
  if (mw && mw->pd == qp.pd) fault = umr.binds ? bind_fault(*mw, mr.get(), umr) : invalidate_fault(*mw, qp, umr);
  if (fault) {
    nic.report.note(qp.owner->process, fmt::format("QP {:#x} cannot {} window {:#x}: {}", qp.number(),
                                                   umr.binds ? "bind" : "invalidate", umr.key, fault));
    return Status::window_bind;
  }
  mw->key = (mw->key & ~0xffU) | umr.variant;
  mw->mr = mr;
  mw->binding = umr.binding;
  return Status::ok;
}

}  // namespace softnic
