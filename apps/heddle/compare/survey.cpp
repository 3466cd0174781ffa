#include "compare/survey.hpp"

#include <algorithm>
#include <array>
#include <set>

#include "common/text.hpp"
#include "probe/finding.hpp"
#include "side/side.hpp"

namespace heddle::app {

namespace {

constexpr std::array bundled_plugins{"shm", "verbs", "ofi", "tcp"};

std::vector<Device> list_devices(const Contender& contender, const Setup& setup) {
  return Side({.task = Task::list, .setup = setup_for(contender, setup)}).finish().devices;
}

/// Empty if one of the provider's devices can be used.
std::string problem_with(const std::string& provider, const std::vector<Device>& devices, bool named) {
  std::string problems;
  for (const Device& device : devices) {
    if (device.provider != provider) continue;
    if (device.problem.empty())
      return named || device.automatic ? "" : std::string(only_when_named) + ": -P " + provider;
    const bool says_which = device.problem.find(device.name) != std::string::npos;
    problems += (problems.empty() ? "" : "; ") + (says_which ? "" : device.name + ": ") + device.problem;
  }
  return problems.empty() ? "no device" : problems;
}

class Surveyor {
 public:
  explicit Surveyor(const Setup& setup) : setup_(&setup), names_(split(setup.settings.get("provider"), ',')) {}

  Survey run() {
    for (const std::string& name : names_) {
      const Status status = look_at(name);
      if (status.ok()) continue;
      if (name == "auto") {
        look_at_each_plugin();
      } else {
        survey_.failed.push_back({{name}, status.message()});
      }
    }
    return survey_;
  }

 private:
  Status look_at(const std::string& name) {
    try {
      const std::vector<Device> devices = list_devices({name}, *setup_);
      for (const Device& device : devices) {
        if (seen_.insert(device.provider).second) add_provider(device.provider, devices);
        if (checkup::detail_of(device, "reach") == "host") survey_.host_only.insert(device.provider);
      }
      return {};
    } catch (const Error& error) {
      if (error.code() == Code::invalid_setting) throw;
      return error.status();
    }
  }

  /// One plugin has brought down the listing of them all, and must not cost the others their rows.
  void look_at_each_plugin() {
    for (const char* name : bundled_plugins) {
      const Status status = look_at(name);
      if (status.ok()) continue;
      auto& exclusions = status.code() == Code::provider_unavailable ? survey_.skipped : survey_.failed;
      exclusions.push_back({{name}, status.message()});
    }
  }

  void add_provider(const std::string& provider, const std::vector<Device>& devices) {
    const bool named = provider == libfabric_on_sockets || std::ranges::count(names_, provider) != 0;
    const std::string problem = problem_with(provider, devices, named);
    if (provider != "verbs" || !problem.empty()) {
      add({provider}, problem);
    } else if (const std::string& path = setup_->settings.get("verbs.path"); path != "auto") {
      add({provider, path}, "");
    } else {
      const Contender direct{provider, "mlx5"};
      add(direct, problem_with(provider, list_devices(direct, *setup_), true));
      add({provider, "generic"}, "");
    }
  }

  void add(const Contender& contender, const std::string& problem) {
    if (problem.empty()) {
      survey_.usable.push_back(contender);
    } else {
      survey_.skipped.push_back({contender, problem});
    }
  }

  const Setup* setup_;
  std::vector<std::string> names_;
  std::set<std::string> seen_;
  Survey survey_;
};

}  // namespace

Survey survey_providers(const Setup& setup) { return Surveyor(setup).run(); }

Setup setup_for(const Contender& contender, Setup setup) {
  if (setup.settings.get("provider") != contender.provider) {
    setup.settings.set("provider", contender.provider, "heddle compare");
  }
  if (!contender.path.empty()) setup.settings.set("verbs.path", contender.path, "heddle compare");
  return setup;
}

}  // namespace heddle::app
