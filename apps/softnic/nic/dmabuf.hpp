// The pages behind a region that are no process's own: a software GPU's, or those of any memfd.
#pragma once

#include "common/gpu_file.hpp"
#include "nic/context.hpp"

namespace softnic {

/// It keeps its pages alive. Offsets count from its first byte.
class Dmabuf {
 public:
  /// Null if the descriptor is not of such a file.
  static std::unique_ptr<Dmabuf> attach(Descriptor file);

  uint64_t size() const { return size_; }

  /// From now on writes vanish, and reads fail.
  void block() { is_blocked_ = true; }

  bool read(uint64_t offset, MutableBytes to) { return !is_blocked_ && file_.read(start_ + offset, to); }
  /// The last byte lands after all the others. A GPU's kernels see none before its next flush.
  bool write(uint64_t offset, Bytes from);

 private:
  bool find_exported_range(int file);
  void hold_back(uint64_t offset, uint64_t length);

  Memory file_;
  uint64_t start_ = 0;
  uint64_t size_ = 0;
  bool is_blocked_ = false;
  MappedWriteLog log_;  ///< Only a GPU has one.
};

}  // namespace softnic
