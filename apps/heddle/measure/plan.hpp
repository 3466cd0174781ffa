#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "measure/layout.hpp"

namespace heddle::app {

enum class Op { send, put, get, atomic, am, call };
enum class Atomic { fetch_add, compare_swap, swap };
enum class Role { client, server };
inline constexpr std::array both_roles{Role::client, Role::server};

std::string_view name_of(Op op);
std::optional<Op> find_op(std::string_view name);
std::string_view name_of(Atomic atomic);
std::optional<Atomic> find_atomic(std::string_view name);
std::string_view name_of(Buffers buffers);
std::optional<Buffers> find_buffers(std::string_view name);
std::string_view name_of(Role role);
std::optional<Role> find_role(std::string_view name);

/// Its target receives each transfer from the connection's flow.
constexpr bool is_message(Op op) { return op == Op::send || op == Op::am; }
/// Its target sees no transfer.
constexpr bool is_one_sided(Op op) { return !is_message(op) && op != Op::call; }
/// It has an answer of its own.
constexpr bool is_round_trip(Op op) { return op == Op::get || op == Op::atomic || op == Op::call; }

inline constexpr std::uint64_t atomic_size = 8;
/// A call of more bytes lends them. So does any with bytes in a run that uses a GPU.
inline constexpr std::uint64_t largest_copied = 4096;
inline constexpr std::uint64_t max_size = std::uint64_t{1} << 30;
inline constexpr std::uint64_t max_working_set = std::uint64_t{1} << 40;
inline constexpr std::uint64_t max_depth = 65536;
inline constexpr std::uint64_t max_iterations = 1'000'000'000'000;
inline constexpr double max_seconds = 1e6;
inline constexpr std::uint64_t max_threads = 256;
inline constexpr std::size_t max_sizes = 64;
inline constexpr std::uint64_t default_max_memory = std::uint64_t{4} << 30;
/// For one run, and for all those of a server together.
inline constexpr std::uint64_t max_connections = 1024;
/// A target cannot see one-sided transfers, so it is told this often that they go on.
inline constexpr double keepalive_seconds = 0.1;
inline constexpr std::uint64_t max_under_way = 4 * max_depth;

/// What to measure. The client makes it, and sends it to the server.
struct Plan {
  std::string test;
  Op op = Op::send;
  std::vector<std::uint64_t> sizes;
  std::uint64_t depth = 1;       ///< For each connection.
  std::uint64_t iterations = 0;  ///< For each size, connection and direction. 0 if it is not fixed.
  double seconds = 0;            ///< For each size. Likewise.
  bool verify = false;
  Buffers buffers = Buffers::reuse;
  std::uint64_t working_set = 0;  ///< The bytes that a connection's transfers walk through on each side, if not 0.
  Atomic atomic = Atomic::fetch_add;
  std::uint64_t threads = 1;
  std::uint64_t connections = 1;  ///< For each thread.
  bool bidirectional = false;
  bool events = false;            ///< Waits sleep at once.
  std::optional<double> warm_up;  ///< In seconds.
  std::optional<Role> gpu_side;   ///< Only its buffers are on a GPU, and the other side has ordinary ones.

  /// Otherwise the transfers under way share one, as in perftest.
  [[nodiscard]] bool needs_buffer_each() const { return verify || buffers == Buffers::fresh; }
  [[nodiscard]] bool uses_gpu(Role role) const;
  [[nodiscard]] Buffers buffers_of(Role role) const;
  [[nodiscard]] std::uint64_t largest_size() const;
  /// For how many seconds a side may hear nothing of a pass that is going well.
  [[nodiscard]] double longest_silence(Role role) const;
};

/// What a client says on each connection.
struct Greeting {
  Plan plan;
  std::uint64_t run = 0;  ///< Random, and the same for all of a run's connections.
  std::uint64_t thread = 0;
};

/// Why a side that needs `layouts` for each connection, and may use `max_memory`, cannot run the plan. Nothing if it
/// can.
std::optional<std::string> reason_to_refuse(const Plan& plan, const Layouts& layouts, std::uint64_t max_memory);

}  // namespace heddle::app
