#include "preload/ioctls.hpp"

#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/ib_user_ioctl_verbs.h>
#include <rdma/ib_user_verbs.h>
#include <rdma/mlx5-abi.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

namespace softnic {
namespace {

ib_uverbs_attr* find_attribute(ib_uverbs_ioctl_hdr& header, uint16_t id) {
  for (ib_uverbs_attr& attribute : std::span{&header.attrs[0], header.num_attrs}) {
    if (attribute.attr_id == id) return &attribute;
  }
  return nullptr;
}

/// What an older library leaves out reads as zero.
template <class T>
T input(ib_uverbs_ioctl_hdr& header, uint16_t id) {
  T value{};
  if (const ib_uverbs_attr* attribute = find_attribute(header, id)) {
    const bool in_place = attribute->len <= sizeof attribute->data;
    const void* from = in_place ? &attribute->data : reinterpret_cast<const void*>(attribute->data);
    std::memcpy(&value, from, std::min<size_t>(attribute->len, sizeof value));
  }
  return value;
}

template <class T>
void output(ib_uverbs_ioctl_hdr& header, uint16_t id, const T& value) {
  ib_uverbs_attr* attribute = find_attribute(header, id);
  if (!attribute) return;
  void* to = reinterpret_cast<void*>(attribute->data);
  std::memset(to, 0, attribute->len);
  std::memcpy(to, &value, std::min<size_t>(attribute->len, sizeof value));
  attribute->flags |= UVERBS_ATTR_F_VALID_OUTPUT;
}

int get_context(Node& node, ib_uverbs_ioctl_hdr& header) {
  // The kernel's structs end in flexible arrays, and so cannot be members.
  struct {
    uint32_t async_fd;
    uint32_t vectors;
    mlx5_ib_alloc_ucontext_resp driver;
  } response{};
  struct {
    ib_uverbs_cmd_hdr header;
    uint64_t response;
    mlx5_ib_alloc_ucontext_req_v2 driver;
  } const request{{IB_USER_VERBS_CMD_GET_CONTEXT, sizeof request / 4, sizeof response / 4},
                  reinterpret_cast<uint64_t>(&response),
                  input<mlx5_ib_alloc_ucontext_req_v2>(header, UVERBS_ATTR_UHW_IN)};
  if (const int error = node.command({reinterpret_cast<const char*>(&request), sizeof request})) return error;

  node.unclaimed_events() = Descriptor::keeping_number(static_cast<int>(response.async_fd));
  output(header, UVERBS_ATTR_GET_CONTEXT_NUM_COMP_VECTORS, response.vectors);
  output(header, UVERBS_ATTR_GET_CONTEXT_CORE_SUPPORT, uint64_t{IB_UVERBS_CORE_SUPPORT_OPTIONAL_MR_ACCESS});
  output(header, UVERBS_ATTR_UHW_OUT, response.driver);
  return 0;
}

int claim_events(Node& node, ib_uverbs_ioctl_hdr& header) {
  ib_uverbs_attr* attribute = find_attribute(header, UVERBS_ATTR_ASYNC_EVENT_ALLOC_FD_HANDLE);
  if (!attribute || !node.unclaimed_events()) return EINVAL;
  attribute->data_s64 = node.unclaimed_events().release();
  return 0;
}

/// Without IB_UVERBS_ADVISE_MR_FLAG_FLUSH the kernel prefetches later, and so cannot report a hole.
int advise_mr(Node& node, ib_uverbs_ioctl_hdr& header) {
  const ib_uverbs_attr* domain = find_attribute(header, UVERBS_ATTR_ADVISE_MR_PD_HANDLE);
  const ib_uverbs_attr* list = find_attribute(header, UVERBS_ATTR_ADVISE_MR_SGE_LIST);
  const auto advice = input<uint64_t>(header, UVERBS_ATTR_ADVISE_MR_ADVICE);
  const auto flags = input<uint32_t>(header, UVERBS_ATTR_ADVISE_MR_FLAGS);
  if (!domain || !list || list->len < sizeof(ib_uverbs_sge) || flags > IB_UVERBS_ADVISE_MR_FLAG_FLUSH) return EINVAL;
  if (advice > IB_UVERBS_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT) return EOPNOTSUPP;
  const bool writes = advice == IB_UVERBS_ADVISE_MR_ADVICE_PREFETCH_WRITE;
  const std::span ranges{reinterpret_cast<const ib_uverbs_sge*>(list->data), list->len / sizeof(ib_uverbs_sge)};
  for (const ib_uverbs_sge& range : ranges) {
    uint64_t start = 0;
    struct {
      ib_uverbs_cmd_hdr header;
      Advice advice;
    } const request{{Advice::command, sizeof request / 4, sizeof start / 4},
                    {reinterpret_cast<uint64_t>(&start), range.addr, range.length, range.lkey,
                     static_cast<uint32_t>(domain->data), writes}};
    if (const int error = node.command({reinterpret_cast<const char*>(&request), sizeof request})) return error;
    if (advice == IB_UVERBS_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT) continue;
    if (const int error = fault_in(start, range.length, writes); error != 0 && flags != 0) return error;
  }
  return 0;
}

int reg_dmabuf_mr(Node& node, ib_uverbs_ioctl_hdr& header) {
  ib_uverbs_attr* handle = find_attribute(header, UVERBS_ATTR_REG_DMABUF_MR_HANDLE);
  const ib_uverbs_attr* domain = find_attribute(header, UVERBS_ATTR_REG_DMABUF_MR_PD_HANDLE);
  if (!handle || !domain || !find_attribute(header, UVERBS_ATTR_REG_DMABUF_MR_FD)) return EINVAL;
  const DmabufRegistration registration{.offset = input<uint64_t>(header, UVERBS_ATTR_REG_DMABUF_MR_OFFSET),
                                        .length = input<uint64_t>(header, UVERBS_ATTR_REG_DMABUF_MR_LENGTH),
                                        .iova = input<uint64_t>(header, UVERBS_ATTR_REG_DMABUF_MR_IOVA),
                                        .pd_handle = static_cast<uint32_t>(domain->data),
                                        .access = input<uint32_t>(header, UVERBS_ATTR_REG_DMABUF_MR_ACCESS_FLAGS)};
  ib_uverbs_reg_mr_resp response{};
  if (const int error = node.register_dmabuf(registration, input<int>(header, UVERBS_ATTR_REG_DMABUF_MR_FD),
                                             {reinterpret_cast<char*>(&response), sizeof response})) {
    return error;
  }
  handle->data = response.mr_handle;
  output(header, UVERBS_ATTR_REG_DMABUF_MR_RESP_LKEY, response.lkey);
  output(header, UVERBS_ATTR_REG_DMABUF_MR_RESP_RKEY, response.rkey);
  return 0;
}

}  // namespace

int run_method(Node& node, ib_uverbs_ioctl_hdr& header) {
  const auto is = [&](uint16_t object, uint16_t method) {
    return header.object_id == object && header.method_id == method;
  };
  if (is(UVERBS_OBJECT_DEVICE, UVERBS_METHOD_GET_CONTEXT)) return get_context(node, header);
  if (is(UVERBS_OBJECT_ASYNC_EVENT, UVERBS_METHOD_ASYNC_EVENT_ALLOC)) return claim_events(node, header);
  if (is(UVERBS_OBJECT_MR, UVERBS_METHOD_ADVISE_MR)) return advise_mr(node, header);
  if (is(UVERBS_OBJECT_MR, UVERBS_METHOD_REG_DMABUF_MR)) return reg_dmabuf_mr(node, header);
  return ENOTTY;
}

}  // namespace softnic
