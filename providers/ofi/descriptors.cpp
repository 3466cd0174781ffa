#include "descriptors.hpp"

#include <fcntl.h>
#include <rdma/fi_cm.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cinttypes>
#include <climits>
#include <cstdio>
#include <vector>

#include "fabric.hpp"

namespace heddle::ofi {
namespace {

bool is_epoll(int descriptor) noexcept {
  std::array<char, 32> target{};
  std::array<char, 48> path{};
  fmt::format_to_n(path.data(), path.size() - 1, "/proc/thread-self/fd/{}", descriptor);
  return ::readlink(path.data(), target.data(), target.size() - 1) > 0 &&
         std::string_view{target.data()} == "anon_inode:[eventpoll]";
}

bool is_socket(int descriptor, struct stat& status) noexcept {
  return ::fstat(descriptor, &status) == 0 && S_ISSOCK(status.st_mode);
}

std::vector<Watched> members_of(int epoll) {
  std::vector<Watched> found;
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file{
      std::fopen(fmt::format("/proc/thread-self/fdinfo/{}", epoll).c_str(), "re"), std::fclose};
  if (!file) return found;
  std::array<char, 256> line{};
  while (std::fgets(line.data(), line.size(), file.get()) != nullptr) {
    int descriptor = -1;
    uint32_t events = 0;
    uint64_t data = 0;
    if (std::sscanf(line.data(), "tfd: %d events: %" SCNx32 " data: %" SCNx64, &descriptor, &events, &data) == 3) {
      found.push_back({descriptor, {.events = events, .data = {.u64 = data}}});
    }
  }
  return found;
}

// libfabric wakes its waiters through socket pairs, and watches only one end. The other end was numbered next, both as
// a descriptor and as an inode.
bool is_followed_by_its_pair(int descriptor) noexcept {
  struct stat first{};
  struct stat second{};
  int family = 0;
  socklen_t length = sizeof family;
  return ::getsockopt(descriptor, SOL_SOCKET, SO_DOMAIN, &family, &length) == 0 && family == AF_UNIX &&
         is_socket(descriptor, first) && is_socket(descriptor + 1, second) && second.st_ino == first.st_ino + 1;
}

std::vector<int> descriptors_under(int descriptor) {
  std::vector<int> found;
  if (descriptor >= 0) found.push_back(descriptor);
  for (size_t next = 0; next < found.size(); ++next) {
    struct stat status{};
    if (is_socket(found[next], status) || !is_epoll(found[next])) continue;
    for (const Watched& member : members_of(found[next])) found.push_back(member.descriptor);
  }
  return found;
}

// Empty if the call fails.
std::string_view address_from(auto query, auto object, auto length, sockaddr_storage& address) noexcept {
  const bool found = query(object, reinterpret_cast<sockaddr*>(&address), &length) == 0;
  return {reinterpret_cast<const char*>(&address), found ? length : 0};
}

bool has_address(int socket, auto query, std::string_view wanted) noexcept {
  sockaddr_storage address{};
  return address_from(query, socket, socklen_t{sizeof address}, address) == wanted;
}

}  // namespace

bool can_find_descriptors() noexcept { return ::access("/proc/thread-self/fdinfo", F_OK) == 0; }

void close_on_exec_under(int descriptor) noexcept try {
  for (const int found : descriptors_under(descriptor)) {
    if (::fcntl(found, F_GETFD) != 0) continue;
    ::fcntl(found, F_SETFD, FD_CLOEXEC);
    if (is_followed_by_its_pair(found)) ::fcntl(found + 1, F_SETFD, FD_CLOEXEC);
  }
} catch (const std::bad_alloc&) {
  return;  // No reason to fail a connection.
}

int find_socket(fid_ep& endpoint) noexcept {
  sockaddr_storage local_bytes{};
  sockaddr_storage peer_bytes{};
  const std::string_view local = address_from(fi_getname, &endpoint.fid, sizeof local_bytes, local_bytes);
  // While it has a peer the socket is open, so the search reaches it.
  for (int socket = 0; socket < INT_MAX && !local.empty(); ++socket) {
    const std::string_view peer = address_from(fi_getpeer, &endpoint, sizeof peer_bytes, peer_bytes);
    if (peer.empty()) break;
    if (has_address(socket, ::getpeername, peer) && has_address(socket, ::getsockname, local)) return socket;
  }
  return -1;
}

std::optional<Watched> find_sole_member(int descriptor) {
  const std::vector<Watched> members = members_of(descriptor);
  return members.size() == 1 ? std::optional{members.front()} : std::nullopt;
}

}  // namespace heddle::ofi
