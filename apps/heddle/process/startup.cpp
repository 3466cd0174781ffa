#include "process/startup.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <csignal>
#include <initializer_list>

#include "common/text.hpp"

namespace heddle::app {

void reset_inherited_state() {
  // No socket or file may take the number of a closed stream. Opened the wrong way, it still fails as a closed one
  // does.
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(stream, F_GETFD) >= 0) continue;
    if (open("/dev/null", stream == STDIN_FILENO ? O_WRONLY : O_RDONLY) < 0) throw_errno("open /dev/null");
  }
  // A reader that has gone is an error like a full disk, and no reason for a server to die.
  std::signal(SIGPIPE, SIG_IGN);
  // If it were ignored, the kernel would discard our children's exit status.
  std::signal(SIGCHLD, SIG_DFL);
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
}

}  // namespace heddle::app
