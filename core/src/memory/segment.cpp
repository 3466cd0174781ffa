#include "memory/segment.hpp"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>

namespace heddle::detail {

Segment::Segment(std::size_t length, Log& log)
    : heddle_segment{.size = sizeof(heddle_segment),
                     .flag_offset = round_up(length, page_size()),
                     .make_private =
                         [](const heddle_segment* self) {
                           static_cast<const Segment*>(self)->move_to_private_pages();
                         }},
      log_(log),
      length_(length) {
  const std::size_t whole = flag_offset + page_size();
  // Past this limit, the kernel would send a signal.
  if (rlimit limit{}; ::getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur < whole) {
    raise(Code::out_of_resources, "shared memory is a file, and those are limited to {}. Raise that (ulimit -f)",
          size_text(limit.rlim_cur));
  }
  // The kernel would promise any amount of shared memory, and kill when it is touched. It weighs this request.
  pages_ = map_pages(whole);
  file_ = Descriptor(::memfd_create("heddle-segment", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  descriptor = file_.get();
  // The mode stops a peer that may only read from opening the file anew, for writing.
  if (!file_ || ::ftruncate(descriptor, static_cast<off_t>(whole)) != 0 || ::fchmod(descriptor, S_IRUSR) != 0 ||
      ::fcntl(descriptor, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0 ||
      ::mmap(pages_.get(), whole, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, descriptor, 0) == MAP_FAILED) {
    throw Error(system_failure(errno, "cannot create shared memory"));
  }
  ::madvise(pages_.get(), whole, MADV_DONTFORK);
}

void Segment::raise_flag() const noexcept {
  is_shared_ = false;
  std::atomic_ref(*reinterpret_cast<std::uint64_t*>(pages_.get() + flag_offset)).store(1);
}

void Segment::retire_file() const noexcept {
  raise_flag();
  ::fallocate(descriptor, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, static_cast<off_t>(flag_offset));
}

/// A private mapping of the same file shows the same bytes, until a write makes the kernel copy the page.
void Segment::move_to_private_pages() const noexcept {
  std::call_once(move_, [&] {
    raise_flag();
    if (::mmap(pages_.get(), flag_offset, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE, descriptor,
               0) == MAP_FAILED) {
      return log_.write(LogLevel::error, "{}. A stopped peer may yet write to it",
                        system_failure(errno, "cannot move shared memory to private pages").message());
    }
    ::madvise(pages_.get(), flag_offset, MADV_DONTFORK);
    for (std::size_t offset = 0; offset < flag_offset; offset += page_size()) {
      // Not an atomic addition of 0, which Clang turns into a load even if it is volatile.
      auto* const byte = reinterpret_cast<volatile std::uint8_t*>(pages_.get() + offset);
      std::uint8_t value = 0;
      while (!__atomic_compare_exchange_n(byte, &value, value, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {
      }
    }
    retire_file();
    log_.write(LogLevel::info, "{} of shared memory is now private, so peers reach it as they do any other",
               size_text(length_));
  });
}

Range Segments::create(std::size_t length, Log& log) {
  const auto segment = std::make_shared<const Segment>(length, log);
  const std::lock_guard lock(mutex_);
  by_end_.emplace(segment->range().end, segment);
  return segment->range();
}

void Segments::remove(Range range) noexcept {
  decltype(by_end_)::node_type removed;  // unmaps after the lock is released
  const std::lock_guard lock(mutex_);
  removed = by_end_.extract(range.end);
}

std::shared_ptr<const Segment> Segments::find(Range range) noexcept {
  const std::lock_guard lock(mutex_);
  const auto found = by_end_.find(range.end);
  const bool fits = found != by_end_.end() && found->second->range() == range && found->second->is_shared();
  return fits ? found->second : nullptr;
}

void Segments::before_pinning(Range range) noexcept {
  const std::lock_guard lock(mutex_);
  for (auto next = by_end_.upper_bound(range.start); next != by_end_.end() && next->second->range().overlaps(range);) {
    next++->second->move_to_private_pages();
  }
}

}  // namespace heddle::detail
