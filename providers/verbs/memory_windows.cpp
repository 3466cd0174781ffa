#include "memory_windows.hpp"

#include <fmt/core.h>

#include <cerrno>
#include <utility>

#include "failure.hpp"

namespace heddle::verbs {

MemoryWindow* WindowPool::allocate() noexcept try {
  if (!deallocated_.first()) deallocated_.add(all_.emplace_back());
  MemoryWindow& window = *deallocated_.first();
  window.pool = this;
  window.handle.reset(ibv_alloc_mw(device_.domain(), IBV_MW_TYPE_2));
  if (const int error = errno; !window.handle) {
    if (!std::exchange(has_logged_refusal_, true))
      log_.info(fmt::format("verbs: cannot allocate a memory window on {}: {}", device_.name(), errno_text(error)));
    return nullptr;
  }
  spare_.add(window);
  return &window;
} catch (const std::bad_alloc&) {
  return nullptr;
}

}  // namespace heddle::verbs
