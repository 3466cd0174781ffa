#include "system.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <linux/magic.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include <cerrno>
#include <system_error>

namespace heddle::shm {
namespace {

Mapping map(std::size_t length, int rights, int flags, int file) {
  void* start = ::mmap(nullptr, length, rights, flags, file, 0);
  if (start == MAP_FAILED) throw system_failure(fmt::format("cannot map {} bytes", length));
  ::madvise(start, length, MADV_DONTFORK);
  return {static_cast<std::byte*>(start), Unmap{length}};
}

}  // namespace

Failure system_failure(std::string_view what) {
  const int error = errno;
  const bool lacks_files = error == EMFILE || error == ENFILE || error == ETOOMANYREFS;
  return {lacks_files || error == ENOMEM || error == ENOSPC ? HEDDLE_CAUSE_LIMIT : HEDDLE_CAUSE_OTHER,
          fmt::format("{}: {}{}", what, std::generic_category().message(error),
                      lacks_files ? ". Raise the limit on open files (ulimit -n)" : "")};
}

std::uint64_t file_size_limit() noexcept {
  rlimit limit{.rlim_cur = RLIM_INFINITY};
  ::getrlimit(RLIMIT_FSIZE, &limit);
  return limit.rlim_cur;
}

Descriptor create_memory(std::size_t length) {
  if (const std::uint64_t limit = file_size_limit(); limit < length) {
    throw Failure(HEDDLE_CAUSE_LIMIT, fmt::format("cannot create {} bytes of shared memory: the limit on a file's "
                                                  "size is {}. Raise it (ulimit -f)",
                                                  length, limit));
  }
  Descriptor file(::memfd_create("heddle-shm", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  if (!file || ::ftruncate(file.get(), static_cast<off_t>(length)) != 0 ||
      ::fcntl(file.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0) {
    throw system_failure(fmt::format("cannot create {} bytes of shared memory", length));
  }
  return file;
}

void require_sealed_memory(const Descriptor& file, std::size_t length) {
  const int seals = ::fcntl(file.get(), F_GET_SEALS);
  struct stat status = {};
  struct statfs system = {};
  if (seals < 0 || (seals & F_SEAL_SHRINK) == 0 || ::fstat(file.get(), &status) != 0 ||
      std::cmp_less(status.st_size, length) || ::fstatfs(file.get(), &system) != 0 || system.f_type != TMPFS_MAGIC) {
    throw Failure(HEDDLE_CAUSE_NONSENSE, fmt::format("the peer's file is not {} bytes of sealed memory", length));
  }
}

Mapping map_shared(const Descriptor& file, std::size_t length, bool writable) {
  require_sealed_memory(file, length);
  return map(length, writable ? PROT_READ | PROT_WRITE : PROT_READ, MAP_SHARED, file.get());
}

Mapping map_private(std::size_t length) {
  Mapping pages = map(length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1);
  ::madvise(pages.get(), length, MADV_NOHUGEPAGE);
  return pages;
}

Token random_token() {
  Token token{};
  if (::getrandom(token.data(), sizeof token, 0) != sizeof token) throw system_failure("cannot get random bytes");
  return token;
}

}  // namespace heddle::shm
