// The rules of flush, close and `after_prior`, as the manual gives them, over a plain list of all that was posted.
#pragma once

#include <algorithm>
#include <deque>
#include <vector>

#include "heddle/status.hpp"

namespace heddle::test {

class OrderingModel {
 public:
  enum class Kind : std::uint8_t { message, transfer, flush };

  struct Post {
    std::size_t order;
    Kind kind;
    bool after_prior;
    Code expected = Code::ok;
    bool has_handle = true;  ///< or a callback
    bool is_told = false;
    bool can_be_read = false;     ///< It has ended, and its handle is still held.
    std::vector<Post*> tells_of;  ///< What a flush's status stands for.

    [[nodiscard]] bool is_untold() const { return kind != Kind::flush && expected != Code::ok && !is_told; }
    [[nodiscard]] bool is_lost() const { return is_untold() && !has_handle; }
  };

  Post& post(Kind kind, bool after_prior = false) {
    const bool is_refused = after_prior && (has_failed_since_flush_ || std::ranges::any_of(posts, holds_back));
    Post& added = posts.emplace_back(Post{posts.size(), kind, after_prior, is_refused ? Code::prior_failed : Code::ok});
    if (kind == Kind::flush) {
      last_flush_ = added.order;
      has_failed_since_flush_ = false;
    }
    return added;
  }

  void fail(Post& failed, Code code) {
    failed.expected = code;
    if (failed.kind != Kind::transfer || code == Code::full) return;
    has_failed_since_flush_ |= failed.order >= last_flush_;
    for (Post& later : posts) {
      if (later.order > failed.order && later.after_prior && later.expected == Code::ok)
        later.expected = Code::prior_failed;
    }
  }

  /// A flush has outlasted all that came before it.
  void end_flush(Post& flush) {
    for (Post& earlier : posts) {
      if (earlier.order < flush.order && earlier.is_lost()) flush.tells_of.push_back(&earlier);
    }
    if (!flush.tells_of.empty()) flush.expected = Code::prior_failed;
  }

  static void tell(Post& post) {
    post.is_told = true;
    for (Post* earlier : post.tells_of) earlier->is_told = true;
  }

  [[nodiscard]] Code own_close() const { return fails_if(&Post::is_untold); }
  [[nodiscard]] Code peers_close() const { return fails_if(&Post::is_lost); }

  std::deque<Post> posts;

 private:
  static bool holds_back(const Post& post) {
    return post.kind == Kind::transfer && post.is_untold() && (!post.has_handle || post.can_be_read);
  }
  [[nodiscard]] Code fails_if(bool (Post::*holds)() const) const {
    return std::ranges::any_of(posts, holds) ? Code::prior_failed : Code::ok;
  }

  std::size_t last_flush_ = 0;
  bool has_failed_since_flush_ = false;
};

}  // namespace heddle::test
