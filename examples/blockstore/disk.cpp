#include "disk.hpp"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <sstream>
#include <system_error>

namespace blockstore {
namespace {

[[noreturn]] void fail_to(const std::string& what, int error = errno) {
  throw std::system_error(error, std::generic_category(), "cannot " + what);
}

}  // namespace

Disk::Disk(const std::string& path, std::uint64_t size) {
  int file = ::open(path.c_str(), O_RDWR | O_CLOEXEC | (size != 0 ? O_CREAT : 0), 0600);
  if (file < 0) fail_to("open " + path);
  const std::shared_ptr<int> closer(&file, [](const int* opened) { ::close(*opened); });
  struct statx status = {};
  if (::statx(file, "", AT_EMPTY_PATH, STATX_BASIC_STATS | STATX_BTIME, &status) != 0) fail_to("examine " + path);
  // The mapping keeps the file open, and so locked.
  if (::flock(file, LOCK_EX | LOCK_NB) != 0) fail_to("lock " + path + ", which another server may have");
  size_ = size = std::max<std::uint64_t>(size, status.stx_size);
  if (size == 0) throw std::runtime_error(path + " is empty. Give --size");
  // A write into a hole would end us with SIGBUS once the file system is full.
  if (const int error = ::posix_fallocate(file, 0, static_cast<off_t>(size))) {
    fail_to("reserve " + std::to_string(size) + " bytes for " + path, error);
  }
  void* const start = ::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  if (start == MAP_FAILED) fail_to("map " + path);
  mapping_.reset(start, [size](void* mapped) { ::munmap(mapped, size); });

  struct statfs system = {};
  is_memory_ = ::fstatfs(file, &system) == 0 && system.f_type == TMPFS_MAGIC;
  std::ostringstream name;
  name << status.stx_ino << ' ' << status.stx_btime.tv_sec << ' ' << status.stx_btime.tv_nsec << ' '
       << std::ifstream("/proc/sys/kernel/random/boot_id").rdbuf();
  id_ = std::hash<std::string>{}(name.str());
}

heddle::MutableBytes Disk::range(std::uint64_t offset, std::uint64_t length) const {
  if (offset <= size_ && length <= size_ - offset) return bytes().subspan(offset, length);
  throw std::out_of_range(std::to_string(length) + " bytes at " + std::to_string(offset) + " reach past the store's " +
                          std::to_string(size_));
}

void Disk::sync() const {
  if (::msync(mapping_.get(), size_, MS_SYNC) != 0) fail_to("sync the file");
}

}  // namespace blockstore
