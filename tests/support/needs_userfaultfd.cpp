// Runs a command, or skips it where the unmap monitor cannot run, as in most containers.
//
// Usage: needs-userfaultfd COMMAND [ARG...]
#include <linux/userfaultfd.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string_view>

int main(int argc, char** argv) {
  if (argc < 2) return 2;
  const long events = ::syscall(SYS_userfaultfd, UFFD_USER_MODE_ONLY);
  if (events < 0) {
    std::printf("SKIP: this host refuses userfaultfd: %s\n", std::strerror(errno));
    const char* ci = std::getenv("CI");
    return ci && std::string_view(ci) == "true" ? 1 : 77;
  }
  ::close(static_cast<int>(events));
  ::execvp(argv[1], argv + 1);
  std::perror(argv[1]);
  return 1;
}
