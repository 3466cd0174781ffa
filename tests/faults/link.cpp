#include "faults/link.hpp"

#include <fcntl.h>
#include <sched.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "support/checks.hpp"
#include "support/processes.hpp"

namespace heddle::test {
namespace {

int checked_call(int result, const char* call) {
  if (result < 0) throw std::system_error(errno, std::generic_category(), call);
  return result;
}

}  // namespace

Link::Link(bool is_v6) {
  for (int& made : namespaces_) {
    checked_call(::unshare(CLONE_NEWNET), "unshare (run this through in-namespace.sh)");
    made = checked_call(::open("/proc/self/ns/net", O_RDONLY | O_CLOEXEC), "open /proc/self/ns/net");
  }
  run_at(0, "ip link add name wire type veth peer name wire netns " + std::to_string(::getpid()));
  for (const int end : {0, 1}) {
    const std::string address =
        is_v6 ? addresses_in_v6.at(end) + std::string("/64 nodad") : addresses.at(end) + std::string("/24");
    run_at(end, "ip address add " + address + " dev wire && ip link set dev wire up && ip link set dev lo up" +
                    (is_v6 ? " && ip -4 address flush dev lo" : ""));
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

void Link::cut_except(const std::string& port) const {
  const std::string rules = port.empty() ? "" : "tcp sport " + port + " accept; tcp dport " + port + " accept;";
  for (const int end : {0, 1}) {
    run_at(end, "nft 'table inet cut { chain in { type filter hook input priority 0; policy drop; " + rules + " }; }'");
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

void run_side_by_side(std::span<const std::function<void()>> jobs) {
  if (jobs.size() == 1) return jobs.front()();
  const std::size_t half = jobs.size() / 2;
  CHECK(run_processes([&](int) { run_side_by_side(jobs.first(half)); },
                      [&](int) { run_side_by_side(jobs.subspan(half)); }) == "");
}

}  // namespace heddle::test
