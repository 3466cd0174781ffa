#pragma once

#include <list>

#include "transport.hpp"

namespace heddle::unruly {

/// A post that gives an event. It goes from `held_` to `posted_` to `finished_`.
struct Work {
  /// A `proof` is a write that has completed, and now sends a read after itself, to be sure that it has landed.
  enum class Call { send, write, read, atomic, flush, proof };

  Call call;
  heddle_work arguments;
  heddle_atomic_kind atomic_kind{};
  std::uint64_t operand = 0;
  std::uint64_t expected = 0;

  std::shared_ptr<Registration> registration;
  std::vector<std::byte> tail;  ///< As it was when posted.
  std::list<Work>::iterator position;
  /// When it may leave `held_` or `finished_`.
  Time due;
  bool is_rung = true;
  bool has_succeeded = false;
};

/// Aborts unless the ABI allows this work on that transport. Fills in its `registration` and `tail`.
void check_work(Work& work, const Transport& transport);

}  // namespace heddle::unruly
