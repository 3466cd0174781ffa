#pragma once

#include <cstdint>
#include <heddle/heddle.hpp>
#include <memory>
#include <string>

namespace blockstore {

/// The store's file, mapped. What has been written to the mapping is the kernel's to keep, whatever becomes of us.
class Disk {
 public:
  /// Creates the file, or grows it, if `size` says so. It never shrinks. Throws if another server has it.
  Disk(const std::string& path, std::uint64_t size);

  [[nodiscard]] heddle::MutableBytes bytes() const { return {mapping_.get(), mapping_.get_deleter().length}; }
  /// Whether it is on tmpfs, where pages are never written back.
  [[nodiscard]] bool is_memory() const;
  /// Returns once what has been written would survive a power cut. Throws.
  void sync() const;

 private:
  struct Unmap {
    std::size_t length;
    void operator()(std::byte* start) const noexcept;
  };
  struct File {
    explicit File(int opened) noexcept : descriptor(opened) {}
    File(const File&) = delete;
    File& operator=(const File&) = delete;
    ~File();
    int descriptor;
  };

  File file_;
  std::unique_ptr<std::byte, Unmap> mapping_{nullptr, Unmap{0}};
};

}  // namespace blockstore
