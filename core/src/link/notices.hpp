#pragma once

#include <vector>

#include "link/stream.hpp"

namespace heddle::detail {

/// Messages with no body that wait to go to one peer. Each takes 16 bytes, and no request.
class Notices {
 public:
  [[nodiscard]] bool empty() const noexcept { return waiting_.empty(); }
  [[nodiscard]] std::size_t size() const noexcept { return waiting_.size() - first_; }
  /// How many of them the peer has asked for.
  [[nodiscard]] std::size_t answers() const noexcept { return answers_; }

  /// Sends it now if it can. False if it cannot, and memory has run out.
  bool send(Stream& stream, wire::Kind kind, std::uint64_t word) noexcept try {
    if (empty() && stream.send(kind, word, {}) == Posting::posted) return true;
    waiting_.push_back({kind, word});
    answers_ += wire::is_answer(kind) ? 1 : 0;
    return true;
  } catch (const std::bad_alloc&) {
    return false;
  }

  Posting post_next(Stream& stream) noexcept {
    const auto [kind, word] = waiting_[first_];
    const Posting result = stream.send_bare(kind, word);
    if (result != Posting::posted) return result;
    answers_ -= wire::is_answer(kind) ? 1 : 0;
    if (++first_ > size()) {
      waiting_.erase(waiting_.begin(), waiting_.begin() + static_cast<std::ptrdiff_t>(std::exchange(first_, 0)));
    }
    if (empty()) clear();
    return result;
  }

  void clear() noexcept { *this = {}; }

 private:
  struct Notice {
    wire::Kind kind;
    std::uint64_t word;
  };

  std::vector<Notice> waiting_;
  std::uint32_t first_ = 0;
  std::uint32_t answers_ = 0;
};

}  // namespace heddle::detail
