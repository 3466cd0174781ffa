// The commands on memory regions and windows.
#include <fmt/core.h>

#include "kernel/call.hpp"

namespace softnic {

// The preloaded library has already checked the pages themselves.
int reg_mr(Call& call) {
  const auto request = call.take<ib_uverbs_reg_mr>();
  const uint32_t access = request.access_flags;
  const auto pd = call.nic.pds.share(call.context, request.pd_handle);
  if (!pd || request.length == 0 || (request.start ^ request.hca_va) % page_size() != 0) return EINVAL;
  if (access & IBV_ACCESS_ON_DEMAND && !call.attributes().paging.claimed) return EOPNOTSUPP;
  // A region may not wrap, nor be the whole address space, which asks for implicit paging.
  if (request.length >= ~request.start) return EINVAL;
  const bool peer_writes = access & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC);
  if (peer_writes && !(access & IBV_ACCESS_LOCAL_WRITE)) return EINVAL;

  const auto mr = call.nic.mrs.add(call.context, call.attributes().max_mrs);
  if (!mr) return ENOMEM;
  mr->pd = pd;
  mr->key = (mr->handle + Mr::first_index) << 8 | ++call.nic.key_variant;
  mr->access = access;
  mr->start = request.start;
  mr->iova = request.hca_va;
  mr->length = request.length;
  return call.reply(ib_uverbs_reg_mr_resp{mr->handle, mr->key, mr->key});
}

int dereg_mr(Call& call) {
  const uint32_t handle = call.take<ib_uverbs_dereg_mr>().mr_handle;
  const int error = call.check_removable(call.nic.mrs, handle);
  // The mlx5 driver sees no bind, and so would leave the window pointing at a key that it gives out again.
  if (error == EBUSY) {
    call.nic.report.violation(call.context.process, fmt::format("region {:#x} was deregistered under a bound window",
                                                                call.nic.mrs.find(handle)->key));
  }
  if (error == 0) call.nic.mrs.remove(handle);
  return error;
}

int advise_mr(Call& call) {
  const auto request = call.take<Advice>();
  if (!call.attributes().paging.claimed) return EOPNOTSUPP;
  const Mr* mr = call.nic.mrs.find(call.context, Mr::handle_in(request.key));
  if (!mr || mr->key != request.key || !(mr->access & IBV_ACCESS_ON_DEMAND)) return ENOENT;
  if (mr->pd->handle != request.pd_handle) return EPERM;
  if (request.writes && !(mr->access & (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND))) return EPERM;
  if (!is_within(request.iova, request.length, mr->iova, mr->length)) return EFAULT;
  return call.reply(mr->start + (request.iova - mr->iova));
}

int alloc_mw(Call& call) {
  const auto request = call.take<ib_uverbs_alloc_mw>();
  const auto pd = call.nic.pds.share(call.context, request.pd_handle);
  if (call.attributes().max_mws == 0 || request.mw_type == IBV_MW_TYPE_1) return EOPNOTSUPP;
  if (!pd || request.mw_type != IBV_MW_TYPE_2) return EINVAL;
  const auto mw = call.nic.mws.add(call.context, call.attributes().max_mws);
  if (!mw) return ENOMEM;
  mw->pd = pd;
  mw->key = (mw->handle + Mw::first_index) << 8 | ++call.nic.key_variant;
  return call.reply(ib_uverbs_alloc_mw_resp{mw->handle, mw->key});
}

}  // namespace softnic
