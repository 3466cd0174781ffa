#include "info/choice.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "heddle/status.hpp"
#include "info/system.hpp"
#include "probe/finding.hpp"

namespace heddle::app::checkup {

namespace {

class Chooser {
 public:
  Chooser(Probe& probe, const Inventory& inventory) : probe_(&probe), inventory_(&inventory) {}

  Choice choose(bool is_remote) {
    std::vector<PassedOver> passed_over;
    std::set<std::string> seen;
    for (const Item& item : *inventory_) {
      if (!item.wanted && item.device.provider == "ofi:tcp" && seen.insert(item.device.provider).second)
        passed_over.push_back({item.device.provider, "auto takes it only if the peer names it"});
      if (!item.wanted || !seen.insert(item.device.provider).second) continue;
      try {
        Choice choice = try_provider(item.device.provider, is_remote);
        choice.passed_over = passed_over;
        return choice;
      } catch (const Error& error) {
        passed_over.push_back({item.device.provider, error.what()});
      }
    }
    return {.reason = "no provider would do", .passed_over = passed_over};
  }

 private:
  /// Best first. Throws `Error` if there is none.
  [[nodiscard]] std::vector<Device> usable_devices(const std::string& provider) const {
    std::vector<Device> usable;
    std::string problems;
    for (const auto& [device, wanted, broken] : *inventory_) {
      if (!wanted || device.provider != provider) continue;
      if (device.problem.empty()) usable.push_back(device);
      problems += (problems.empty() ? "" : "; ") + (device.name.empty() ? "" : device.name + ": ") + device.problem;
    }
    if (usable.empty()) throw Error(Code::provider_unavailable, problems);
    return usable;
  }

  /// Throws `Error` with the reason to pass it over.
  Choice try_provider(const std::string& provider, bool is_remote) {
    const std::vector<Device> usable = usable_devices(provider);
    const Device& best = usable.front();
    if (is_remote && detail_of(best, "reach") == "host") throw Error(Code::refused, "it reaches only this host");
    if (!is_remote && detail_of(best, "reach") == "peers") throw Error(Code::refused, "it cannot reach itself");
    Choice choice{.provider = provider, .reason = "the first provider in order that works"};
    if (interface_of(best) == Interface::none) {
      choice.device = best.name;
      if (const std::string why = detail_of(best, "reason"); !why.empty()) choice.reason += ", and its best is " + why;
      choice.connection = connect_once(best);
      return choice;
    }
    if (is_remote && std::ranges::count(usable, Interface::outer, interface_of) == 0) {
      throw Error(Code::refused, "it has only the loopback interface");
    }
    if (usable.size() == 1) choice.device = best.name;
    if (usable.size() > 1) choice.reason += ", on the interface that has the control socket's address";
    const auto inner = std::ranges::find(usable, Interface::loopback, interface_of);
    if (inner != usable.end()) choice.connection = connect_once(*inner);
    return choice;
  }

  std::vector<Detail> connect_once(const Device& device) {
    const auto [trial, is_new] = trials_.try_emplace(device.provider);
    auto& [status, details] = trial->second;
    try {
      // What cannot reach itself may still reach a peer.
      if (is_new && detail_of(device, "reach") != "peers") details = probe_->connect(device);
    } catch (const Error& error) {
      status = error.status();
    }
    if (!status.ok()) throw Error(status);
    return details;
  }

  Probe* probe_;
  const Inventory* inventory_;
  std::map<std::string, std::pair<Status, std::vector<Detail>>> trials_;
};

}  // namespace

Choices predict_choices(Probe& probe, const Inventory& inventory) {
  Chooser chooser(probe, inventory);
  return {.local = chooser.choose(false), .remote = chooser.choose(true)};
}

}  // namespace heddle::app::checkup
