#pragma once

#include <cstdint>
#include <heddle/message.hpp>
#include <memory>
#include <string>

namespace blockstore {

/// The store's file, mapped. What has been written to the mapping is the kernel's to keep, whatever becomes of us.
class Disk {
 public:
  /// Creates the file, or grows it, if `size` says so. It never shrinks. Throws if another server has it.
  Disk(const std::string& path, std::uint64_t size);

  [[nodiscard]] heddle::MutableBytes bytes() const { return {static_cast<std::byte*>(mapping_.get()), size_}; }
  /// Throws if it reaches past the end.
  [[nodiscard]] heddle::MutableBytes range(std::uint64_t offset, std::uint64_t length) const;
  /// The same for as long as all that was written is kept: for this file, until the host reboots.
  [[nodiscard]] std::uint64_t id() const { return id_; }
  /// Whether it is on tmpfs, where pages are never written back.
  [[nodiscard]] bool is_memory() const { return is_memory_; }
  /// Returns once what has been written would survive a power cut. Throws.
  void sync() const;

 private:
  std::shared_ptr<void> mapping_;
  std::size_t size_ = 0;
  std::uint64_t id_ = 0;
  bool is_memory_ = false;
};

}  // namespace blockstore
