#include "base/standard_streams.hpp"

#include <fcntl.h>
#include <pthread.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <optional>
#include <utility>

namespace heddle::detail {
namespace {

using FileIdentity = std::pair<dev_t, ino_t>;

/// Neither exec nor dup2 leaves that flag on, so the descriptor was opened for some other purpose.
bool closes_on_exec(int fd) noexcept { return (::fcntl(fd, F_GETFD) & FD_CLOEXEC) != 0; }

std::optional<FileIdentity> identify_standard_error() noexcept {
  struct stat file = {};
  if (::fstat(STDERR_FILENO, &file) != 0 || closes_on_exec(STDERR_FILENO)) return std::nullopt;
  return FileIdentity(file.st_dev, file.st_ino);
}

// Found as the library loads, which is before a daemon closes it.
const std::optional<FileIdentity> inherited_standard_error = identify_standard_error();

bool is_standard_output_too(const struct stat& file) noexcept {
  struct stat output = {};
  return ::fstat(STDOUT_FILENO, &output) == 0 && output.st_dev == file.st_dev && output.st_ino == file.st_ino;
}

/// Tells a standard error, inherited or redirected, from whatever took the number after the program had closed it.
bool is_standard_error(int fd) noexcept {
  struct stat file = {};
  if (::fstat(fd, &file) != 0) return false;
  if (inherited_standard_error == FileIdentity(file.st_dev, file.st_ino)) return true;
  if (closes_on_exec(fd)) return false;
  const int flags = ::fcntl(fd, F_GETFL);
  switch (file.st_mode & S_IFMT) {
    case S_IFCHR:
    case S_IFIFO: return true;
    // As the journal's is. A socket that merely took the number has no second one.
    case S_IFSOCK: return is_standard_output_too(file);
    // A file that is also read, and in which a write would replace bytes, holds data.
    case S_IFREG: return (flags & (O_ACCMODE | O_APPEND)) != O_RDWR || ::lseek(fd, 0, SEEK_CUR) >= file.st_size;
    default: return false;
  }
}

/// Returns the errno that stopped it, or 0.
int write_fully(int fd, std::string_view text) noexcept {
  while (!text.empty()) {
    const ssize_t count = TEMP_FAILURE_RETRY(::write(fd, text.data(), text.size()));
    if (count <= 0) return count < 0 ? errno : 0;
    text.remove_prefix(count);
  }
  return 0;
}

/// Only a socket has MSG_NOSIGNAL. So this blocks the signals that a write can raise, and takes back the one it raised.
void write_without_signals(int fd, std::string_view text) noexcept {
  sigset_t signals;
  sigset_t mask;
  sigset_t pending;
  ::sigemptyset(&signals);
  ::sigaddset(&signals, SIGPIPE);
  ::sigaddset(&signals, SIGXFSZ);
  ::pthread_sigmask(SIG_BLOCK, &signals, &mask);
  ::sigpending(&pending);
  if (const int error = write_fully(fd, text); error == EPIPE || error == EFBIG) {
    const int raised = error == EPIPE ? SIGPIPE : SIGXFSZ;
    const timespec at_once{};
    ::sigemptyset(&signals);
    ::sigaddset(&signals, raised);
    // One that was already pending is the program's, and ours has merged with it.
    if (::sigismember(&pending, raised) == 0) ::sigtimedwait(&signals, nullptr, &at_once);
  }
  ::pthread_sigmask(SIG_SETMASK, &mask, nullptr);
}

}  // namespace

void write_to_standard_error(std::string_view text) noexcept {
  const int saved = errno;
  if (is_standard_error(STDERR_FILENO)) write_without_signals(STDERR_FILENO, text);
  errno = saved;
}

}  // namespace heddle::detail
