#include "info/rails.hpp"

#include <utility>

#include "doctor/checks.hpp"

namespace heddle::app::checkup {

namespace {

/// Only an entry of tcp.interfaces can have a problem.
Finding finding_for(const Rail& rail) {
  const std::string cause = rail.name + ": " + rail_text(rail);
  if (rail.problem.empty()) return {.step = "rail", .cause = cause};
  if (!rail.device.empty() && !rail.address.empty())
    return {Verdict::warning, "rail", cause, "Check its cable, and that `ip link` shows it up"};
  return {Verdict::failed, "rail", cause,
          "Compare tcp.interfaces with `ip address`: it takes interfaces and local addresses, split by commas"};
}

}  // namespace

void check_rails(const std::vector<Rail>& rails, FindingLog& log) {
  std::string provider;
  for (const Rail& rail : rails) {
    if (std::exchange(provider, rail.provider) != rail.provider) log.begin_section("rails of " + provider);
    log.change_subject({.provider = rail.provider, .name = rail.name, .emulated = rail.emulated});
    log.add(finding_for(rail));
  }
}

}  // namespace heddle::app::checkup
