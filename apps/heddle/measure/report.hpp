#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "heddle/endpoint.hpp"
#include "heddle/gpu.hpp"
#include "measure/plan.hpp"
#include "measure/rails.hpp"

namespace heddle::app {

/// In nanoseconds.
struct Latency {
  double mean = 0;
  double p50 = 0;
  double p99 = 0;
  double p999 = 0;
  double max = 0;
};

/// How the client's buffers came to be registered.
struct CacheCounts {
  std::uint64_t hits = 0;    ///< In the timed pass.
  std::uint64_t misses = 0;  ///< In the warm-up too, since that is where a reused buffer is registered.
};

/// Of the threads that make the transfers. 100 is one whole CPU.
struct CpuUse {
  double client = 0;
  double server = 0;
};

/// How the bytes of a pass reached or left one side's GPU. Of the threads' findings, the last in this order counts.
enum class GpuPath : std::uint8_t {
  none,  ///< There were none, or that side's buffers are in host memory.
  direct,
  unknown,  ///< The server staged some, which may have been another client's.
  staged,   ///< Some went through pinned buffers.
};

inline constexpr auto gpu_path_names = std::to_array<std::string_view>({"none", "direct", "unknown", "staged"});
inline std::string_view name_of(GpuPath path) { return gpu_path_names.at(static_cast<std::size_t>(path)); }

template <class T>
struct EachSide {
  T client{};
  T server{};

  T& operator[](Role role) { return role == Role::client ? client : server; }
  const T& operator[](Role role) const { return role == Role::client ? client : server; }
};

/// Nothing for a side whose buffers are in host memory.
using GpusInUse = EachSide<std::optional<Gpu>>;

/// The measurement of one size, over all threads, connections and directions.
struct Result {
  std::uint64_t bytes = 0;
  std::uint64_t iterations = 0;
  double seconds = 0;
  bool verified = false;
  std::optional<Latency> latency;
  std::optional<CacheCounts> cache;
  CpuUse cpu;
  EachSide<GpuPath> gpu_path;

  [[nodiscard]] double messages_per_second() const { return static_cast<double>(iterations) / seconds; }
  [[nodiscard]] double bytes_per_second() const { return static_cast<double>(bytes) * messages_per_second(); }
};

/// One test between two processes.
struct Report {
  std::string test;
  Op op = Op::send;
  std::string provider;
  std::string path;
  std::string device;
  bool emulated = false;
  bool encrypted = false;
  std::uint64_t depth = 1;
  Buffers buffers = Buffers::reuse;
  std::uint64_t working_set = 0;
  std::string client_host;
  std::string server_host;
  std::vector<Result> results;
  std::optional<Atomic> atomic;
  std::uint64_t threads = 1;
  std::uint64_t connections = 1;
  bool bidirectional = false;
  bool events = false;
  std::vector<Detail> details;
  bool interrupted = false;  ///< So sizes may be missing, and the last may be short.
  RailTotals rails;          ///< Empty unless a connection has had several.
  GpusInUse gpus;

  /// Software in the place of a GPU makes the whole run emulated.
  void add_gpu(Role role, const std::optional<Gpu>& gpu) {
    gpus[role] = gpu;
    emulated = emulated || (gpu && gpu->emulated);
  }

  /// The detail "rails": how many the first connection had in use at the end.
  [[nodiscard]] std::string rail_count() const {
    const auto found = std::ranges::find(details, "rails", &Detail::name);
    return found == details.end() ? "1" : found->value;
  }
};

}  // namespace heddle::app
