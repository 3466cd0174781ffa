#include "common/output_file.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <random>

#include "common/text.hpp"
#include "process/line_stream.hpp"

namespace heddle::app {

namespace {

Descriptor create_draft(const std::string& name) {
  return Descriptor(open(name.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
}

/// The standard output or error that `name` also is, or else -1.
int own_stream(const std::string& name) {
  struct stat named{};
  if (stat(name.c_str(), &named) != 0) return -1;
  for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) {
    struct stat own{};
    if (fstat(stream, &own) == 0 && own.st_dev == named.st_dev && own.st_ino == named.st_ino) return stream;
  }
  return -1;
}

}  // namespace

OutputFile::OutputFile(std::string name) : name_(std::move(name)), target_(name_) {
  const auto refuse = [&](int number) {
    throw_usage(fmt::format("cannot write {}: {}", name_, std::strerror(number)));
  };
  if (access(name_.c_str(), W_OK) != 0 && errno != ENOENT) refuse(errno);
  if (std::filesystem::is_directory(name_) || name_.ends_with('/')) refuse(EISDIR);
  if (is_stream()) return;
  // `access` has refused a loop.
  while (std::filesystem::is_symlink(target_)) target_ = target_.parent_path() / std::filesystem::read_symlink(target_);
  const std::string draft = draft_name();
  if (create_draft(draft).get() < 0) refuse(errno);
  unlink(draft.c_str());
}

bool OutputFile::would_replace() const { return std::filesystem::is_regular_file(name_) && !is_stream(); }

/// Such as a pipe, /dev/null or the file that our output goes to, which must not be replaced.
bool OutputFile::is_stream() const { return std::filesystem::is_other(name_) || own_stream(name_) >= 0; }

std::string OutputFile::draft_name() const {
  return target_.parent_path() / fmt::format(".heddle-{:08x}", std::random_device()());
}

void OutputFile::write(std::string_view text) const {
  if (is_stream()) {
    const int own = own_stream(name_);
    const Descriptor stream(own >= 0 ? fcntl(own, F_DUPFD_CLOEXEC, 0) : open(name_.c_str(), O_WRONLY | O_CLOEXEC));
    if (stream.get() < 0 || !write_whole(stream.get(), text)) throw_errno("write " + name_);
    return;
  }
  const std::string draft = draft_name();
  const Descriptor file = create_draft(draft);
  if (file.get() < 0) throw_errno("write " + name_);
  if (struct stat earlier{}; stat(target_.c_str(), &earlier) == 0) fchmod(file.get(), earlier.st_mode & 0777);
  if (write_whole(file.get(), text) && fsync(file.get()) == 0 && rename(draft.c_str(), target_.c_str()) == 0) return;
  const int cause = errno;
  unlink(draft.c_str());
  errno = cause;
  throw_errno("write " + name_);
}

}  // namespace heddle::app
