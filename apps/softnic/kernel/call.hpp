// The kernel's part: the uverbs write() ABI with mlx5's driver data.
#pragma once

#include <rdma/ib_user_verbs.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "nic/nic.hpp"

namespace softnic {

/// One command. In both directions the driver's struct directly follows the core's.
struct Call {
  Nic& nic;
  Context& context;
  Bytes request;
  Descriptor file;           ///< A dmabuf, or for the commands that return an event descriptor, its write end,
  uint32_t pipe_number = 0;  ///< and the number of its read end in the caller.
  std::vector<std::byte> response;

  const DeviceAttributes& attributes() const { return context.device->attributes; }

  /// What an older library leaves out reads as zero.
  template <class T>
  T take() {
    T value{};
    const size_t size = std::min(sizeof value, request.size());
    std::memcpy(&value, request.data(), size);
    request = request.subspan(size);
    return value;
  }

  /// Returns 0, for success.
  template <class... Parts>
  int reply(const Parts&... parts) {
    (append(&parts, sizeof parts), ...);
    return 0;
  }

  void append(const void* part, size_t size) {
    response.resize(response.size() + size);
    std::memcpy(&response[response.size() - size], part, size);
  }

  /// 0 if the handle is the caller's and nothing depends on its object.
  template <class T>
  int check_removable(const Table<T>& table, uint32_t handle) const {
    if (!table.find(context, handle)) return EINVAL;
    return table.in_use(handle) ? EBUSY : 0;
  }
};

/// What an extended reply has between the plain one and the driver's.
struct ExtendedReply {
  uint32_t comp_mask;
  uint32_t response_length;
};

// Each returns 0 or an errno.
int run_command(Call& call);
int reg_mr(Call& call);
int reg_dmabuf_mr(Call& call);
int dereg_mr(Call& call);
int advise_mr(Call& call);
int alloc_mw(Call& call);
int create_cq(Call& call, bool extended);
int destroy_cq(Call& call);
int create_srq(Call& call);
int modify_srq(Call& call);
int query_srq(Call& call);
int destroy_srq(Call& call);
int create_qp(Call& call, bool extended);
int modify_qp(Call& call);
int modify_qp_with_ece(Call& call);
int query_qp(Call& call);
int destroy_qp(Call& call);
int create_flow(Call& call);

/// Reclaims all that a closed or dead context still had.
void release_context(Nic& nic, Context& context);

}  // namespace softnic
