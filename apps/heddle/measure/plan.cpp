#include "measure/plan.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <span>

#include "common/text.hpp"

namespace heddle::app {

namespace {

constexpr auto op_names = std::to_array<std::string_view>({"send", "put", "get", "atomic", "am", "call"});
constexpr auto atomic_names = std::to_array<std::string_view>({"fetch_add", "compare_swap", "swap"});
constexpr auto buffers_names = std::to_array<std::string_view>({"reuse", "fresh", "pool", "shared", "device"});
constexpr auto role_names = std::to_array<std::string_view>({"client", "server"});

template <class Choice>
std::optional<Choice> find_among(std::span<const std::string_view> names, std::string_view name) {
  for (std::size_t index = 0; index < names.size(); ++index) {
    if (names[index] == name) return static_cast<Choice>(index);
  }
  return std::nullopt;
}

}  // namespace

std::string_view name_of(Op op) { return op_names.at(static_cast<std::size_t>(op)); }

std::optional<Op> find_op(std::string_view name) { return find_among<Op>(op_names, name); }

std::string_view name_of(Atomic atomic) { return atomic_names.at(static_cast<std::size_t>(atomic)); }

std::optional<Atomic> find_atomic(std::string_view name) { return find_among<Atomic>(atomic_names, name); }

std::string_view name_of(Buffers buffers) { return buffers_names.at(static_cast<std::size_t>(buffers)); }

std::optional<Buffers> find_buffers(std::string_view name) { return find_among<Buffers>(buffers_names, name); }

std::string_view name_of(Role role) { return role_names.at(static_cast<std::size_t>(role)); }

std::optional<Role> find_role(std::string_view name) { return find_among<Role>(role_names, name); }

bool Plan::uses_gpu(Role role) const {
  const bool has_buffers = op != Op::atomic || role == Role::server || bidirectional;
  return buffers == Buffers::device && has_buffers && gpu_side.value_or(role) == role;
}

Buffers Plan::buffers_of(Role role) const {
  return buffers == Buffers::device && !uses_gpu(role) ? Buffers::reuse : buffers;
}

std::uint64_t Plan::largest_size() const { return sizes.empty() ? 0 : *std::max_element(sizes.begin(), sizes.end()); }

double Plan::longest_silence(Role role) const {
  constexpr double slowest_bytes_per_second = 10e6;
  constexpr std::uint64_t largest_piece = 1 << 20;
  const double window = static_cast<double>(threads * connections * depth * largest_size()) / slowest_bytes_per_second;
  // No keepalive is sent while its sender waits for a transfer.
  if (is_one_sided(op) && (role == Role::server || bidirectional)) return keepalive_seconds + window;
  // Transfers of several pieces take turns, so a whole window may end together.
  return depth > 1 && largest_size() > largest_piece ? window : 0;
}

std::optional<std::string> reason_to_refuse(const Plan& plan, const Layouts& layouts, std::uint64_t max_memory) {
  if (plan.sizes.empty() || plan.sizes.size() > max_sizes) {
    return fmt::format("a run takes 1 to {} sizes, not {}", max_sizes, plan.sizes.size());
  }
  const std::uint64_t size = plan.largest_size();
  if (size > max_size) return fmt::format("size {} is above the limit of {}", size_text(size), size_text(max_size));
  if (plan.depth == 0 || plan.depth > max_depth) {
    return fmt::format("depth {} is outside the limits of 1 and {}", plan.depth, max_depth);
  }
  const bool is_on_gpu = plan.buffers == Buffers::device;
  if (plan.op == Op::atomic &&
      (plan.sizes != std::vector{atomic_size} || (plan.buffers != Buffers::reuse && !is_on_gpu))) {
    return fmt::format(
        "an atomic is {} bytes and has no buffer, so it takes no other size, and of --buffers only "
        "device, for its target",
        atomic_size);
  }
  if (is_on_gpu && !plan.uses_gpu(Role::client) && !plan.uses_gpu(Role::server)) {
    return "only the target of an atomic has memory to put on a GPU, so --gpu-side client would use none";
  }
  if (plan.working_set != 0 && (plan.needs_buffer_each() || plan.op == Op::atomic)) {
    return "--working-set does not go with --verify, --buffers fresh or --op atomic, which have buffers of their own";
  }
  if (plan.working_set != 0 && (plan.working_set < size || plan.working_set > max_working_set)) {
    return fmt::format("a working set of {} is outside the limits: the largest size, {}, and {}",
                       size_text(plan.working_set), size_text(size), size_text(max_working_set));
  }
  if (plan.threads - 1 >= max_threads || plan.connections - 1 >= max_connections / plan.threads) {
    return fmt::format(
        "{} threads of {} connections are outside the limits: 1 to {} threads, and {} connections in all", plan.threads,
        plan.connections, max_threads, max_connections);
  }
  const std::uint64_t connections = plan.threads * plan.connections;
  if (connections * plan.depth > max_under_way) {
    return fmt::format("{} connections of depth {} are above the limit of {} transfers under way. Lower -t",
                       connections, plan.depth, max_under_way);
  }
  if (const std::uint64_t need = connections * layouts.bytes_for(size); need > max_memory) {
    if (plan.working_set != 0) {
      return fmt::format("the run needs {} of buffers, above the limit of {}. Lower --working-set, or raise {}",
                         size_text(need), size_text(max_memory), "--max-memory");
    }
    return fmt::format("the run needs {} of buffers ({} of {}), above the limit of {}. Lower -s or -t, or raise {}",
                       size_text(need), connections * (layouts.source.slots + layouts.sink.slots), size_text(size),
                       size_text(max_memory), "--max-memory");
  }
  return std::nullopt;
}

}  // namespace heddle::app
