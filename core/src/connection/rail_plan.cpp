#include "connection/rail_plan.hpp"

#include <algorithm>

#include "base/failure.hpp"
#include "config/values.hpp"
#include "connection/interface.hpp"
#include "wire/notes.hpp"
#include "wire/terms.hpp"

namespace heddle::detail {
namespace {

constexpr std::size_t usual_rails = 2;

}  // namespace

RailPlan::RailPlan(const Tuning& tuning, Candidate its_candidate, const Rail& rail, Routes all, std::string taken,
                   const Address& control)
    : candidate(std::move(its_candidate)),
      first_rail(&rail),
      routes(std::move(all)),
      first(std::move(taken)),
      local(control),
      most_rails(tuning.rail_count) {
  if (!rail.can(HEDDLE_CAP_SOCKET)) {
    if (most_rails == Tuning::automatic) most_rails = usual_rails;
    may_bond = most_rails > 1 && routes->size() > 1;
    return;
  }
  std::vector<Route> interfaces;
  for (const std::string_view name : split(tuning.interfaces, ',')) interfaces.push_back({std::string(name)});
  const auto found =
      std::ranges::find_if(interfaces, [&](const Route& each) { return Interface::has(each.name, local); });
  first = found == interfaces.end() ? local.host_text() : found->name;
  may_bond = most_rails > 1 && std::ranges::any_of(interfaces, [&](const Route& each) { return each.name != first; });
  most_rails = std::min(most_rails, interfaces.size());
  routes = std::make_shared<const std::vector<Route>>(std::move(interfaces));
}

const Route* RailPlan::route(const std::string& name) const noexcept {
  const auto found = std::ranges::find(*routes, name, &Route::name);
  return found == routes->end() ? nullptr : &*found;
}

std::uint64_t RailPlan::features() const noexcept {
  if (!first_rail->can(HEDDLE_CAP_BONDS) || first_rail->capabilities().max_message < wire::longest_note) return 0;
  const Route* const own = route(first);
  return (may_bond ? feature::rails : 0) | (own && own->lanes > 1 ? feature::lanes : 0);
}

void RailPlan::require_like_first(const Rail& other) const {
  constexpr std::uint64_t optional = HEDDLE_CAP_WINDOWS | HEDDLE_CAP_ON_DEMAND;
  const heddle_capabilities& wanted = first_rail->capabilities();
  const heddle_capabilities& given = other.capabilities();
  const char* const lack = (wanted.flags & ~given.flags & ~optional) != 0 ? "lacks an ability"
                           : given.device_flags != wanted.device_flags    ? "is of another kind"
                           : given.max_message < wanted.max_message || given.max_transfer < wanted.max_transfer
                               ? "takes only shorter messages or transfers"
                           : given.max_inject < wanted.max_inject || given.max_inject_write < wanted.max_inject_write
                               ? "takes less inline data"
                               : nullptr;
  if (lack)
    raise(Code::invalid_setting, "{} cannot be a rail beside {}, since it {}", given.device, wanted.device, lack);
}

}  // namespace heddle::detail
