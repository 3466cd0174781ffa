#include "disk.hpp"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <unistd.h>

#include <algorithm>
#include <system_error>

namespace blockstore {
namespace {

[[noreturn]] void fail_to(const std::string& what, int error = errno) {
  throw std::system_error(error, std::generic_category(), "cannot " + what);
}

}  // namespace

Disk::Disk(const std::string& path, std::uint64_t size)
    : file_(::open(path.c_str(), O_RDWR | O_CLOEXEC | (size != 0 ? O_CREAT : 0), 0600)) {
  struct stat status = {};
  if (file_.descriptor < 0 || ::fstat(file_.descriptor, &status) != 0) fail_to("open " + path);
  if (::flock(file_.descriptor, LOCK_EX | LOCK_NB) != 0) fail_to("lock " + path + ", which another server may have");
  size = std::max<std::uint64_t>(size, status.st_size);
  if (size == 0) throw std::runtime_error(path + " is empty. Give --size");
  // A write into a hole would end us with SIGBUS once the file system is full.
  if (const int error = ::posix_fallocate(file_.descriptor, 0, static_cast<off_t>(size))) {
    fail_to("reserve " + std::to_string(size) + " bytes for " + path, error);
  }
  void* start = ::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, file_.descriptor, 0);
  if (start == MAP_FAILED) fail_to("map " + path);
  mapping_ = {static_cast<std::byte*>(start), Unmap{size}};
}

bool Disk::is_memory() const {
  struct statfs system = {};
  return ::fstatfs(file_.descriptor, &system) == 0 && system.f_type == TMPFS_MAGIC;
}

void Disk::sync() const {
  if (::msync(bytes().data(), bytes().size(), MS_SYNC) != 0) fail_to("sync the file");
}

void Disk::Unmap::operator()(std::byte* start) const noexcept { ::munmap(start, length); }

Disk::File::~File() {
  if (descriptor >= 0) ::close(descriptor);
}

}  // namespace blockstore
