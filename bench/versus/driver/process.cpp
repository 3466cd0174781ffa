#include "driver/process.hpp"

#include <fcntl.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdio>
#include <cstdlib>

#include "agents/agent.hpp"
#include "common/text.hpp"

namespace heddle::versus {

namespace {

std::vector<char*> pointers_to(Words& words) {
  std::vector<char*> pointers;
  for (std::string& word : words) pointers.push_back(word.data());
  pointers.push_back(nullptr);
  return pointers;
}

/// Returns only if it fails. The driver has one thread, so a forked copy of it may do anything.
void become(Process::Command& command, int cpu, int socket, pid_t parent) {
  cpu_set_t set;
  CPU_ZERO(&set);
  CPU_SET(cpu, &set);
  if (socket < 0 || prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != parent) return;
  if (sched_setaffinity(0, sizeof set, &set) != 0) return;
  if (dup2(socket, STDIN_FILENO) < 0 || dup2(command.capture ? socket : STDERR_FILENO, STDOUT_FILENO) < 0) return;
  if (command.shared_memory >= 0) {
    if (dup2(command.shared_memory, Agent::shared_descriptor) < 0) return;
    if (fcntl(Agent::shared_descriptor, F_SETFD, 0) != 0) return;
  }
  if (const char* path = std::getenv("PATH")) command.environment.push_back(std::string("PATH=") + path);
  execvpe(command.arguments[0].c_str(), pointers_to(command.arguments).data(), pointers_to(command.environment).data());
}

}  // namespace

Process::Process(Command command, int cpu) : cpu_(cpu) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) app::throw_errno("make a socket pair");
  stream_ = app::LineStream(app::Descriptor(ends[0]));
  const app::Descriptor far_end(ends[1]);
  const pid_t parent = getpid();
  id_ = fork();
  if (id_ < 0) app::throw_errno("start a process");
  if (id_ > 0) return;
  become(command, cpu, far_end.get(), parent);
  std::perror(("versus: cannot run " + command.arguments[0]).c_str());
  _exit(EXIT_FAILURE);
}

Process::~Process() {
  if (id_ < 0) return;
  kill(id_, SIGKILL);
  waitpid(id_, nullptr, 0);
}

bool Process::has_ended() {
  if (id_ > 0 && waitpid(id_, nullptr, WNOHANG) != 0) id_ = -1;
  return id_ < 0;
}

}  // namespace heddle::versus
