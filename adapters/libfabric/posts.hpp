// The records of operations under way, and where their ends are reported.
#pragma once

#include <sys/uio.h>

#include <algorithm>
#include <deque>
#include <span>

#include "completion_queue.hpp"
#include "counter.hpp"

namespace heddle::fabric {

/// The arguments of any of libfabric's calls that send or receive.
struct Call {
  std::span<const iovec> buffers;
  fi_addr_t address;
  Tag tag;     ///< With the provider's bits.
  Tag ignore;  ///< A receive's.
  std::uint64_t data;
  void* context;
  std::uint64_t flags;  ///< With FI_COMPLETION only if its success is to be reported.
};

/// A call's buffers, as one of Heddle's lists.
template <class Piece>
class Pieces {
 public:
  explicit Pieces(std::span<const iovec> buffers) noexcept : count_(buffers.size()) {
    for (std::size_t place = 0; place < count_; ++place) pieces_[place] = bytes_in(buffers[place]);
  }
  static Piece bytes_in(const iovec& buffer) noexcept {
    return {static_cast<std::byte*>(buffer.iov_base), buffer.iov_len};
  }
  /// For a call with one buffer at most.
  static Piece only(std::span<const iovec> buffers) noexcept {
    return buffers.empty() ? Piece() : bytes_in(buffers[0]);
  }
  [[nodiscard]] std::span<const Piece> list() const noexcept { return {pieces_.data(), count_}; }

 private:
  std::array<Piece, iov_limit> pieces_;
  std::size_t count_;
};

inline std::size_t size_of(std::span<const iovec> buffers) noexcept {
  std::size_t size = 0;
  for (const iovec& buffer : buffers) size += buffer.iov_len;
  return size;
}

inline std::uint64_t kind_of(Tag tag) noexcept { return (tag & untagged_bit) != 0 ? FI_MSG : FI_TAGGED; }

struct Post {
  /// For a call that is posted later.
  void keep(const Call& given) noexcept {
    call = given;
    is_cancelled = false;
    std::ranges::copy(given.buffers, buffers.begin());
    call.buffers = std::span(buffers).first(given.buffers.size());
  }

  Call call{};
  std::size_t size = 0;  ///< Of its buffers.
  Canceller canceller;
  Post* next = nullptr;
  bool is_in_use = false;
  bool is_cancelled = false;  ///< A multi-receive buffer, which takes no message after the one under way.
  std::array<iovec, iov_limit> buffers{};
  std::vector<std::byte> copy;  ///< Of an inject that could not go at once.
  Message claimed;
};

/// Oldest first.
class PostQueue {
 public:
  [[nodiscard]] Post* front() const noexcept { return first_; }
  void push(Post& post) noexcept {
    post.next = nullptr;
    (first_ ? last_->next : first_) = &post;
    last_ = &post;
  }
  Post& pop() noexcept { return *std::exchange(first_, first_->next); }
  /// False if it is not in the queue.
  bool remove(const Post& post) noexcept {
    PostQueue rest = std::exchange(*this, {});
    bool is_found = false;
    while (rest.front()) {
      Post& each = rest.pop();
      &each == &post ? void(is_found = true) : push(each);
    }
    return is_found;
  }

 private:
  Post* first_ = nullptr;
  Post* last_ = nullptr;
};

/// One direction of an endpoint. Its records are used again and again, so nothing is allocated for a message.
class Direction {
 public:
  /// Null if `queue_size` are under way. Throws if memory runs out.
  Post* begin() {
    if (!spare_ && !add_spare()) [[unlikely]]
      return nullptr;
    spare_->is_in_use = true;
    return std::exchange(spare_, spare_->next);
  }
  void end(Post& post) noexcept {
    post.is_in_use = false;
    post.next = std::exchange(spare_, &post);
  }
  /// Null if no such one is under way.
  template <class Test>
  Post* find_if(Test fits) noexcept {
    const auto found = std::ranges::find_if(all_, [&](const Post& each) { return each.is_in_use && fits(each); });
    return found == all_.end() ? nullptr : &*found;
  }
  Post* find(const void* context) noexcept {
    return find_if([&](const Post& each) { return each.call.context == context; });
  }

  // These throw if memory runs out.

  [[gnu::always_inline]] void succeed(std::uint64_t flags, const fi_cq_tagged_entry& entry) const {
    if ((flags & FI_COMPLETION) != 0 && queue) queue->add(entry);
    if (counter) ++counter->successes;
  }
  void fail(const fi_cq_tagged_entry& entry, const Status& why, std::size_t overflow = 0) const {
    if (queue) queue->add_error(entry, errno_of(why.code()), why, overflow);
    if (counter) ++counter->failures;
  }

  /// A caller's flags, as `Call` has them.
  [[nodiscard]] std::uint64_t flags_for(std::uint64_t given) const noexcept {
    return is_selective ? given : given | FI_COMPLETION;
  }

  CompletionQueue* queue = nullptr;
  Counter* counter = nullptr;
  bool is_selective = false;
  std::uint64_t default_flags = 0;  ///< Once the endpoint is enabled, they are from `flags_for`.

 private:
  [[gnu::noinline]] bool add_spare() {
    if (all_.size() == queue_size) return false;
    spare_ = &all_.emplace_back();
    return true;
  }

  std::deque<Post> all_;
  Post* spare_ = nullptr;
};

}  // namespace heddle::fabric
