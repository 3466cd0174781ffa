#include "cli/device_options.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "common/text.hpp"

namespace heddle::app {

namespace {

struct DeviceOption {
  const char* names;
  const char* value;
  const char* help;
  const char* verbs_key;
  const char* ofi_key = nullptr;

  [[nodiscard]] std::string name() const { return split(names, ',').front(); }
  [[nodiscard]] bool applies_to(const std::string& provider) const {
    const std::string plugin = split(provider, ':').front();
    return plugin == "verbs" || (plugin == "ofi" && ofi_key);
  }
};

constexpr auto device_options = std::to_array<DeviceOption>({
    {"-d,--ib-dev", "DEVICE", "For verbs and ofi: the device, such as mlx5_0", "verbs.device", "ofi.device"},
    {"-i,--ib-port", "PORT", "For verbs: the device's port", "verbs.port"},
    {"-x,--gid-index", "INDEX", "For verbs: the GID", "verbs.gid_index"},
    {"-m,--mtu", "BYTES", "For verbs: the largest MTU to use, 256 to 4096", "verbs.mtu"},
    {"-I,--inline_size", "BYTES", "For verbs: the most that is sent inline", "verbs.inline"},
    {"-S,--sl", "LEVEL", "For verbs: the service level", "verbs.service_level"},
    {"--tclass", "CLASS", "For verbs: the traffic class", "verbs.traffic_class"},
    {"--odp", "", "For verbs: require on-demand paging", "memory.odp"},
});

}  // namespace

std::vector<Option> DeviceOptions::describe() {
  std::vector<Option> options;
  for (const DeviceOption& option : device_options) {
    const auto take = [this, &option, index = options.size()](Text text) {
      if (*option.value != '\0' && text.empty()) throw_usage("expected a value");
      given_.emplace_back(index, *option.value != '\0' ? text : "on");
    };
    options.push_back({option.names, option.value, option.help, take});
  }
  return options;
}

void DeviceOptions::apply(Settings& settings, bool narrows) const {
  if (given_.empty()) return;
  const std::string chosen = settings.get("provider");
  std::vector<std::string> takers = split(chosen == "auto" ? "verbs,ofi" : chosen, ',');
  for (const auto& [index, value] : given_) {
    const DeviceOption& option = device_options.at(index);
    std::erase_if(takers, [&](const std::string& provider) { return !option.applies_to(provider); });
    if (takers.empty()) {
      throw_usage(fmt::format("{} does not apply to the provider {}, only to {}", option.name(), chosen,
                              option.ofi_key ? "verbs and ofi" : "verbs"));
    }
    settings.set(option.verbs_key, value, option.name());
    if (option.ofi_key) settings.set(option.ofi_key, value, option.name());
  }
  std::string list;
  for (const std::string& taker : takers) list += (list.empty() ? "" : ",") + taker;
  if (narrows) settings.set("provider", list, device_options.at(given_.back().first).name());
}

}  // namespace heddle::app
