// What the software GPU's driver and the NIC agree on. Each process has one sparse memfd for each GPU that it uses: a
// WriteLog, then the bytes that the log has saved, then the GPU's pages.
//
// A dmabuf is that file opened anew, with an open file description lock on the exported range. The lock tells the NIC
// the range, and tells the driver that the pages are in use, until the last copy of the descriptor is closed.
#pragma once

#include <sys/mman.h>

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>

namespace softnic {

constexpr const char* gpu_file_name = "heddle-software-gpu";
constexpr uint64_t gpu_saved_bytes_start = uint64_t{1} << 20;
constexpr uint64_t gpu_pages_start = gpu_saved_bytes_start + (uint64_t{256} << 20);
constexpr uint64_t gpu_file_size = uint64_t{1} << 56;

/// The cards' writes since the last flush. Each goes to the pages at once, where cards and copies see it, but first
/// saves the bytes that it replaces, which are what a running kernel sees. The two sides share no lock.
struct WriteLog {
  struct Entry {
    uint64_t offset;
    uint64_t length;
    uint64_t saved_at;
  };

  Entry& entry(uint64_t number) { return entries[number % entries.size()]; }

  std::atomic<uint64_t> written;  ///< Only the NIC changes it, once an entry and its bytes are complete.
  std::atomic<uint64_t> flushed;  ///< Only the driver changes it.
  std::array<Entry, 4096> entries;
};
static_assert(sizeof(WriteLog) <= gpu_saved_bytes_start);

struct UnmapWriteLog {
  void operator()(WriteLog* log) const { munmap(log, sizeof *log); }
};
using MappedWriteLog = std::unique_ptr<WriteLog, UnmapWriteLog>;

/// Null if that fails.
inline MappedWriteLog map_write_log(int file) {
  void* log = mmap(nullptr, sizeof(WriteLog), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  return MappedWriteLog{log == MAP_FAILED ? nullptr : static_cast<WriteLog*>(log)};
}

}  // namespace softnic
