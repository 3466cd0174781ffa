// A bond's records of the work that it has been given, and of what it has posted for that.
#pragma once

#include <vector>

#include "rail/staging_pool.hpp"

namespace heddle::detail {

struct Export;

/// One write, read, atomic or flush of the core's.
struct BondJob : Hook<BondJob> {
  /// What covers its memory on one rail.
  struct Cover {
    const Rail* rail;
    const heddle_registration* registration;  ///< Null if the rail has refused.
    Lease lease;
  };

  Work* context = nullptr;
  MutableBytes memory;
  std::vector<Cover> covers;
  unsigned slices_left = 0;
  bool has_begun = false;
  bool has_headway = false;  ///< A slice has come back.
};

/// One post on one lane. Its `Work` has no request and is not staged, which tells it from the core's.
struct Slice : Work, Hook<Slice> {
  enum class Kind : std::uint8_t {
    // These keep their place among the messages, on the main lane.
    injected_write,
    write,
    flush,
    // These may take any lane. A write then ends only once it has landed.
    striped_write,
    striped_read,
    read,
    atomic,
    // These belong to their lane, and end with it.
    own_flush,
    closing,
    message,
  };

  [[nodiscard]] bool is_ordered() const noexcept { return kind <= Kind::flush; }
  [[nodiscard]] bool is_ordered_write() const noexcept { return kind < Kind::flush; }
  [[nodiscard]] bool is_striped() const noexcept { return kind == Kind::striped_write || kind == Kind::striped_read; }
  [[nodiscard]] bool writes() const noexcept { return kind == Kind::write || kind == Kind::striped_write; }

  Kind kind{};
  bool is_with_provider = false;
  bool has_landed = false;
  std::uint8_t losses = 0;
  BondJob* job = nullptr;
  MutableBytes memory;
  std::uint64_t address = 0;
  std::uint64_t key = 0;
  std::uint64_t position = 0;       ///< How many messages came before it.
  std::uint64_t writes_before = 0;  ///< Likewise for ordered writes.

  heddle_atomic_kind atomic_kind{};
  std::uint64_t operand = 0;
  std::uint64_t expected = 0;

  Export* closing = nullptr;
  Staged* staged = nullptr;
  std::vector<std::byte> copy;
};

using Slices = List<Slice, Slice>;

}  // namespace heddle::detail
