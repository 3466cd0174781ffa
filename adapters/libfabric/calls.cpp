// libfabric's many ways to send and receive, each as a `Call`.
#include <rdma/fi_tagged.h>

#include "endpoint.hpp"
#include "info.hpp"

namespace heddle::fabric {
namespace {

using Buffers = std::span<const iovec>;

Port& port_of(fid_ep* handle) noexcept { return *static_cast<Port*>(handle); }

/// `flags` are from `flags_for`.
[[gnu::always_inline]] inline ssize_t send(fid_ep* handle, Buffers buffers, fi_addr_t to, Tag tag, std::uint64_t data,
                                           void* context, std::uint64_t flags) noexcept {
  const bool has_data = (flags & FI_REMOTE_CQ_DATA) != 0;
  const Call call{buffers, to, tag | (has_data ? has_data_bit : 0), 0, has_data ? data : 0, context, flags};
  const Domain::Lock lock(port_of(handle).domain);
  try {
    return port_of(handle).sends.post(call);
  } catch (...) {
    return error_of_exception();
  }
}

/// A call that has no flags of its own takes the endpoint's.
[[gnu::always_inline]] inline ssize_t send_one(fid_ep* handle, const void* bytes, std::size_t length, fi_addr_t to,
                                               Tag tag, void* context, std::uint64_t data = 0,
                                               std::uint64_t flags = 0) noexcept {
  const iovec buffer{const_cast<void*>(bytes), length};
  const std::uint64_t defaults = (flags & FI_INJECT) != 0 ? 0 : port_of(handle).sends.default_flags;
  return send(handle, {&buffer, 1}, to, tag, data, context, flags | defaults);
}

ssize_t send_whole(fid_ep* handle, Buffers buffers, fi_addr_t to, Tag tag, std::uint64_t data, void* context,
                   std::uint64_t flags) noexcept {
  if ((flags & ~send_flags) != 0) return -FI_EBADFLAGS;
  return send(handle, buffers, to, tag, data, context, port_of(handle).sends.flags_for(flags));
}

ssize_t send_list(fid_ep* handle, Buffers buffers, fi_addr_t to, Tag tag, void* context) noexcept {
  return send_whole(handle, buffers, to, tag, 0, context, port_of(handle).sends.default_flags);
}

[[gnu::always_inline]] inline ssize_t receive(fid_ep* handle, const Call& call) noexcept {
  Receives& receives = port_of(handle).receives;
  const Domain::Lock lock(port_of(handle).domain);
  try {
    if ((call.tag & untagged_bit) != 0) return receives.post_untagged(call);
    if ((call.flags & (FI_PEEK | FI_CLAIM)) == 0) [[likely]]
      return receives.post(call);
    return (call.flags & FI_PEEK) != 0 ? receives.peek(call) : receives.take_claimed(call);
  } catch (...) {
    return error_of_exception();
  }
}

[[gnu::always_inline]] inline ssize_t receive_list(fid_ep* handle, Buffers buffers, fi_addr_t from, Tag tag, Tag ignore,
                                                   void* context) noexcept {
  return receive(handle, {buffers, from, tag, ignore, 0, context, port_of(handle).receives.default_flags});
}

[[gnu::always_inline]] inline ssize_t receive_one(fid_ep* handle, void* bytes, std::size_t length, fi_addr_t from,
                                                  Tag tag, Tag ignore, void* context) noexcept {
  const iovec buffer{bytes, length};
  return receive_list(handle, {&buffer, 1}, from, tag, ignore, context);
}

constexpr std::uint64_t inject_with_data = FI_INJECT | FI_REMOTE_CQ_DATA;

fi_ops_msg enabled_messages{
    .size = sizeof enabled_messages,
    .recv = [](fid_ep* handle, void* bytes, std::size_t length, void*, fi_addr_t from,
               void* context) { return receive_one(handle, bytes, length, from, untagged_bit, 0, context); },
    .recvv = [](fid_ep* handle, const iovec* buffers, void**, std::size_t count, fi_addr_t from,
                void* context) { return receive_list(handle, {buffers, count}, from, untagged_bit, 0, context); },
    .recvmsg = [](fid_ep* handle, const fi_msg* what, std::uint64_t flags) -> ssize_t {
      if ((flags & ~receive_flags) != 0) return -FI_EBADFLAGS;
      return receive(handle, {{what->msg_iov, what->iov_count},
                              what->addr,
                              untagged_bit,
                              0,
                              0,
                              what->context,
                              port_of(handle).receives.flags_for(flags)});
    },
    .send = [](fid_ep* handle, const void* bytes, std::size_t length, void*, fi_addr_t to,
               void* context) { return send_one(handle, bytes, length, to, untagged_bit, context); },
    .sendv = [](fid_ep* handle, const iovec* buffers, void**, std::size_t count, fi_addr_t to,
                void* context) { return send_list(handle, {buffers, count}, to, untagged_bit, context); },
    .sendmsg =
        [](fid_ep* handle, const fi_msg* what, std::uint64_t flags) {
          return send_whole(handle, {what->msg_iov, what->iov_count}, what->addr, untagged_bit, what->data,
                            what->context, flags);
        },
    .inject = [](fid_ep* handle, const void* bytes, std::size_t length,
                 fi_addr_t to) { return send_one(handle, bytes, length, to, untagged_bit, nullptr, 0, FI_INJECT); },
    .senddata =
        [](fid_ep* handle, const void* bytes, std::size_t length, void*, std::uint64_t data, fi_addr_t to,
           void* context) {
          return send_one(handle, bytes, length, to, untagged_bit, context, data, FI_REMOTE_CQ_DATA);
        },
    .injectdata =
        [](fid_ep* handle, const void* bytes, std::size_t length, std::uint64_t data, fi_addr_t to) {
          return send_one(handle, bytes, length, to, untagged_bit, nullptr, data, inject_with_data);
        }};

fi_ops_tagged enabled_tagged{
    .size = sizeof enabled_tagged,
    .recv = [](fid_ep* handle, void* bytes, std::size_t length, void*, fi_addr_t from, Tag tag, Tag ignore,
               void* context) { return receive_one(handle, bytes, length, from, tag & callers_bits, ignore, context); },
    .recvv =
        [](fid_ep* handle, const iovec* buffers, void**, std::size_t count, fi_addr_t from, Tag tag, Tag ignore,
           void* context) { return receive_list(handle, {buffers, count}, from, tag & callers_bits, ignore, context); },
    .recvmsg = [](fid_ep* handle, const fi_msg_tagged* what, std::uint64_t flags) -> ssize_t {
      constexpr std::uint64_t known = FI_COMPLETION | FI_MORE | FI_PEEK | FI_CLAIM | FI_DISCARD | FI_REMOTE_CQ_DATA;
      if ((flags & ~known) != 0 || (flags & (FI_PEEK | FI_CLAIM | FI_DISCARD)) == FI_DISCARD) return -FI_EBADFLAGS;
      return receive(handle, {{what->msg_iov, what->msg_iov ? what->iov_count : 0},
                              what->addr,
                              what->tag & callers_bits,
                              what->ignore,
                              0,
                              what->context,
                              port_of(handle).receives.flags_for(flags)});
    },
    .send = [](fid_ep* handle, const void* bytes, std::size_t length, void*, fi_addr_t to, Tag tag,
               void* context) { return send_one(handle, bytes, length, to, tag & callers_bits, context); },
    .sendv = [](fid_ep* handle, const iovec* buffers, void**, std::size_t count, fi_addr_t to, Tag tag,
                void* context) { return send_list(handle, {buffers, count}, to, tag & callers_bits, context); },
    .sendmsg =
        [](fid_ep* handle, const fi_msg_tagged* what, std::uint64_t flags) {
          return send_whole(handle, {what->msg_iov, what->msg_iov ? what->iov_count : 0}, what->addr,
                            what->tag & callers_bits, what->data, what->context, flags);
        },
    .inject = [](fid_ep* handle, const void* bytes, std::size_t length, fi_addr_t to,
                 Tag tag) { return send_one(handle, bytes, length, to, tag & callers_bits, nullptr, 0, FI_INJECT); },
    .senddata =
        [](fid_ep* handle, const void* bytes, std::size_t length, void*, std::uint64_t data, fi_addr_t to, Tag tag,
           void* context) {
          return send_one(handle, bytes, length, to, tag & callers_bits, context, data, FI_REMOTE_CQ_DATA);
        },
    .injectdata =
        [](fid_ep* handle, const void* bytes, std::size_t length, std::uint64_t data, fi_addr_t to, Tag tag) {
          return send_one(handle, bytes, length, to, tag & callers_bits, nullptr, data, inject_with_data);
        }};

template <class Table>
Table* disabled() noexcept {
  constexpr Failing<FI_EOPBADSTATE> early;
  static Table calls{sizeof calls, early, early, early, early, early, early, early, early, early};
  return &calls;
}

}  // namespace

fi_ops_msg* message_calls(bool is_enabled) noexcept { return is_enabled ? &enabled_messages : disabled<fi_ops_msg>(); }
fi_ops_tagged* tagged_calls(bool is_enabled) noexcept {
  return is_enabled ? &enabled_tagged : disabled<fi_ops_tagged>();
}

}  // namespace heddle::fabric
