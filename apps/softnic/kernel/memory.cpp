// The commands on memory regions and windows.
#include <fmt/core.h>

#include "kernel/call.hpp"

namespace softnic {
namespace {

bool lacks_local_write(uint32_t access) {
  return access & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC) && !(access & IBV_ACCESS_LOCAL_WRITE);
}

int add_region(Call& call, const ib_uverbs_reg_mr& request, std::unique_ptr<Dmabuf> dmabuf = nullptr) {
  const auto mr = call.nic.mrs.add(call.context, call.attributes().max_mrs);
  if (!mr) return ENOMEM;
  mr->pd = call.nic.pds.share(call.context, request.pd_handle);
  mr->key = (mr->handle + Mr::first_index) << 8 | ++call.nic.key_variant;
  mr->access = request.access_flags;
  mr->dmabuf = std::move(dmabuf);
  mr->start = request.start;
  mr->iova = request.hca_va;
  mr->length = request.length;
  return call.reply(ib_uverbs_reg_mr_resp{mr->handle, mr->key, mr->key});
}

}  // namespace

// The preloaded library has already checked the pages themselves.
int reg_mr(Call& call) {
  const auto request = call.take<ib_uverbs_reg_mr>();
  if (!call.nic.pds.find(call.context, request.pd_handle)) return EINVAL;
  if (request.length == 0 || (request.start ^ request.hca_va) % page_size() != 0) return EINVAL;
  if (request.access_flags & IBV_ACCESS_ON_DEMAND && !call.attributes().paging.claimed) return EOPNOTSUPP;
  // A region may not wrap, nor be the whole address space, which asks for implicit paging.
  if (request.length >= ~request.start || lacks_local_write(request.access_flags)) return EINVAL;
  return add_region(call, request);
}

// The checks are in the kernel's order, on which a program relies when it probes with descriptor -1.
int reg_dmabuf_mr(Call& call) {
  // Not IBV_ACCESS_MW_BIND, which the kernel leaves out for a dmabuf.
  constexpr uint32_t dmabuf_rights = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ |
                                     IBV_ACCESS_REMOTE_ATOMIC | IBV_ACCESS_RELAXED_ORDERING;
  const auto request = call.take<DmabufRegistration>();
  const GpuAccess gpu_access = call.attributes().gpu_access;
  if (!call.nic.pds.find(call.context, request.pd_handle)) return EINVAL;
  if (!request.is_peer_memory && !knows_dmabufs(gpu_access)) return EOPNOTSUPP;
  if ((request.offset ^ request.iova) % page_size() != 0 || lacks_local_write(request.access)) return EINVAL;
  if (request.is_peer_memory && !has_peer_memory(gpu_access)) return EFAULT;
  if (!request.is_peer_memory && request.access & ~dmabuf_rights) return EINVAL;
  if (request.length > ~request.offset) return EINVAL;
  if (!call.file) return EBADF;
  auto dmabuf = Dmabuf::attach(std::move(call.file));
  if (!dmabuf || request.length == 0 || !is_within(request.offset, request.length, 0, dmabuf->size())) return EINVAL;
  if (gpu_access == GpuAccess::refused) return EPERM;
  if (gpu_access == GpuAccess::blocked) dmabuf->block();
  return add_region(call,
                    {.start = request.offset,
                     .length = request.length,
                     .hca_va = request.iova,
                     .pd_handle = request.pd_handle,
                     .access_flags = request.access},
                    std::move(dmabuf));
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
