#include "faults/link.hpp"

#include <fcntl.h>
#include <sched.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

namespace heddle::test {
namespace {

int checked_call(int result, const char* call) {
  if (result < 0) throw std::system_error(errno, std::generic_category(), call);
  return result;
}

}  // namespace

Link::Link() {
  for (int& made : namespaces_) {
    checked_call(::unshare(CLONE_NEWNET), "unshare (run this through in-namespace.sh)");
    made = checked_call(::open("/proc/self/ns/net", O_RDONLY | O_CLOEXEC), "open /proc/self/ns/net");
  }
  run_at(0, "ip link add name wire type veth peer name wire netns " + std::to_string(::getpid()));
  for (const int end : {0, 1}) {
    run_at(end, std::string("ip address add ") + addresses.at(end) +
                    "/24 dev wire && ip link set dev wire up && ip link set dev lo up");
  }
  // libfabric lists only interfaces that are running, which the kernel may take a second to say.
  for (const int end : {0, 1}) {
    run_at(end,
           "for try in $(seq 200); do ip link show dev wire | grep -q 'state UP' && exit; sleep 0.05; done; false");
  }
}

Link::~Link() {
  for (const int made : namespaces_) ::close(made);
}

void Link::enter(int end) const { checked_call(::setns(namespaces_.at(end), CLONE_NEWNET), "setns"); }

void Link::cut() const {
  for (const int end : {0, 1}) {
    run_at(end, "nft 'add table inet cut; add chain inet cut in { type filter hook input priority 0; policy drop; }'");
  }
}

void Link::mend() const {
  for (const int end : {0, 1}) run_at(end, "nft delete table inet cut");
}

void Link::run_at(int end, const std::string& command) const {
  const pid_t child = checked_call(::fork(), "fork");
  if (child == 0) {
    if (::setns(namespaces_.at(end), CLONE_NEWNET) == 0) ::execl("/bin/sh", "sh", "-c", command.c_str(), nullptr);
    ::_exit(127);
  }
  int status = 0;
  checked_call(::waitpid(child, &status, 0), "waitpid");
  if (status != 0) throw std::runtime_error("this failed: " + command);
}

}  // namespace heddle::test
