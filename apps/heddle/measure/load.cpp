#include "measure/load.hpp"

#include <fmt/core.h>

#include "common/text.hpp"

namespace heddle::app {

namespace {

// With default settings: a worker's receive buffers; a connection's rings or staging buffers; and a request.
constexpr std::uint64_t bytes_a_thread = 8 << 20;
constexpr std::uint64_t bytes_a_connection = 4 << 20;
constexpr std::uint64_t bytes_a_transfer = 2048;

}  // namespace

Load Load::of(const Benchmark& benchmark, const Plan& plan, const Setup& setup, bool with_queues) {
  const std::uint64_t count = plan.threads * plan.connections;
  const std::uint64_t buffers = benchmark.layouts(plan, Role::server).bytes_for(plan.largest_size());
  const std::uint64_t queues = bytes_a_connection + std::stoull(setup.settings.get("protocol.unexpected_budget")) +
                               plan.depth * (bytes_a_transfer + (plan.op == Op::call ? largest_copied : 0));
  return {count * buffers + (with_queues ? count * queues + plan.threads * bytes_a_thread : 0), count};
}

Load Load::while_connecting(const Plan& plan, bool with_queues) {
  return {with_queues ? plan.threads * bytes_a_thread : 0};
}

Load& Load::operator+=(const Load& other) { return *this = {bytes + other.bytes, connections + other.connections}; }

Load& Load::operator-=(const Load& other) { return *this = {bytes - other.bytes, connections - other.connections}; }

std::optional<std::string> Load::reason_to_refuse(const Load& more, std::uint64_t max_memory) const {
  const auto mebibytes = [](std::uint64_t size) { return size_text(round_up(size, 1 << 20)); };
  if (more.bytes > max_memory) {
    return fmt::format(
        "on the server, the run needs {} with its queues, above the limit of {}. Lower -s, -t or -q, or "
        "raise its --max-memory",
        mebibytes(more.bytes), size_text(max_memory));
  }
  if (bytes + more.bytes > max_memory) {
    return fmt::format(
        "the server is busy: the run needs {}, and {} of its {} are in use. Try again later, or raise "
        "its --max-memory",
        mebibytes(more.bytes), mebibytes(bytes), size_text(max_memory));
  }
  if (connections + more.connections > max_connections) {
    return fmt::format("the server is busy: the run needs {} connections, and {} of its {} are in use. Try again later",
                       more.connections, connections, max_connections);
  }
  return std::nullopt;
}

}  // namespace heddle::app
