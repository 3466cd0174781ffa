#include "rail/rail_memory.hpp"

#include "base/failure.hpp"
#include "memory/context_memory.hpp"
#include "memory/monitor.hpp"
#include "memory/pin_or_page.hpp"
#include "rail/rail.hpp"

namespace heddle::detail {
namespace {

Paging paging_of(const Rail& rail, const Settings& settings) {
  if (!rail.can(HEDDLE_CAP_ON_DEMAND)) return Paging::none;
  return settings.get("memory.odp") == "on" ? Paging::all : Paging::what_cannot_be_pinned;
}

}  // namespace

RailMemory::RailMemory(Environment& environment, const Rail& rail)
    : environment_(environment),
      rail_(rail),
      registers_local_(rail.can(HEDDLE_CAP_REGISTER_LOCAL)),
      is_cheap_(rail.can(HEDDLE_CAP_CHEAP_REGISTRATION)),
      paging_(paging_of(rail, environment.settings())),
      ordering_(environment.tuning().relaxed_ordering ? HEDDLE_ACCESS_RELAXED : 0),
      window_access_(rail.can(HEDDLE_CAP_WINDOWS) && registers_local_ && !is_cheap_ ? HEDDLE_ACCESS_WINDOWS : 0),
      device_registrar_(environment, rail),
      cache_(environment.memory().budget, *this,
             [this](Range range, std::uint32_t access) { return register_buffer(range, access); },
             {.paging = paging_, .any_thread = rail.capabilities().registration_domain != 0}) {
  if (is_cheap_) check_.emplace();
  const Settings& settings = environment.settings();
  if (settings.get("memory.cache") == "manual") policy_ = Policy::keep_all;
  if (settings.get("memory.cache") == "off") policy_ = Policy::keep_none;
  if (!rail.can(HEDDLE_CAP_ONE_SIDED) || !environment.tuning().one_sided) return;
  if (!is_cheap_ && paging_ == Paging::none && settings.get("memory.odp") == "on") {
    raise(Code::invalid_setting, "memory.odp is \"on\", but {} cannot page on demand. Set it to \"auto\"", rail.name());
  }
  arenas_.emplace(environment.memory().arenas, rail.capabilities().registration_domain,
                  [this](Range range, std::uint32_t access) {
                    // An arena then only vouches for its bytes.
                    if (!registers_local_) return Registration{};
                    return pin_or_page(lasting(access), [&](std::uint32_t how) { return register_arena(range, how); });
                  });
}

std::uint32_t RailMemory::lasting(std::uint32_t access) const noexcept {
  return access | ((access & HEDDLE_ACCESS_LOCAL_WRITE) != 0 ? window_access_ : 0);
}

template <class Register>
Registration RailMemory::pin_or_page(std::uint32_t access, Register with) {
  const Paging paging = (access & HEDDLE_ACCESS_REMOTE_ATOMIC) != 0 ? Paging::none : paging_;
  return detail::pin_or_page(paging, [&](std::uint32_t manner) { return with(access | ordering_ | manner); });
}

template <class Register>
Lease RailMemory::hold_for_one_use(Register make) {
  if (!spare_sole_) spare_sole_ = &soles_.emplace_back(spare_sole_);
  std::construct_at(&spare_sole_->registration, make());  // a spare has none to release
  Sole& sole = *std::exchange(spare_sole_, spare_sole_->next_spare);
  return {sole, sole.registration, 0};
}

Status RailMemory::lend(MutableBytes buffer, std::uint32_t access, std::size_t copy_limit, Lease& lease) noexcept {
  const Range range = Range::of(buffer);
  const bool writes = access == HEDDLE_ACCESS_LOCAL_WRITE;
  if (!needs_registration(access) && !is_cheap_) return {};
  const bool is_for_peer = access == HEDDLE_ACCESS_REMOTE_READ;
  Lease of_arena = is_for_peer && !is_cheap_ ? Lease{} : from_arena(range, writes);
  if (of_arena && !is_for_peer) {
    if (registers_local_) lease = std::move(of_arena);
    return {};
  }
  if (buffer.size() <= copy_limit) return {};
  if (!is_cheap_ && may_have_device_memory() && environment_.memory().devices.find(range)) [[unlikely]]
    return is_for_peer ? lend_device_to_peer(range, lease) : Status{};
  try {
    // Such a provider copies the buffer or hands it to a socket, and then hangs or crashes on a bad one.
    if (check_ && !of_arena) check_->require_mapped(range, writes);
    if (!needs_registration(access)) return {};
    if (is_cheap_) {
      lease = register_for_one_use(range, access);
    } else {
      lease =
          is_for_peer ? cache_.register_once(range, access | HEDDLE_ACCESS_REMOTE_ONLY) : cache_.acquire(range, access);
    }
    return {};
  } catch (...) {
    // The provider's errno cannot tell a bad buffer from a good one that cannot be pinned, such as a mapped file.
    if (Status fault = check_and_fault_in(range, writes); !fault.ok()) return fault;
    const Status notice = failure(Code::ok, "copying what cannot be registered. {}", current_failure().message());
    environment_.logger().warn_once("registration", notice.message());
    return {};
  }
}  // NOLINT(clang-analyzer-cplusplus.NewDeleteLeaks): a lease frees its lender through a virtual call

/// The kernel pins a window's registration for writing, so memory that is read-only can have none.
bool RailMemory::find_for_window(MutableBytes buffer, std::size_t copy_limit, Lease& lease) noexcept try {
  const Range range = Range::of(buffer);
  if (Lease of_arena = from_arena(range, false)) {
    if (arenas_->last_covers(buffer, true)) lease = std::move(of_arena);
  } else if (environment_.memory().devices.find(range)) {
    return false;  // the monitor would not hear when it is freed
  } else if (buffer.size() > copy_limit ||
             (environment_.tuning().registers_reused && recently_copied_.note(range.start))) {
    lease = cache_.acquire_if_kept(range, HEDDLE_ACCESS_LOCAL_WRITE);
  }
  return static_cast<bool>(lease);
} catch (...) {
  return false;
}  // NOLINT(clang-analyzer-cplusplus.NewDeleteLeaks): as above

Status RailMemory::lend_device(MutableBytes buffer, bool writes, Lease& lease) noexcept try {
  if (!device_registrar_.is_possible() || !arenas_) return device_registrar_.refusal();
  const Range range = Range::of(buffer);
  const std::shared_ptr<const DeviceMemory> memory = environment_.memory().devices.find(range);
  if (!memory) return {Code::invalid_argument, "its `Memory` has been destroyed"};
  if (Status fault = memory->check_pages(range); !fault.ok()) return fault;
  if (writes && !memory->is_writable) return {Code::invalid_argument, "it was registered as read-only"};
  auto found = arenas_->find(range, writes);
  if (!found.lease) return device_registrar_.refusal();
  cache_.count(found.was_registered);
  lease = std::move(found.lease);
  return {};
} catch (...) {
  return note_arena_refusal(Range::of(buffer));
}

Status RailMemory::note_device_refusal(Range buffer) noexcept {
  if (!needs_card(buffer)) return device_registrar_.note_refusal(current_failure());
  const Status notice = failure(Code::ok, "a card refuses a dmabuf. {}", current_failure().message());
  environment_.logger().warn_once("dmabuf", notice.message());
  return current_failure();
}

/// Likewise, if the card has refused the whole `Memory`. A bare dmabuf has no other way, so its next use tries again.
Status RailMemory::note_arena_refusal(Range buffer) noexcept {
  if (!needs_card(buffer)) arenas_->skip_for_a_while(buffer);
  return note_device_refusal(buffer);
}

bool RailMemory::needs_card(Range buffer) const noexcept {
  const auto memory = environment_.memory().devices.find(buffer);
  return memory && !memory->can_be_copied();
}

/// It pins no host memory, so the cache's budget has no say.
Status RailMemory::lend_device_to_peer(Range buffer, Lease& lease) noexcept {
  bool takes_whole = false;
  try {
    // A card that has refused the whole is not asked about each part.
    takes_whole = arenas_ && arenas_->find(buffer, false).lease;
    if (!takes_whole) return {};
    cache_.count(false);
    const std::uint32_t access = HEDDLE_ACCESS_REMOTE_READ | HEDDLE_ACCESS_REMOTE_ONLY | ordering_;
    lease = hold_for_one_use([&] { return register_with_room(buffer, access); });
    return {};
  } catch (...) {
    const Status refusal = takes_whole ? note_device_refusal(buffer) : note_arena_refusal(buffer);
    return needs_card(buffer) ? refusal : Status{};
  }
}

Status RailMemory::try_device(MutableBytes buffer) noexcept try {
  (void)register_region(buffer, HEDDLE_ACCESS_LOCAL_WRITE | HEDDLE_ACCESS_REMOTE_WRITE);
  return {};
} catch (...) {
  return current_failure();
}

Status RailMemory::check(MutableBytes buffer, bool is_written) noexcept try {
  const Range range = Range::of(buffer);
  if (!known_good_)
    known_good_.emplace(environment_.memory().arenas, 0, [](Range, std::uint32_t) { return Registration{}; });
  if (known_good_->find(range, is_written).lease) return {};
  check_ ? check_->require_mapped(range, is_written) : require_mapped(range, is_written);
  return {};
} catch (...) {
  return current_failure();
}

Lease RailMemory::from_arena(Range buffer, bool writes) noexcept try {
  if (!arenas_) return {};
  auto found = environment_.memory().with_room(&cache_, buffer.size(), [&] { return arenas_->find(buffer, writes); });
  if (found.lease && !is_cheap_) cache_.count(found.was_registered);
  return std::move(found.lease);
} catch (...) {
  if (environment_.memory().devices.find(buffer)) {
    (void)note_arena_refusal(buffer);
    return {};
  }
  arenas_->skip_for_a_while(buffer);
  const Status notice =
      failure(Code::ok, "treating allocated or registered memory as ordinary buffers. {}", current_failure().message());
  environment_.logger().warn_once("arena", notice.message());
  return {};
}

[[gnu::flatten]] bool RailMemory::try_register(MutableBytes buffer, std::uint32_t access, Lease& lease) noexcept try {
  lease = register_for_one_use(Range::of(buffer), access);
  return true;
} catch (...) {
  return false;
}

Lease RailMemory::register_for_one_use(Range buffer, std::uint32_t access) {
  return hold_for_one_use([&] { return register_now(buffer, access | ordering_); });
}

Registration RailMemory::register_buffer(Range range, std::uint32_t access) {
  // Registering on demand succeeds at any address, and the transfer would then break its connection.
  if ((access & HEDDLE_ACCESS_ON_DEMAND) != 0) require_mapped(range, (access & HEDDLE_ACCESS_LOCAL_WRITE) != 0);
  return register_with_room(range, lasting(access) | ordering_);
}

Registration RailMemory::register_region(MutableBytes memory, std::uint32_t access) {
  return pin_or_page(access | HEDDLE_ACCESS_REMOTE_ONLY,
                     [&](std::uint32_t how) { return register_with_room(Range::of(memory), how); });
}

Registration RailMemory::register_staging(MutableBytes memory) {
  return register_with_room(Range::of(memory), HEDDLE_ACCESS_LOCAL_WRITE);
}

/// Any thread may call this, under the arenas' lock. Its caller makes room too, but would not know that it was paged.
Registration RailMemory::register_arena(Range range, std::uint32_t access) const try {
  return register_now(range, access);
} catch (const Error& error) {
  const bool would_be_paged = paging_ == Paging::what_cannot_be_pinned && error.code() == Code::out_of_resources;
  if (!would_be_paged || !environment_.memory().budget.make_room(nullptr, range.size())) throw;
  return register_now(range, access);
}

Registration RailMemory::register_with_room(Range range, std::uint32_t access) {
  // Each that is held has a different key, so one more than there are strays is always enough.
  for (std::vector<Registration> unfit;;) {
    Registration made =
        environment_.memory().with_room(&cache_, range.size(), [&] { return register_now(range, access); });
    const bool is_for_peers = (access & HEDDLE_ACCESS_REMOTE_ONLY) != 0;
    if (!is_for_peers || unfit.size() >= stray_keys.size() || !stray_keys.contains(made.get()->remote_key)) return made;
    unfit.push_back(std::move(made));
  }
}

Registration RailMemory::register_now(Range range, std::uint32_t access) const {
  if (!is_cheap_) {
    if (const auto memory = environment_.memory().devices.find(range))
      return device_registrar_.register_range(*memory, range, access);
  }
  heddle_registration* handle = nullptr;
  heddle_error error;
  error.cause = HEDDLE_CAUSE_OTHER;
  error.message[0] = '\0';
  const heddle_provider& calls = rail_.calls();
  const bool pins = !is_cheap_ && (access & HEDDLE_ACCESS_ON_DEMAND) == 0;
  if (pins) environment_.memory().segments.before_pinning(range);
  if (calls.register_memory(rail_.handle(), range.bytes().data(), range.size(), access, &handle, &error) != HEDDLE_OK) {
    throw Error(provider_failure(error, rail_.name()));
  }
  Registration registration(handle, calls.deregister);
  if (pins) registration.count_in(environment_.memory().pinned, range.pages().size());
  return registration;
}

bool RailMemory::is_up_to_date() noexcept {
  if (policy_ != Policy::keep_watched) return policy_ == Policy::keep_all;
  return !monitor_ || monitor_->is_up_to_date();
}

bool RailMemory::watch(Range range) noexcept try {
  if (policy_ != Policy::keep_watched) return policy_ == Policy::keep_all;
  if (!monitor_) monitor_ = &UnmapMonitor::get();
  if (monitor_->has_room()) return monitor_->watch(range);
  environment_.logger().warn_once("mappings",
                                  "new buffers are not cached while this process has over half of the mappings that "
                                  "vm.max_map_count allows. Raise that, or use Context::allocate");
  return false;
} catch (...) {
  policy_ = Policy::keep_none;
  const Status notice = failure(Code::ok,
                                "ordinary buffers are registered anew for each transfer, because unmapping cannot be "
                                "watched ({}). Allow userfaultfd, or use Context::allocate or register_memory",
                                current_failure().message());
  environment_.logger().warn_once("monitor", notice.message());
  return false;
}

void RailMemory::tidy() noexcept {
  stale_ranges::deliver();
  cache_.reap(&cache_);
  if (arenas_) arenas_->catch_up();
  if (known_good_) known_good_->catch_up();
}

}  // namespace heddle::detail
