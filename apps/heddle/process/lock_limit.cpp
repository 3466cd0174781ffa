#include "process/lock_limit.hpp"

#include <linux/capability.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>

namespace heddle::app {

std::uint64_t lock_limit() {
  __user_cap_header_struct self{.version = _LINUX_CAPABILITY_VERSION_3};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> held{};
  if (syscall(SYS_capget, &self, held.data()) == 0 && (held[0].effective & CAP_TO_MASK(CAP_IPC_LOCK)) != 0) {
    return UINT64_MAX;
  }
  rlimit limit{};
  return getrlimit(RLIMIT_MEMLOCK, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY ? limit.rlim_cur : UINT64_MAX;
}

}  // namespace heddle::app
