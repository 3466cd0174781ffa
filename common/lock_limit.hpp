// The locked-memory limit, as the kernel applies it to this process.
#pragma once

#include <linux/capability.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cstdint>

namespace heddle {

/// Containers that use RDMA commonly have a tiny limit, and the capability that lifts it. That counts only in the
/// host's user namespace, whose inode number is fixed.
inline bool is_exempt_from_lock_limit() noexcept {
  constexpr ino_t host_namespace = 0xeffffffd;
  if (struct stat own{}; ::stat("/proc/thread-self/ns/user", &own) == 0 && own.st_ino != host_namespace) return false;
  __user_cap_header_struct self{.version = _LINUX_CAPABILITY_VERSION_3};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> held{};
  return ::syscall(SYS_capget, &self, held.data()) == 0 && (held[0].effective & CAP_TO_MASK(CAP_IPC_LOCK)) != 0;
}

/// How many bytes this process may pin. `UINT64_MAX` if it has no limit, or is exempt from it.
inline std::uint64_t lock_limit() noexcept {
  rlimit limit{};
  const bool is_set = ::getrlimit(RLIMIT_MEMLOCK, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY;
  return is_set && !is_exempt_from_lock_limit() ? limit.rlim_cur : UINT64_MAX;
}

}  // namespace heddle
