// One GPU's bytes in one process, by their offset in the file that common/gpu_file.hpp lays out.
#pragma once

#include <cstddef>
#include <deque>
#include <span>

#include "common/descriptor.hpp"
#include "common/gpu_file.hpp"

namespace softnic::gpu {

using heddle::Descriptor;

using Bytes = std::span<const std::byte>;
using MutableBytes = std::span<std::byte>;

/// For a misuse that a real driver might let pass, or answer with wrong bytes.
[[noreturn]] __attribute__((format(printf, 1, 2))) void abort_with(const char* format, ...);

struct Extent {
  uint64_t offset = 0;
  uint64_t length = 0;
};

class Pages {
 public:
  /// False if the file cannot be made.
  bool open();
  bool is_open() const { return log_ != nullptr; }

  /// Whole pages of zeros, which take no memory yet. No offset is given twice.
  Extent take(uint64_t length);
  /// Their memory is freed once no dmabuf has any of them.
  void give_back(Extent pages);
  /// Addresses that no system call can read or write either, or null.
  void* reserve_addresses(size_t length) const;
  /// Empty if the process is out of descriptors.
  Descriptor export_dmabuf(Extent pages) const;

  /// As a copy sees them.
  void read(uint64_t offset, MutableBytes to) const;
  /// As a running kernel sees them.
  void read_flushed(uint64_t offset, MutableBytes to) const;
  void write(uint64_t offset, Bytes from);
  void fill(Extent bytes, std::byte value);
  void flush() { log_->flushed = log_->written.load(); }

 private:
  template <class Visit>
  void visit_saved(Extent bytes, Visit visit) const;
  void write_file(uint64_t offset, Bytes from) const;
  void fill_file(Extent bytes, std::byte value) const;
  void free_unless_exported(Extent pages);

  Descriptor file_;
  MappedWriteLog log_;
  uint64_t next_offset_ = gpu_pages_start;
  std::deque<Extent> kept_for_dmabufs_;
};

}  // namespace softnic::gpu
