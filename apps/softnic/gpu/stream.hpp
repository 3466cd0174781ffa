// Copies, which wait in their stream until something makes them run.
#pragma once

#include <memory>
#include <optional>

#include "gpu/allocations.hpp"

namespace softnic::gpu {

/// One side of a copy.
struct Operand {
  Allocation* allocation = nullptr;  ///< Null for the program's own host memory.
  Address address = 0;

  bool is_on_device() const { return allocation && allocation->kind == Allocation::Kind::device; }
};

struct Copy {
  Operand to;
  Operand from;
  uint64_t length = 0;
  std::optional<std::byte> fill;  ///< For a memset, which has no `from`.

  void run() const;
};

class Stream {
 public:
  explicit Stream(Gpu& gpu) : gpu_(gpu) {}

  Gpu& gpu() const { return gpu_; }
  /// How many copies it has ever been given.
  uint64_t submitted() const { return ended_ + pending_.size(); }
  uint64_t ended() const { return ended_; }

  void submit(const Copy& copy);
  /// Ends the copies before `position`. The first `failures` move nothing, and are counted off. False if there was one.
  bool run_until(uint64_t position, int& failures);
  void run_all();

 private:
  Gpu& gpu_;
  std::deque<Copy> pending_;
  uint64_t ended_ = 0;
};

struct Event {
  Gpu* gpu = nullptr;
  std::shared_ptr<Stream> stream;  ///< Null until it is recorded.
  uint64_t position = 0;
  bool queried = false;
  bool failed = false;
};

}  // namespace softnic::gpu
