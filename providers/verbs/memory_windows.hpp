// Type 2 memory windows, each of which opens a part of a registration to the peer of one queue pair.
//
// A window is bound and invalidated by WQEs, so only the first use of one costs a system call.
#pragma once

#include <cstdint>
#include <deque>

#include "device.hpp"
#include "options.hpp"

namespace heddle::verbs {

/// An mlx5 window points into its region with one KLM entry, which holds no more.
inline constexpr std::uint64_t longest_memory_window = std::uint64_t{1} << 31;

class WindowPool;

struct MemoryWindow : heddle_window {
  WindowPool* pool = nullptr;
  Handle<ibv_mw> handle;  ///< Null once it has been deallocated.
  MemoryWindow* next = nullptr;
  MemoryWindow** link = nullptr;  ///< What points to it, while it is in a list.
};

/// What a data path needs to post a bind.
struct Binding {
  ibv_mw* window;     ///< Still with its old key.
  std::uint32_t key;  ///< The new one.
  ibv_mr* region;
  std::uint64_t address;  ///< In the region's terms, which the window keeps.
  std::uint64_t length;
  bool readable;
  bool writable;
};

class WindowList {
 public:
  WindowList() = default;
  WindowList(const WindowList&) = delete;
  WindowList& operator=(const WindowList&) = delete;
  ~WindowList() { deallocate(); }

  [[nodiscard]] MemoryWindow* first() const noexcept { return first_; }
  /// Takes it out of any other list.
  void add(MemoryWindow& window) noexcept {
    remove(window);
    window.next = first_;
    window.link = &first_;
    if (first_) first_->link = &window.next;
    first_ = &window;
  }

  /// Empties the list. This unbinds a window without its queue pair, which must not run the window's WQEs afterwards.
  void deallocate() noexcept {
    for (; first_; remove(*first_)) first_->handle.reset();
  }

 private:
  static void remove(MemoryWindow& window) noexcept {
    if (!window.link) return;
    *window.link = window.next;
    if (window.next) window.next->link = window.link;
    window.link = nullptr;
  }

  MemoryWindow* first_ = nullptr;
};

/// All the windows of a transport. It keeps as many as were ever open at once.
class WindowPool {
 public:
  WindowPool(const Device& device, Log log) noexcept : device_(device), log_(log) {}

  /// One that is not bound, and stays spare until it is added to a list. Null if the device gives no more.
  [[nodiscard]] MemoryWindow* spare() noexcept { return spare_.first() ? spare_.first() : allocate(); }
  /// For a window that has been invalidated or deallocated.
  void take_back(MemoryWindow& window) noexcept { (window.handle ? spare_ : deallocated_).add(window); }

 private:
  [[gnu::cold]] MemoryWindow* allocate() noexcept;

  const Device& device_;
  Log log_;
  bool has_logged_refusal_ = false;
  std::deque<MemoryWindow> all_;
  WindowList spare_;
  WindowList deallocated_;
};

}  // namespace heddle::verbs
