// Memory that a device may pin.
#pragma once

#include <sys/types.h>

#include <cstddef>
#include <memory>
#include <span>

namespace heddle::verbs {

/// Zeroed pages that hold nothing else. A forked child does not inherit them, so a fork need not copy them, and the
/// device never ends up with the child's copy.
class UnforkedPages {
 public:
  /// Throws `Failure`.
  explicit UnforkedPages(std::size_t length);

  [[nodiscard]] std::byte* data() const noexcept { return memory_.get(); }
  [[nodiscard]] std::span<std::byte> bytes() const noexcept { return {data(), memory_.get_deleter().length}; }

 private:
  struct Unmapper {
    std::size_t length;
    pid_t process;  ///< A child may have put something of its own at that address.
    void operator()(std::byte* memory) const noexcept;
  };

  std::unique_ptr<std::byte, Unmapper> memory_;
};

}  // namespace heddle::verbs
