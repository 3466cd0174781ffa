#pragma once

#include <sys/mman.h>

#include <cstddef>
#include <cstdio>
#include <fstream>
#include <stdexcept>
#include <string>

// NOLINTNEXTLINE(bugprone-reserved-identifier, readability-identifier-naming)
extern "C" [[gnu::weak]] std::size_t __sanitizer_get_current_allocated_bytes();

namespace heddle::test {

/// False under a sanitizer, whose shadow memory and quarantine would be counted too.
inline bool resident_bytes_are_known() { return __sanitizer_get_current_allocated_bytes == nullptr; }

/// This process's private memory, without files and shared segments.
inline std::size_t resident_bytes() {
  // Unlike status and statm, this is exact.
  std::ifstream file("/proc/self/smaps_rollup");
  std::size_t kibibytes = 0;
  for (std::string word; file >> word;) {
    if (word == "Anonymous:" && file >> kibibytes) return kibibytes * 1024;
  }
  throw std::runtime_error("cannot read /proc/self/smaps_rollup");
}

/// The same, after touching all that is mapped already. Otherwise a provider's fixed pools, such as libfabric's 100 MB
/// for an RDM endpoint, would seem to grow as their buffers come to be used.
inline std::size_t resident_baseline() {
  std::ifstream file("/proc/self/maps");
  for (std::string line; resident_bytes_are_known() && std::getline(file, line);) {
    char* start = nullptr;
    char* end = nullptr;
    if (line.find(" rw-p 00000000 00:00 0") == std::string::npos) continue;
    if (std::sscanf(line.c_str(), "%p-%p", reinterpret_cast<void**>(&start), reinterpret_cast<void**>(&end)) != 2)
      break;
    ::madvise(start, end - start, MADV_POPULATE_WRITE);
  }
  return resident_bytes();
}

}  // namespace heddle::test
