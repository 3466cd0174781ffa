#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "measure/layout.hpp"

namespace heddle::app {

enum class Op { send, put, get };
enum class Role { client, server };

std::string_view name_of(Op op);
std::optional<Op> find_op(std::string_view name);
std::string_view name_of(Buffers buffers);
std::optional<Buffers> find_buffers(std::string_view name);

inline constexpr std::uint64_t max_size = std::uint64_t{1} << 30;
inline constexpr std::uint64_t max_depth = 65536;
inline constexpr std::size_t max_sizes = 64;
inline constexpr std::uint64_t default_max_memory = std::uint64_t{4} << 30;

/// What to measure. The client makes it, and sends it to the server as its greeting.
struct Plan {
  std::string test;
  Op op = Op::send;
  std::vector<std::uint64_t> sizes;
  std::uint64_t depth = 1;
  std::uint64_t iterations = 0;  ///< For each size. 0 if it is not fixed.
  double seconds = 0;            ///< Likewise.
  bool verify = false;
  Buffers buffers = Buffers::reuse;

  /// Otherwise the transfers under way share one, as in perftest.
  [[nodiscard]] bool needs_buffer_each() const { return verify || buffers == Buffers::fresh; }
  [[nodiscard]] std::uint64_t largest_size() const;
};

/// Why a side that needs `layout` and may use `max_memory` cannot run the plan, or nothing if it can.
std::optional<std::string> objection_to(const Plan& plan, const Layout& layout, std::uint64_t max_memory);

}  // namespace heddle::app
