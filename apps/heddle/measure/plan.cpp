#include "measure/plan.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "common/text.hpp"
#include "measure/arena.hpp"

namespace heddle::app {

namespace {
constexpr std::array<std::string_view, 3> op_names{"send", "put", "get"};
}

std::string_view name_of(Op op) { return op_names.at(static_cast<std::size_t>(op)); }

std::optional<Op> find_op(std::string_view name) {
  for (std::size_t index = 0; index < op_names.size(); ++index) {
    if (op_names[index] == name) return static_cast<Op>(index);
  }
  return std::nullopt;
}

std::uint64_t Plan::largest_size() const { return sizes.empty() ? 0 : *std::max_element(sizes.begin(), sizes.end()); }

std::optional<std::string> objection_to(const Plan& plan, std::uint64_t slots, std::uint64_t max_memory) {
  if (plan.sizes.empty() || plan.sizes.size() > max_sizes) {
    return fmt::format("a run takes 1 to {} sizes, not {}", max_sizes, plan.sizes.size());
  }
  const std::uint64_t size = plan.largest_size();
  if (size > max_size) return fmt::format("size {} is above the limit of {}", size_text(size), size_text(max_size));
  if (plan.depth == 0 || plan.depth > max_depth) {
    return fmt::format("depth {} is outside the limits of 1 and {}", plan.depth, max_depth);
  }
  if (const std::uint64_t need = Arena::offset_of(slots, size); need > max_memory) {
    return fmt::format("the run needs {} of buffers ({} of {}), above the limit of {}. Lower -s or -t, or raise {}",
                       size_text(need), slots, size_text(size), size_text(max_memory), "--max-memory");
  }
  return std::nullopt;
}

}  // namespace heddle::app
