#include "memory/arenas.hpp"

#include "base/failure.hpp"

namespace heddle::detail {

ArenaView::ArenaView(Arenas& arenas, std::uint64_t domain, Registrar registrar)
    : arenas_(arenas), domain_(domain), registrar_(std::move(registrar)) {
  try {
    arenas_.attach(*this);
  } catch (...) {
    arenas_.detach(*this);
    throw;
  }
}

ArenaView::~ArenaView() { arenas_.detach(*this); }

ArenaView::Binding* ArenaView::binding_around(Range buffer) noexcept {
  const auto after = known_.upper_bound(buffer.start);
  Binding* binding = after == known_.begin() ? nullptr : &std::prev(after)->second;
  return binding && binding->range.contains(buffer) ? binding : nullptr;
}

ArenaView::Found ArenaView::find(Range buffer, bool writes) {
  catch_up();
  Binding* binding = binding_around(buffer);
  if (!binding || (writes && !binding->writable)) return {};
  if (binding->uses_to_skip != 0) {
    --binding->uses_to_skip;
    return {};
  }
  const bool is_gone = (binding->users++ & Binding::gone) != 0;
  const Lease while_binding(*binding, {}, 0);
  const bool was_registered = !is_gone && binding->registration;
  if (is_gone || (!was_registered && !arenas_.bind(*this, *binding))) return {};
  ++binding->users;
  last_ = binding;
  last_start_ = binding->range.start;
  last_size_ = binding->range.size();
  last_writable_size_ = binding->writable ? last_size_ : 0;
  return {{*binding, *binding->registration, buffer.start - binding->range.start}, was_registered};
}

void ArenaView::skip_for_a_while(Range buffer) noexcept {
  // Each try that fails empties the cache first.
  if (Binding* binding = binding_around(buffer)) binding->uses_to_skip = 4096;
}

void ArenaView::catch_up() noexcept {
  if (has_news_.load(std::memory_order_acquire)) [[unlikely]] {
    const std::lock_guard lock(news_mutex_);
    departures_.clear_and_dispose([&](Binding* gone) { lingering_.insert(known_.extract(gone->range.start)); });
    known_.merge(arrivals_);
    last_size_ = last_writable_size_ = 0;
    has_news_ = false;
  }
  if (!lingering_.empty()) [[unlikely]]
    std::erase_if(lingering_, [](const auto& each) { return each.second.users == Binding::gone; });
}

void Arenas::add(Range range, bool writable, When when) {
  const std::lock_guard lock(mutex_);
  const auto after = arenas_.lower_bound(range.end);
  if (const Range last = after == arenas_.begin() ? Range{} : std::prev(after)->second.range; last.overlaps(range)) {
    raise(Code::invalid_argument, "the {} bytes at {:#x} overlap {} at {:#x} that are already registered or allocated",
          range.size(), range.start, last.size(), last.start);
  }
  const auto added = arenas_.emplace(range.start, Arena{range, writable}).first;
  try {
    for (const ArenaView& view : views_) {
      if (view.domain_ != 0 && when == now) registration_for(added->second, view);
    }
    for (ArenaView& view : views_) announce(added->second, view);
  } catch (...) {
    withdraw(added->second);
    arenas_.erase(added);
    throw;
  }
}

void Arenas::remove(Range range) noexcept {
  decltype(arenas_)::node_type removed;  // deregisters after the lock is released
  const std::lock_guard lock(mutex_);
  removed = arenas_.extract(range.start);
  withdraw(removed.mapped());
}

std::shared_ptr<const Registration> Arenas::registration_for(Arena& arena, const ArenaView& view) {
  if (const auto found = arena.by_domain.find(view.domain_); found != arena.by_domain.end()) return found->second;
  const std::uint32_t access = arena.writable ? HEDDLE_ACCESS_LOCAL_WRITE : 0;
  auto made = std::make_shared<const Registration>(view.registrar_(arena.range, access));
  if (view.domain_ != 0) arena.by_domain.emplace(view.domain_, made);
  return made;
}

void Arenas::announce(Arena& arena, ArenaView& view) {
  // What can fail comes first.
  ArenaView::Bindings fresh;
  Binding& binding = fresh
                         .emplace(std::piecewise_construct, std::forward_as_tuple(arena.range.start),
                                  std::forward_as_tuple(arena.range, arena.writable))
                         ->second;
  arena.bindings.emplace(&view, &binding);
  if (const auto found = arena.by_domain.find(view.domain_); found != arena.by_domain.end()) {
    binding.registration = found->second;
  }
  const std::lock_guard lock(view.news_mutex_);
  view.arrivals_.merge(fresh);
  view.has_news_ = true;
}

/// Unpins at once what it can, so as not to wait for workers that sleep.
void Arenas::withdraw(Arena& arena) noexcept {
  for (const auto& [view, binding] : arena.bindings) {
    const std::lock_guard lock(view->news_mutex_);
    if (view->arrivals_.erase(arena.range.start) != 0) continue;
    if (binding->users.fetch_or(Binding::gone) == 0 && view->domain_ != 0) binding->registration.reset();
    view->departures_.push_back(*binding);
    view->has_news_ = true;
  }
}

void Arenas::attach(ArenaView& view) {
  const std::lock_guard lock(mutex_);
  views_.push_back(view);
  for (auto& [start, arena] : arenas_) announce(arena, view);
}

void Arenas::detach(ArenaView& view) noexcept {
  const std::lock_guard lock(mutex_);
  leave<ArenaView>(view);
  for (auto& [start, arena] : arenas_) arena.bindings.erase(&view);
}

/// False if the arena has gone meanwhile.
bool Arenas::bind(const ArenaView& view, Binding& binding) {
  const std::lock_guard lock(mutex_);
  if ((binding.users & Binding::gone) != 0) return false;
  binding.registration = registration_for(arenas_.at(binding.range.start), view);
  return true;
}

}  // namespace heddle::detail
