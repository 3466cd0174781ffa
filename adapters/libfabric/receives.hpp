#pragma once

#include "remotes.hpp"

namespace heddle::fabric {

/// An endpoint's receives. Calls return 0 or a negative FI_E* number, and throw if memory runs out.
class Receives : public Direction {
 public:
  Receives(Worker& worker, Remotes& remotes) noexcept : worker_(worker), remotes_(remotes) {}

  /// A tagged one that is no peek or claim.
  ssize_t post(const Call& call);
  ssize_t post_untagged(const Call& call);
  ssize_t peek(const Call& call);
  /// Takes or discards what a peek has claimed.
  ssize_t take_claimed(const Call& call);
  /// False if no receive has that context.
  bool cancel(const void* context);

  bool is_directed = false;
  std::size_t least_room = 64;  ///< A multi-receive buffer with less left is released.

 private:
  /// Null stands for anyone. False if there is no such address.
  bool find_source(fi_addr_t address, Remote*& source);
  void start(Post& receive, const Call& call, Remote* source);
  void follow(Post& receive, Operation<Received> operation);
  void finish(Post& receive, const Status& status, const Received& message);
  void report(const Post& receive, fi_cq_tagged_entry entry, const Status& status, std::size_t length);
  void post_queued();
  void fill_next(Post& buffer);

  Worker& worker_;
  Remotes& remotes_;
  /// While a multi-receive buffer is being filled, it is the first, and later untagged receives wait behind it.
  PostQueue untagged_;
};

}  // namespace heddle::fabric
