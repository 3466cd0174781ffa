// The memory calls of a context.
#include "memory/context_memory.hpp"

#include <cstring>

#include "memory/address_map.hpp"
#include "memory/monitor.hpp"
#include "memory/stale_ranges.hpp"
#include "plugin/environment.hpp"

namespace heddle {
namespace detail {
namespace {

CacheLimits limits_from(const Tuning& tuning) noexcept {
  const CacheLimits host = CacheLimits::for_this_process();
  return {tuning.cache_budget == Tuning::automatic ? host.bytes : tuning.cache_budget,
          tuning.cache_entries == Tuning::automatic ? host.entries : tuning.cache_entries};
}

}  // namespace

ContextMemory::ContextMemory(const Tuning& tuning) noexcept
    : budget(limits_from(tuning)), pool(arenas, tuning.huge_pages, tuning.pool_spare) {}

/// What a `Memory` is: a piece of the pool, a segment, or an arena of the caller's.
class Tenure {
 public:
  Tenure(std::shared_ptr<Environment> environment, const MemoryOptions& options)
      : environment_(std::move(environment)), is_segment_(options.kind == MemoryKind::shared) {
    if (options.kind != MemoryKind::host && !is_segment_) {
      raise(Code::invalid_argument, "memory of kind {} is not supported, only host and shared memory",
            static_cast<std::uint32_t>(options.kind));
    }
  }
  Tenure(const Tenure&) = delete;
  Tenure& operator=(const Tenure&) = delete;
  ~Tenure() {
    if (bytes_.empty()) return;
    piece_ ? shared().pool.give_back(*piece_) : shared().arenas.remove(Range::of(bytes_));
    if (is_segment_) shared().segments.remove(Range::of(bytes_));
  }

  /// Throws `Error`, naming the call.
  template <class Fill>
  static std::unique_ptr<Tenure> make(const std::shared_ptr<Environment>& environment, const MemoryOptions& options,
                                      std::string_view verb, std::size_t size, Fill fill) try {
    auto tenure = std::make_unique<Tenure>(environment, options);
    if (size != 0) tenure->shared().with_room(nullptr, size, [&] { fill(*tenure); });
    return tenure;
  } catch (...) {
    const Status cause = current_failure();
    raise(cause.code(), "cannot {} {}: {}", verb, size_text(size), cause.message());
  }

  void allocate(std::size_t size) {
    if (is_segment_) return create_segment(size);
    piece_ = &shared().pool.take(size);
    bytes_ = piece_->range.bytes().first(size);
  }

  void adopt(Bytes memory, bool writable) {
    if (is_segment_) raise(Code::invalid_argument, "only Context::allocate can make memory of the kind `shared`");
    const Range range = Range::of(memory);
    require_mapped(range, writable);
    shared().arenas.add(range, writable);
    bytes_ = range.bytes();
  }

  [[nodiscard]] MutableBytes bytes() const noexcept { return bytes_; }

 private:
  [[nodiscard]] ContextMemory& shared() const noexcept { return environment_->memory(); }

  void create_segment(std::size_t size) {
    const Range range = shared().segments.create(size, environment_->logger());
    try {
      shared().arenas.add(range, true, Arenas::at_first_use);
    } catch (...) {
      shared().segments.remove(range);
      throw;
    }
    bytes_ = range.bytes();
  }

  std::shared_ptr<Environment> environment_;
  bool is_segment_;
  MutableBytes bytes_;
  Pool::Piece* piece_ = nullptr;
};

}  // namespace detail

using detail::Tenure;

Memory::Memory() noexcept = default;
Memory::Memory(std::unique_ptr<Tenure> tenure) noexcept : tenure_(std::move(tenure)) {}
Memory::Memory(Memory&& other) noexcept = default;
Memory& Memory::operator=(Memory&& other) noexcept = default;
Memory::~Memory() = default;

MutableBytes Memory::bytes() const noexcept { return tenure_ ? tenure_->bytes() : MutableBytes{}; }

Memory Context::allocate(std::size_t size, const MemoryOptions& options) const {
  if (size > detail::Pool::largest_piece) {
    detail::raise(Code::out_of_resources, "cannot allocate {}: the limit is {}", detail::size_text(size),
                  detail::size_text(detail::Pool::largest_piece));
  }
  return Memory(Tenure::make(environment_, options, "allocate", size, [&](Tenure& made) { made.allocate(size); }));
}

Memory Context::register_memory(MutableBytes memory, const MemoryOptions& options) const {
  const auto adopt = [&](Tenure& made) { made.adopt(memory, true); };
  return Memory(Tenure::make(environment_, options, "register", memory.size(), adopt));
}

Memory Context::register_read_only(Bytes memory, const MemoryOptions& options) const {
  const auto adopt = [&](Tenure& made) { made.adopt(memory, false); };
  return Memory(Tenure::make(environment_, options, "register", memory.size(), adopt));
}

void Context::invalidate(Bytes memory) const noexcept {
  if (!memory.empty()) detail::stale_ranges::report(detail::Range::of(memory).pages());
}

void Context::examine_host(const FindingHandler& report) const {
  Finding finding{.step = "userfaultfd", .cause = "unmapping can be watched, so registrations can be cached"};
  if (const std::string& cache = settings().get("memory.cache"); cache != "auto") {
    return report({heddle::Verdict::note, finding.step, "not needed, since memory.cache is " + cache,
                   "Set it to auto to have ordinary buffers cached safely"});
  }
  try {
    (void)detail::UnmapMonitor::get();
  } catch (const Error& error) {
    finding = {heddle::Verdict::warning, finding.step,
               fmt::format("a card must register ordinary buffers anew for each transfer, because unmapping cannot be "
                           "watched ({})",
                           error.what()),
               "Allow userfaultfd, which a container's seccomp profile may refuse, or use Context::allocate or "
               "register_memory"};
  }
  report(finding);
}

void Context::read_counters(MemoryCounters& counters) const noexcept {
  detail::stale_ranges::deliver();
  MemoryCounters now = environment_->memory().budget.counters();
  now.pinned_bytes = environment_->memory().pinned;
  now.size = std::min(counters.size, sizeof now);
  std::memcpy(&counters, &now, now.size);
}

}  // namespace heddle
