#include "memory/segment.hpp"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <array>
#include <chrono>
#include <cstdio>
#include <thread>
#include <tuple>

namespace heddle::detail {
namespace {

/// How much of a segment is in memory twice while it moves.
constexpr std::size_t moved_at_once = std::size_t{2} << 20;

const Segment& segment_of(const heddle_segment* segment) noexcept { return *static_cast<const Segment*>(segment); }

/// On a byte that no other loan has. It need not be within the file.
struct flock lock_of_loan(const std::uint64_t* guard, short type) noexcept {
  return {.l_type = type,
          .l_whence = SEEK_SET,
          .l_start = static_cast<off_t>(reinterpret_cast<std::uintptr_t>(guard)),
          .l_len = 1};
}

int open_anew(int file, int mode) noexcept {
  std::array<char, 48> path{};
  std::snprintf(path.data(), path.size(), "/proc/thread-self/fd/%d", file);
  ::fchmod(file, S_IRUSR | S_IWUSR);
  const int opened = ::open(path.data(), mode | O_CLOEXEC);
  ::fchmod(file, 0);
  return opened;
}

void write_to_each_page(MutableBytes pages) noexcept {
  for (std::size_t offset = 0; offset < pages.size(); offset += page_size()) {
    // Not an atomic addition of 0, which Clang turns into a load even if it is volatile.
    auto* const byte = reinterpret_cast<volatile std::uint8_t*>(&pages[offset]);
    std::uint8_t value = 0;
    while (!__atomic_compare_exchange_n(byte, &value, value, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {
    }
  }
}

}  // namespace

Segment::Segment(std::size_t length, Log& log)
    : heddle_segment{.size = sizeof(heddle_segment),
                     .flag_offset = round_up(length, page_size()),
                     .make_private = [](const heddle_segment* self) { segment_of(self).move_to_private_pages(); },
                     .lend = [](const heddle_segment* self, std::uint32_t access,
                                std::uint64_t* guard) { return segment_of(self).add_loan(access, guard); },
                     .take_back = [](const heddle_segment* self, std::uint64_t* guard, Meanwhile meanwhile,
                                     void* context) { segment_of(self).end_loan(guard, meanwhile, context); }},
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
  // The mode stops a peer from opening the file anew, with more rights than it was given.
  if (!file_ || ::ftruncate(descriptor, static_cast<off_t>(whole)) != 0 || ::fchmod(descriptor, 0) != 0 ||
      ::fcntl(descriptor, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0 ||
      ::mmap(pages_.get(), whole, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, descriptor, 0) == MAP_FAILED) {
    throw Error(system_failure(errno, "cannot create shared memory"));
  }
  ::madvise(pages_.get(), whole, MADV_DONTFORK);
}

Segment::~Segment() {
  if (is_own()) {
    empty_file(0, flag_offset);
  } else {
    // A forked child has none of these pages, and may have put others in their place.
    std::ignore = pages_.release();
  }
}

int Segment::add_loan(std::uint32_t access, std::uint64_t* guard) const noexcept try {
  const bool reads = (access & HEDDLE_ACCESS_REMOTE_READ) != 0;
  const bool writes = (access & HEDDLE_ACCESS_REMOTE_WRITE) != 0;
  const int writing_mode = reads ? O_RDWR : O_WRONLY;
  const std::lock_guard lock(mutex_);
  if (!is_shared_) return -1;
  Loan& loan = loans_.emplace_back(Loan{guard, false});
  int file = open_anew(descriptor, writes ? writing_mode : O_RDONLY);
  const struct flock byte = lock_of_loan(guard, writes ? F_WRLCK : F_RDLCK);
  loan.is_locked = file >= 0 && ::fcntl(file, F_OFD_SETLK, &byte) == 0;
  // Without /proc, or after a change of user, our own open file will do for a peer that has all rights.
  if (file < 0 && reads && writes) file = ::fcntl(descriptor, F_DUPFD_CLOEXEC, 0);
  if (file < 0) loans_.pop_back();
  return file;
} catch (const std::bad_alloc&) {
  return -1;
}

void Segment::end_loan(std::uint64_t* guard, Meanwhile meanwhile, void* context) const noexcept {
  std::unique_lock lock(mutex_);
  const bool is_locked = std::ranges::find(loans_, guard, &Loan::guard)->is_locked;
  lock.unlock();
  // A peer can drop the lock and keep the file.
  if (!meanwhile || !is_locked || !peer_lets_go(guard, meanwhile, context)) move_to_private_pages();
  lock.lock();
  loans_.erase(std::ranges::find(loans_, guard, &Loan::guard));
}

/// Waits about as long as the move would take, and long enough for a peer to wake.
bool Segment::peer_lets_go(const std::uint64_t* guard, Meanwhile meanwhile, void* context) const noexcept {
  using namespace std::chrono_literals;
  const auto deadline = std::chrono::steady_clock::now() + 1ms + std::chrono::nanoseconds(length_);
  for (; is_shared_; std::this_thread::sleep_for(20us)) {
    meanwhile(context);
    const bool is_late = std::chrono::steady_clock::now() > deadline;
    struct flock byte = lock_of_loan(guard, F_WRLCK);
    if (::fcntl(descriptor, F_OFD_GETLK, &byte) == 0 && byte.l_type == F_UNLCK) return true;
    if (is_late) break;
  }
  return false;
}

/// Tells the peers. False if that has been done before. Under the lock.
bool Segment::stop_sharing() const noexcept {
  if (!is_shared_.exchange(false)) return false;
  for (const Loan& loan : loans_) std::atomic_ref(*loan.guard).store(0);
  std::atomic_ref(*reinterpret_cast<std::uint64_t*>(pages_.get() + flag_offset)).store(1);
  return true;
}

bool Segment::remap(int flags, int file) const noexcept {
  if (::mmap(pages_.get(), flag_offset, PROT_READ | PROT_WRITE, flags | MAP_FIXED | MAP_NORESERVE, file, 0) ==
      MAP_FAILED) {
    log_.write(LogLevel::error, "{}. A peer may still reach it",
               system_failure(errno, "cannot move shared memory to private pages").message());
    return false;
  }
  ::madvise(pages_.get(), flag_offset, MADV_DONTFORK);
  return true;
}

void Segment::empty_file(std::size_t offset, std::size_t length) const noexcept {
  ::fallocate(descriptor, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, static_cast<off_t>(offset),
              static_cast<off_t>(length));
}

/// A private mapping of the same file shows the same bytes, until a write makes the kernel copy the page.
void Segment::move_to_private_pages() const noexcept {
  if (!is_own()) return;
  const std::lock_guard lock(mutex_);
  if (!stop_sharing() || !remap(MAP_PRIVATE, descriptor)) return;
  for (std::size_t offset = 0; offset < flag_offset; offset += moved_at_once) {
    const std::size_t length = std::min(moved_at_once, flag_offset - offset);
    write_to_each_page({pages_.get() + offset, length});
    empty_file(offset, length);
  }
  log_.write(LogLevel::info, "{} of shared memory is now private, so peers reach it as they do any other",
             size_text(length_));
}

void Segment::discard() const noexcept {
  if (!is_own()) return;
  const std::lock_guard lock(mutex_);
  if (stop_sharing() && remap(MAP_PRIVATE | MAP_ANONYMOUS, -1)) empty_file(0, flag_offset);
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
  if (removed.mapped().use_count() > 1) removed.mapped()->discard();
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
