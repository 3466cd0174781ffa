#include "guest.hpp"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <cinttypes>
#include <cstdio>
#include <cstdlib>

#include "catalog.hpp"

namespace heddle::ofi {
namespace {

// libfabric takes these from the environment only, once, at its first call.
constexpr std::pair<const char*, const char*> start_up_variables[] = {
    // Its registration cache may patch libc, and keeps a closed region's key alive.
    {"FI_MR_CACHE_MAX_COUNT", "0"},
    {"FI_MR_CACHE_MONITOR", "disabled"},
    // Or a send that meets a full socket completes while its bytes still wait in this process for another poll.
    {"FI_TCP_STAGING_SBUF_SIZE", "0"},
    {"FI_NET_STAGING_SBUF_SIZE", "0"},
};

// The user's own values win, and ours do not stay for child processes to inherit.
void initialise_libfabric() noexcept {
  std::array<bool, std::size(start_up_variables)> added{};
  for (size_t i = 0; i < added.size(); ++i) {
    const auto [name, value] = start_up_variables[i];
    added[i] = std::getenv(name) == nullptr && ::setenv(name, value, 0) == 0;
  }
  Info providers;
  fi_getinfo(api_version, nullptr, nullptr, FI_PROV_ATTR_ONLY, nullptr, Out{providers});
  for (size_t i = 0; i < added.size(); ++i) {
    if (added[i]) ::unsetenv(start_up_variables[i].first);
  }
}

std::mutex scope_mutex;

struct CloseFile {
  void operator()(std::FILE* file) const noexcept { std::fclose(file); }
};

bool is_epoll(int descriptor) noexcept {
  std::array<char, 32> target{};
  std::array<char, 32> path{};
  fmt::format_to_n(path.data(), path.size() - 1, "/proc/self/fd/{}", descriptor);
  return ::readlink(path.data(), target.data(), target.size() - 1) > 0 &&
         std::string_view{target.data()} == "anon_inode:[eventpoll]";
}

bool is_socket(int descriptor, struct stat& status) noexcept {
  return ::fstat(descriptor, &status) == 0 && S_ISSOCK(status.st_mode);
}

std::vector<Watched> members_of(int epoll) {
  std::vector<Watched> found;
  const std::unique_ptr<std::FILE, CloseFile> file{
      std::fopen(fmt::format("/proc/self/fdinfo/{}", epoll).c_str(), "re")};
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

bool has_address(int socket, auto query, std::string_view wanted) noexcept {
  sockaddr_storage address{};
  socklen_t length = sizeof address;
  return query(socket, reinterpret_cast<sockaddr*>(&address), &length) == 0 &&
         std::string_view{reinterpret_cast<const char*>(&address), length} == wanted;
}

}  // namespace

GuestScope::GuestScope() : lock_{scope_mutex}, has_cpus_{::sched_getaffinity(0, sizeof cpus_, &cpus_) == 0} {
  for (size_t signal = 1; signal < handlers_.size(); ++signal) {
    ::sigaction(static_cast<int>(signal), nullptr, &handlers_[signal]);
  }
  static bool initialised = false;
  if (!std::exchange(initialised, true)) initialise_libfabric();
}

GuestScope::~GuestScope() {
  for (size_t signal = 1; signal < handlers_.size(); ++signal) {
    struct sigaction now{};
    if (::sigaction(static_cast<int>(signal), nullptr, &now) == 0 && now.sa_handler != handlers_[signal].sa_handler) {
      ::sigaction(static_cast<int>(signal), &handlers_[signal], nullptr);
    }
  }
  cpu_set_t now{};
  if (has_cpus_ && ::sched_getaffinity(0, sizeof now, &now) == 0 && !CPU_EQUAL(&now, &cpus_)) {
    ::sched_setaffinity(0, sizeof cpus_, &cpus_);
  }
}

bool can_find_descriptors() noexcept { return ::access("/proc/self/fdinfo", F_OK) == 0; }

void close_on_exec_under(int descriptor) noexcept try {
  for (const int found : descriptors_under(descriptor)) {
    if (::fcntl(found, F_GETFD) != 0) continue;
    ::fcntl(found, F_SETFD, FD_CLOEXEC);
    if (is_followed_by_its_pair(found)) ::fcntl(found + 1, F_SETFD, FD_CLOEXEC);
  }
} catch (const std::bad_alloc&) {
  return;  // The next connection tries again.
}

int find_socket(int descriptor, std::string_view local, std::string_view peer) {
  for (const int found : descriptors_under(descriptor)) {
    if (has_address(found, ::getpeername, peer) && has_address(found, ::getsockname, local)) return found;
  }
  return -1;
}

std::optional<Watched> find_sole_member(int descriptor) {
  const std::vector<Watched> members = members_of(descriptor);
  return members.size() == 1 ? std::optional{members.front()} : std::nullopt;
}

}  // namespace heddle::ofi
