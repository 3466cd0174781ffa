// The functions that are replaced: libc's, and one query of libibverbs. Each passes on whatever does not concern the
// device.
#include <fcntl.h>
#include <infiniband/verbs.h>
#include <linux/netlink.h>
#include <rdma/mlx5-abi.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include <cerrno>
#include <climits>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <optional>
#include <string_view>

#include "preload/ioctls.hpp"
#include "preload/next.hpp"
#include "preload/node.hpp"
#include "preload/registers.hpp"
#include "preload/trap.hpp"

namespace softnic {
namespace {

using Open = int(const char*, int, ...);
using MapCall = void*(void*, size_t, int, int, int, off_t);
using ChangeMask = int(int, const sigset_t*, sigset_t*);

constinit Next<Open> next_open{"open"};
constinit Next<int(const char*, int)> next_access{"access"};
constinit Next<ssize_t(int, const void*, size_t)> next_write{"write"};
constinit Next<int(int, unsigned long, ...)> next_ioctl{"ioctl"};
constinit Next<int(int)> next_close{"close"};
constinit Next<MapCall> next_mmap{"mmap"};
constinit Next<int(int, int, int)> next_socket{"socket"};
constinit Next<sighandler_t(int, sighandler_t)> next_signal{"signal"};
constinit Next<ChangeMask> next_sigprocmask{"sigprocmask"};
constinit Next<ChangeMask> next_pthread_sigmask{"pthread_sigmask"};

// libc declares paths non-null, yet answers a null one with EFAULT; the volatile keeps the compiler from assuming.
std::string_view view_of(const char* path) {
  const char* volatile unknown = path;
  return unknown ? path : "";
}

std::optional<unsigned> device_at(const char* path) {
  const std::string_view name = view_of(path);
  if (!name.starts_with(node_prefix) || name.size() != std::strlen(node_prefix) + 1) return std::nullopt;
  const auto device = static_cast<unsigned>(name.back() - '0');
  return device < max_devices && on_fabric() ? std::optional{device} : std::nullopt;
}

int fail(int error) {
  errno = error;
  return -1;
}

int describe_node(unsigned device, struct stat* status) {
  *status = {};
  status->st_mode = S_IFCHR | 0666;
  status->st_rdev = makedev(node_major, first_node_minor + device);
  return 0;
}

int stat_path(const char* path, struct stat* status) {
  const auto device = device_at(path);
  return device ? describe_node(*device, status) : fstatat(AT_FDCWD, path, status, 0);
}

int stat_descriptor(int fd, struct stat* status) {
  if (fd < 0) return fail(EBADF);
  const Node* node = Node::find(fd);
  return node ? describe_node(node->index(), status) : fstatat(fd, "", status, AT_EMPTY_PATH);
}

int open_path(const char* path, int flags, va_list arguments) {
  if (const auto device = device_at(path)) return Node::open(*device);
  const bool creates = flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE;
  const mode_t mode = creates ? va_arg(arguments, mode_t) : 0;
  // UCX ignores SYSFS_PATH when it reads the PCI ids.
  const char* sysfs = view_of(path).starts_with("/sys/class/infiniband/") ? std::getenv("SYSFS_PATH") : nullptr;
  if (!sysfs) return next_open(path, flags, mode);
  std::array<char, PATH_MAX> moved;
  std::snprintf(moved.data(), moved.size(), "%s%s", sysfs, path + std::strlen("/sys"));
  return next_open(moved.data(), flags, mode);
}

// The write-combining and the uncached mapping of an index are one page.
off_t canonical_uar_offset(off_t offset) {
  const auto size = static_cast<off_t>(page_size());
  const off_t command = offset / size >> 8;
  return command == MLX5_IB_MMAP_WC_PAGE || command == MLX5_IB_MMAP_NC_PAGE ? (offset / size & 0xff) * size : offset;
}

void* map(void* hint, size_t size, int protection, int flags, int fd, off_t offset) {
  const Node* node = flags & MAP_ANONYMOUS ? nullptr : Node::find(fd);
  if (!node) return next_mmap(hint, size, protection, flags, fd, offset);
  if (offset / page_size() >> 8 == MLX5_IB_MMAP_ALLOC_WC && !node->directory().thread_domains) {
    errno = EPERM;
    return MAP_FAILED;
  }
  offset = canonical_uar_offset(offset);
  if (!doorbells_trapped()) return next_mmap(hint, size, protection, flags, fd, offset);

  install_trap();
  void* page = next_mmap(hint, size, PROT_NONE, flags, fd, offset);
  if (page == MAP_FAILED || add_page(*node, reinterpret_cast<uintptr_t>(page), offset)) return page;
  munmap(page, size);
  errno = ENOMEM;
  return MAP_FAILED;
}

// A fault with SIGSEGV blocked is fatal, and services often start their threads with every signal blocked.
int change_mask(Next<ChangeMask>& next, int how, const sigset_t* set, sigset_t* old) {
  if (!set || how == SIG_UNBLOCK || !sigismember(set, SIGSEGV) || !doorbells_trapped()) return next(how, set, old);
  sigset_t rest = *set;
  sigdelset(&rest, SIGSEGV);
  return next(how, &rest, old);
}

}  // namespace
}  // namespace softnic

using namespace softnic;

#pragma GCC visibility push(default)
extern "C" {

int open(const char* path, int flags, ...) {
  va_list arguments;
  va_start(arguments, flags);
  const int fd = open_path(path, flags, arguments);
  va_end(arguments);
  return fd;
}

// On a 64-bit host these are the same functions as their namesakes.
int open64(const char* path, int flags, ...) __attribute__((alias("open")));
void* mmap64(void* hint, size_t size, int protection, int flags, int fd, off64_t offset) noexcept
    __attribute__((alias("mmap")));

int stat(const char* path, struct stat* status) noexcept { return stat_path(path, status); }
int fstat(int fd, struct stat* status) noexcept { return stat_descriptor(fd, status); }

// Programs built against a glibc older than 2.33 call these instead.
// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming)
int __xstat(int /*version*/, const char* path, struct stat* status) { return stat_path(path, status); }
int __fxstat(int /*version*/, int fd, struct stat* status) { return stat_descriptor(fd, status); }
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

int access(const char* path, int mode) noexcept { return device_at(path) ? 0 : next_access(path, mode); }

ssize_t write(int fd, const void* data, size_t size) {
  Node* node = Node::find(fd);
  if (!node) return next_write(fd, data, size);
  const int error = node->command({static_cast<const char*>(data), size});
  return error == 0 ? static_cast<ssize_t>(size) : fail(error);
}

int ioctl(int fd, unsigned long request, ...) noexcept {
  va_list arguments;
  va_start(arguments, request);
  void* argument = va_arg(arguments, void*);
  va_end(arguments);
  Node* node = request == RDMA_VERBS_IOCTL ? Node::find(fd) : nullptr;
  if (!node) return next_ioctl(fd, request, argument);
  const int error = argument ? run_method(*node, *static_cast<ib_uverbs_ioctl_hdr*>(argument)) : EFAULT;
  return error == 0 ? 0 : fail(error);
}

int close(int fd) {
  if (Node* node = Node::find(fd)) node->close();
  return next_close(fd);
}

void* mmap(void* hint, size_t size, int protection, int flags, int fd, off_t offset) noexcept {
  return map(hint, size, protection, flags, fd, offset);
}

// libibverbs looks in sysfs only if it cannot ask the kernel, which answers wherever ib_core is loaded.
int socket(int domain, int type, int protocol) noexcept {
  if (domain == AF_NETLINK && protocol == NETLINK_RDMA && on_fabric()) return fail(EPROTONOSUPPORT);
  return next_socket(domain, type, protocol);
}

// Without that socket libibverbs takes a fork to be unsafe. This NIC pins nothing, so a fork cannot mislead it.
ibv_fork_status ibv_is_fork_initialized() { return IBV_FORK_UNNEEDED; }

int sigaction(int number, const struct sigaction* action, struct sigaction* old) noexcept {
  return change_action(number, action, old);
}

sighandler_t signal(int number, sighandler_t handler) noexcept {
  if (number != SIGSEGV) return next_signal(number, handler);
  struct sigaction action{};
  struct sigaction old{};
  action.sa_handler = handler;
  action.sa_flags = SA_RESTART;
  return change_action(number, &action, &old) == 0 ? old.sa_handler : SIG_ERR;
}

int sigprocmask(int how, const sigset_t* set, sigset_t* old) noexcept {
  return change_mask(next_sigprocmask, how, set, old);
}

int pthread_sigmask(int how, const sigset_t* set, sigset_t* old) noexcept {
  return change_mask(next_pthread_sigmask, how, set, old);
}

}  // extern "C"
#pragma GCC visibility pop
