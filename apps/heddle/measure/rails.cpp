#include "measure/rails.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

namespace heddle::app {

namespace {

RailInfo& entry_for(RailTotals& totals, const RailInfo& rail) {
  // Only on a connection's first rail may one end not know the other's device.
  const auto found = rail.device.empty() ? totals.begin() : std::ranges::find(totals, rail.device, &RailInfo::device);
  RailInfo& entry = found != totals.end() ? *found : totals.emplace_back(RailInfo{.device = rail.device});
  if (entry.peer_device.empty()) entry.peer_device = rail.peer_device;
  return entry;
}

}  // namespace

void add_rails(RailTotals& totals, const std::vector<RailInfo>& more) {
  for (const RailInfo& rail : more) {
    RailInfo& entry = entry_for(totals, rail);
    entry.striped_bytes += rail.striped_bytes;
    entry.failures += rail.failures;
  }
}

void add_peers_rails(RailTotals& totals, const RailTotals& peers) {
  for (const RailInfo& rail : turned_round(peers)) {
    RailInfo& entry = entry_for(totals, rail);
    entry.striped_bytes += rail.striped_bytes;
    entry.failures = std::max(entry.failures, rail.failures);
  }
}

RailTotals turned_round(RailTotals totals) {
  for (RailInfo& rail : totals) std::swap(rail.device, rail.peer_device);
  return totals;
}

double share_of(const RailInfo& rail, const RailTotals& totals) {
  double sum = 0;
  for (const RailInfo& each : totals) sum += static_cast<double>(each.striped_bytes);
  return sum == 0 ? 0 : static_cast<double>(rail.striped_bytes) / sum;
}

std::string shares_text(const RailTotals& totals) {
  std::string text;
  for (const RailInfo& rail : totals) {
    text += fmt::format("{}{} {:.1f}%", text.empty() ? "" : ", ", rail.device, 100 * share_of(rail, totals));
    if (rail.failures != 0) text += fmt::format(" ({} failure{})", rail.failures, rail.failures == 1 ? "" : "s");
  }
  return text;
}

}  // namespace heddle::app
