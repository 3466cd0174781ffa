#include "gpu/pages.hpp"

#include <algorithm>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <vector>

#include "common/link.hpp"

namespace softnic::gpu {
namespace {

struct flock lock_on(Extent pages, short type) {
  return {.l_type = type,
          .l_whence = SEEK_SET,
          .l_start = static_cast<off_t>(pages.offset),
          .l_len = static_cast<off_t>(pages.length)};
}

}  // namespace

void abort_with(const char* format, ...) {
  std::array<char, 256> text;
  va_list arguments;
  va_start(arguments, format);
  std::vsnprintf(text.data(), text.size(), format, arguments);
  va_end(arguments);
  std::fprintf(stderr, "heddle-softnic: GPU violation in process %d: %s\n", getpid(), text.data());
  std::abort();
}

bool Pages::open() {
  file_ = Descriptor{memfd_create(gpu_file_name, MFD_CLOEXEC | MFD_ALLOW_SEALING)};
  // The seal lets the NIC map the log safely.
  if (file_ && ftruncate(file_.get(), gpu_file_size) == 0 && fcntl(file_.get(), F_ADD_SEALS, F_SEAL_SHRINK) == 0) {
    log_ = map_write_log(file_.get());
  }
  return is_open();
}

Extent Pages::take(uint64_t length) {
  const Extent pages{next_offset_, (length + page_size() - 1) / page_size() * page_size()};
  next_offset_ += pages.length;
  return pages;
}

void Pages::give_back(Extent pages) {
  // Nothing announces the end of a dmabuf, so each call looks at a few.
  for (size_t left = std::min<size_t>(kept_for_dmabufs_.size(), 4); left > 0; --left) {
    free_unless_exported(kept_for_dmabufs_.front());
    kept_for_dmabufs_.pop_front();
  }
  free_unless_exported(pages);
}

void Pages::free_unless_exported(Extent pages) {
  struct flock other = lock_on(pages, F_WRLCK);
  if (fcntl(file_.get(), F_OFD_GETLK, &other) == 0 && other.l_type == F_UNLCK) return fill_file(pages, std::byte{});
  kept_for_dmabufs_.push_back(pages);
}

// Beyond the file's end, because /proc/PID/mem, through which the NIC works, ignores mere protection.
void* Pages::reserve_addresses(size_t length) const {
  void* start = mmap(nullptr, length, PROT_NONE, MAP_SHARED, file_.get(), gpu_file_size);
  return start == MAP_FAILED ? nullptr : start;
}

Descriptor Pages::export_dmabuf(Extent pages) const {
  std::array<char, 48> path;
  std::snprintf(path.data(), path.size(), "/proc/thread-self/fd/%d", file_.get());
  Descriptor dmabuf{::open(path.data(), O_RDWR | O_CLOEXEC)};
  const struct flock lock = lock_on(pages, F_RDLCK);
  return dmabuf && fcntl(dmabuf.get(), F_OFD_SETLK, &lock) == 0 ? std::move(dmabuf) : Descriptor{};
}

/// Calls `visit` with each saved extent that stands for some of `bytes`, and its place among them. The oldest is last.
template <class Visit>
void Pages::visit_saved(Extent bytes, Visit visit) const {
  const uint64_t flushed = log_->flushed;
  for (uint64_t number = log_->written; number > flushed; --number) {
    const WriteLog::Entry& entry = log_->entry(number - 1);
    const uint64_t start = std::max(entry.offset, bytes.offset);
    const uint64_t end = std::min(entry.offset + entry.length, bytes.offset + bytes.length);
    if (start < end) visit(Extent{entry.saved_at + (start - entry.offset), end - start}, start - bytes.offset);
  }
}

void Pages::read(uint64_t offset, MutableBytes to) const {
  while (!to.empty()) {
    const ssize_t done = pread(file_.get(), to.data(), to.size(), static_cast<off_t>(offset));
    if (done <= 0) abort_with("cannot copy %zu bytes to %p: %s", to.size(), to.data(), std::strerror(errno));
    to = to.subspan(done);
    offset += done;
  }
}

// The pages are read before the log, which the NIC writes first.
void Pages::read_flushed(uint64_t offset, MutableBytes to) const {
  read(offset, to);
  visit_saved({offset, to.size()}, [&](Extent saved, size_t at) { read(saved.offset, to.subspan(at, saved.length)); });
}

void Pages::write(uint64_t offset, Bytes from) {
  write_file(offset, from);
  visit_saved({offset, from.size()},
              [&](Extent saved, size_t at) { write_file(saved.offset, from.subspan(at, saved.length)); });
}

void Pages::fill(Extent bytes, std::byte value) {
  fill_file(bytes, value);
  visit_saved(bytes, [&](Extent saved, size_t) { fill_file(saved, value); });
}

void Pages::write_file(uint64_t offset, Bytes from) const {
  while (!from.empty()) {
    const ssize_t done = pwrite(file_.get(), from.data(), from.size(), static_cast<off_t>(offset));
    if (done <= 0) abort_with("cannot copy %zu bytes from %p: %s", from.size(), from.data(), std::strerror(errno));
    from = from.subspan(done);
    offset += done;
  }
}

void Pages::fill_file(Extent bytes, std::byte value) const {
  constexpr int make_hole = FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE;
  if (value == std::byte{} &&
      fallocate(file_.get(), make_hole, static_cast<off_t>(bytes.offset), static_cast<off_t>(bytes.length)) == 0) {
    return;
  }
  const std::vector<std::byte> block(std::min<uint64_t>(bytes.length, 1 << 16), value);
  for (uint64_t done = 0; done < bytes.length; done += block.size()) {
    write_file(bytes.offset + done, Bytes{block}.first(std::min<uint64_t>(block.size(), bytes.length - done)));
  }
}

}  // namespace softnic::gpu
