// What the provider offers, and whether that is enough for a caller's hints.
#include "info.hpp"

#include <cstdlib>
#include <cstring>
#include <memory>

namespace heddle::fabric {
namespace {

constexpr std::uint64_t kinds = FI_MSG | FI_TAGGED;
constexpr std::uint64_t directions = FI_SEND | FI_RECV;
constexpr std::uint64_t always = FI_LOCAL_COMM | FI_REMOTE_COMM | FI_MULTI_RECV;
constexpr std::uint64_t capabilities = kinds | directions | FI_DIRECTED_RECV | always;
constexpr std::size_t longest_message = SIZE_MAX / 2;
constexpr std::size_t most_objects = 1 << 16;

bool is_ours(const char* name) noexcept { return !name || std::string_view(name) == provider_name; }

const char* lack_in(const fi_ep_attr& wanted) noexcept {
  // If it took other types, libfabric would layer its own providers over it.
  if (wanted.type != FI_EP_UNSPEC && wanted.type != FI_EP_RDM) return "endpoints other than FI_EP_RDM";
  if (wanted.protocol != FI_PROTO_UNSPEC || wanted.auth_key_size != 0) return "a protocol or authorization key";
  if (wanted.max_msg_size > longest_message) return "so long a message";
  if (wanted.max_order_raw_size + wanted.max_order_war_size + wanted.max_order_waw_size != 0) return "RMA ordering";
  if ((wanted.mem_tag_format & ~callers_bits) != 0) return "tags of more than 62 bits";
  return wanted.tx_ctx_cnt > 1 || wanted.rx_ctx_cnt > 1 ? "scalable endpoints or shared contexts" : nullptr;
}

const char* lack_in(const fi_domain_attr& wanted) noexcept {
  if (!is_ours(wanted.name)) return "a domain of that name";
  if (wanted.data_progress == FI_PROGRESS_AUTO) return "automatic progress";
  if (wanted.cq_data_size > sizeof Received::immediate) return "more than 4 bytes of CQ data";
  if ((wanted.caps & ~always) != 0 || wanted.auth_key_size != 0) return "a domain capability or authorization key";
  if (wanted.max_ep_tx_ctx > 1 || wanted.max_ep_rx_ctx > 1 || wanted.max_ep_stx_ctx + wanted.max_ep_srx_ctx != 0)
    return "scalable endpoints or shared contexts";
  return wanted.ep_cnt > most_objects || wanted.cq_cnt > most_objects ? "so many endpoints or queues" : nullptr;
}

template <class Attributes>
const char* lack_in_queue(const Attributes& wanted, std::uint64_t flags) noexcept {
  if ((wanted.caps & ~capabilities) != 0) return "a capability";
  if ((wanted.op_flags & ~flags) != 0) return "a default flag, such as FI_DELIVERY_COMPLETE";
  if ((wanted.msg_order & ~FI_ORDER_SAS) != 0 || wanted.comp_order != 0) return "any order but FI_ORDER_SAS";
  return wanted.size > queue_size || wanted.iov_limit > iov_limit ? "so long a queue or vector" : nullptr;
}

/// A primary capability is on only if it was asked for.
std::uint64_t granted(std::uint64_t wanted) noexcept {
  if (wanted == 0) return capabilities;
  return wanted | always | ((wanted & kinds) == 0 ? kinds : 0) | ((wanted & directions) == 0 ? directions : 0);
}

template <class T>
const T& or_blank(const T* given) noexcept {
  static constexpr T blank{};
  return given ? *given : blank;
}

void describe(const fi_info& hints, fi_info& info) {
  info.caps = granted(hints.caps);
  *info.tx_attr = {.caps = info.caps & (kinds | FI_SEND),
                   .op_flags = or_blank(hints.tx_attr).op_flags,
                   .msg_order = FI_ORDER_SAS,
                   .inject_size = inject_size,
                   .size = queue_size,
                   .iov_limit = iov_limit};
  *info.rx_attr = {.caps = info.caps & (kinds | FI_RECV | FI_DIRECTED_RECV | FI_MULTI_RECV),
                   .op_flags = or_blank(hints.rx_attr).op_flags,
                   .msg_order = FI_ORDER_SAS,
                   .size = queue_size,
                   .iov_limit = iov_limit};
  const std::uint64_t tag_format = or_blank(hints.ep_attr).mem_tag_format;
  *info.ep_attr = {.type = FI_EP_RDM,
                   .max_msg_size = longest_message,
                   .mem_tag_format = tag_format != 0 ? tag_format : callers_bits & 0xaaaaaaaaaaaaaaaa,
                   .tx_ctx_cnt = 1,
                   .rx_ctx_cnt = 1};
  const fi_domain_attr& wanted = or_blank(hints.domain_attr);
  *info.domain_attr = {
      .name = ::strdup(provider_name),
      .threading = wanted.threading != FI_THREAD_UNSPEC ? wanted.threading : FI_THREAD_SAFE,
      .control_progress = wanted.control_progress != FI_PROGRESS_UNSPEC ? wanted.control_progress : FI_PROGRESS_AUTO,
      .data_progress = FI_PROGRESS_MANUAL,
      .resource_mgmt = FI_RM_ENABLED,
      .av_type = wanted.av_type,
      .cq_data_size = sizeof Received::immediate,
      .cq_cnt = most_objects,
      .ep_cnt = most_objects,
      .tx_ctx_cnt = most_objects,
      .rx_ctx_cnt = most_objects,
      .max_ep_tx_ctx = 1,
      .max_ep_rx_ctx = 1,
      .cntr_cnt = most_objects,
      .mr_iov_limit = iov_limit,
      .caps = FI_LOCAL_COMM | FI_REMOTE_COMM,
      .max_err_data = 1024,
      .mr_cnt = most_objects};
  info.fabric_attr->name = ::strdup(provider_name);
  if (!info.domain_attr->name || !info.fabric_attr->name) throw std::bad_alloc();
  if (!hints.dest_addr) return;
  info.dest_addr = std::malloc(sizeof(Name));
  if (!info.dest_addr) throw std::bad_alloc();
  info.dest_addrlen = sizeof(Name);
  std::memcpy(info.dest_addr, hints.dest_addr, sizeof(Name));
}

}  // namespace

const char* find_lack(const fi_info& hints) noexcept {
  if ((hints.caps & ~capabilities) != 0) return "a capability, such as FI_RMA, FI_ATOMIC, FI_HMEM or FI_SOURCE";
  if (hints.addr_format != FI_FORMAT_UNSPEC || hints.src_addr) return "an address of the caller's";
  if (hints.dest_addr && hints.dest_addrlen != sizeof(Name)) return "a destination of that length";
  if (!is_ours(or_blank(hints.fabric_attr).name)) return "a fabric of that name";
  const fi_tx_attr& sending = or_blank(hints.tx_attr);
  if (sending.inject_size > inject_size || sending.rma_iov_limit != 0) return "so long an inject, or RMA";
  for (const char* lack : {lack_in(or_blank(hints.ep_attr)), lack_in(or_blank(hints.domain_attr)),
                           lack_in_queue(sending, send_flags), lack_in_queue(or_blank(hints.rx_attr), receive_flags)}) {
    if (lack) return lack;
  }
  return nullptr;
}

/// An address holds a secret, so none can be made from a node and a service.
int get_info(std::uint32_t /*version*/, const char* node, const char* service, std::uint64_t /*flags*/,
             const fi_info* hints, fi_info** result) noexcept {
  if (const char* const lack = node || service ? "addresses by node or service" : find_lack(or_blank(hints))) {
    log_lack(lack);
    return -FI_ENODATA;
  }
  return guarded([&] {
    std::unique_ptr<fi_info, void (*)(fi_info*)> info(fi_allocinfo(), fi_freeinfo);
    if (!info) throw std::bad_alloc();
    describe(or_blank(hints), *info);
    *result = info.release();
    return 0;
  });
}

}  // namespace heddle::fabric
