#include "measure/load.hpp"

#include <fmt/core.h>

#include "common/text.hpp"

namespace heddle::app {

Load Load::of(const Benchmark& benchmark, const Plan& plan, std::uint64_t threads) {
  const std::uint64_t count = threads * plan.connections;
  return {count * benchmark.layouts(plan, Role::server).bytes_for(plan.largest_size()), count, count * plan.depth};
}

Load& Load::operator+=(const Load& other) {
  return *this = {bytes + other.bytes, connections + other.connections, under_way + other.under_way};
}

Load& Load::operator-=(const Load& other) {
  return *this = {bytes - other.bytes, connections - other.connections, under_way - other.under_way};
}

std::optional<std::string> Load::objection_to(const Load& more, std::uint64_t max_memory) const {
  const auto busy = [](std::string_view what, auto need, auto used, auto limit) {
    return fmt::format("the server is busy: the run needs {} {}, and {} of its {} are in use. Try again later", need,
                       what, used, limit);
  };
  if (bytes + more.bytes > max_memory) {
    return busy("of buffers", size_text(more.bytes), size_text(bytes), size_text(max_memory)) +
           ", or raise --max-memory";
  }
  if (connections + more.connections > max_connections) {
    return busy("connections", more.connections, connections, max_connections);
  }
  if (under_way + more.under_way > max_under_way) {
    return busy("transfers under way", more.under_way, under_way, max_under_way);
  }
  return std::nullopt;
}

}  // namespace heddle::app
