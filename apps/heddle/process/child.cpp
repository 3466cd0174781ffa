#include "process/child.hpp"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <csignal>
#include <filesystem>
#include <thread>

#include "common/text.hpp"

namespace heddle::app {

namespace {

/// Runs between fork and exec, so it makes system calls only.
[[noreturn]] void exec_child(char* const* arguments, int socket, pid_t parent) {
  constexpr int cannot_run = 127;
  // The parent may have died before the request was made.
  if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != parent) _exit(cannot_run);
  if (socket < 0 || dup2(socket, STDIN_FILENO) < 0) _exit(cannot_run);
  dup2(STDERR_FILENO, STDOUT_FILENO);
  for (const int number : {SIGINT, SIGTERM}) std::signal(number, SIG_IGN);
  execv(arguments[0], arguments);
  _exit(cannot_run);
}

}  // namespace

Child::Child(std::string subcommand) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) throw_errno("make a socket pair");
  stream_ = LineStream(Descriptor(ends[0]));
  const Descriptor far_end(ends[1]);

  std::string program = std::filesystem::read_symlink("/proc/self/exe");
  const std::array<char*, 3> arguments{program.data(), subcommand.data(), nullptr};
  const pid_t parent = getpid();
  id_ = fork();
  if (id_ < 0) throw_errno("start a process");
  if (id_ == 0) exec_child(arguments.data(), far_end.get(), parent);
}

Child::~Child() {
  if (status_) return;
  kill(id_, SIGKILL);
  // Not for ever: a process can be stuck in a driver.
  wait(5);
}

std::optional<int> Child::wait(double seconds) {
  const auto end = std::chrono::steady_clock::now() + std::chrono::duration<double>(seconds);
  while (!status_) {
    int status = 0;
    if (waitpid(id_, &status, WNOHANG) == id_) {
      status_ = status;
    } else if (std::chrono::steady_clock::now() < end) {
      std::this_thread::sleep_for(std::chrono::milliseconds(2));
    } else {
      break;
    }
  }
  return status_;
}

LineStream Child::parent_stream() { return LineStream(Descriptor(fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0))); }

}  // namespace heddle::app
