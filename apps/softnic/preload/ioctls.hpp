#pragma once

#include <rdma/rdma_user_ioctl_cmds.h>

#include "preload/node.hpp"

namespace softnic {

/// Serves the two methods that open a context, and ibv_advise_mr. Returns 0 or an errno. libibverbs drops optional
/// access flags, such as relaxed ordering, unless the kernel offers them, and only the ioctl ABI can. All other methods
/// give ENOTTY, which makes it use the write() ABI for them.
int run_method(Node& node, ib_uverbs_ioctl_hdr& header);

}  // namespace softnic
