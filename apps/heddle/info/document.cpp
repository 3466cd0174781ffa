#include "info/document.hpp"

#include <algorithm>
#include <charconv>

#include "common/text.hpp"
#include "heddle/context.hpp"
#include "info/system.hpp"
#include "probe/finding.hpp"

namespace heddle::app::checkup {

namespace {

/// The part that a name such as "ports.1.state" is about, or null if the name is of another form.
Json* part_of(Json& whole, const std::string& kind, const std::string& number) {
  unsigned index = 0;
  const char* end = number.data() + number.size();
  const auto parsed = std::from_chars(number.data(), end, index);
  if (parsed.ec != std::errc{} || parsed.ptr != end) return nullptr;
  Json& parts = whole.emplace(kind, Json::array()).first.value();
  if (!parts.is_array()) return nullptr;
  const auto found = std::ranges::find_if(parts, [&](const Json& part) { return part.at("index") == index; });
  return found != parts.end() ? &*found : &parts.emplace_back(Json{{"index", index}});
}

Json nested(const std::vector<Detail>& details) {
  constexpr std::size_t deepest = 6;
  Json top = Json::object();
  for (const auto& [name, value] : details) {
    const std::vector<std::string> words = split(name, '.');
    Json* part = words.size() % 2 == 1 && words.size() < deepest ? &top : nullptr;
    for (std::size_t at = 0; part != nullptr && at + 1 < words.size(); at += 2) {
      part = part_of(*part, words[at], words[at + 1]);
    }
    (part != nullptr ? *part : top).emplace(part != nullptr ? words.back() : name, value);
  }
  return top;
}

Json device_json(const Item& item) {
  Device device = item.device;
  if (const auto place = placement_of(device)) {
    device.details.push_back({"iommu", place->iommu});
    if (place->numa_node) device.details.push_back({"numa_node", std::to_string(*place->numa_node)});
  }
  return {{"provider", device.provider},
          {"name", device.name},
          {"usable", device.problem.empty()},
          {"problem", device.problem},
          {"rdma", device.rdma},
          {"emulated", device.emulated},
          {"automatic", device.automatic},
          {"details", nested(device.details)}};
}

Json choice_json(const Choice& choice) {
  Json passed_over = Json::array();
  for (const auto& [provider, reason] : choice.passed_over) {
    passed_over.push_back({{"provider", provider}, {"reason", reason}});
  }
  return {{"provider", choice.provider},
          {"device", choice.device},
          {"reason", choice.reason},
          {"connection", nested(choice.connection)},
          {"passed_over", passed_over}};
}

}  // namespace

Json devices_json(const Inventory& inventory) {
  Json devices = Json::array();
  for (const Item& item : inventory) devices.push_back(device_json(item));
  return devices;
}

Json rails_json(const std::vector<Rail>& rails) {
  Json list = Json::array();
  for (const Rail& rail : rails) {
    Json& entry = list.emplace_back(Json{{"provider", rail.provider},
                                         {"name", rail.name},
                                         {"device", rail.device},
                                         {"usable", rail.problem.empty()},
                                         {"problem", rail.problem},
                                         {"spare", rail.spare}});
    if (!rail.address.empty()) entry["address"] = rail.address;
    if (!rail.rate.empty()) entry["rate"] = rail.rate;
    if (rail.numa_node) entry["numa_node"] = *rail.numa_node;
  }
  return list;
}

Json gpu_fields(const GpuInventory& gpus) {
  Json fields{{"gpus", Json::array()}};
  for (const auto& [gpu, problem, broken, cards] : gpus.items) {
    Json tried = Json::array();
    for (const CardAccess& access : cards) {
      tried.push_back({{"provider", access.card.provider},
                       {"device", access.card.name},
                       {"direct", access.problem.empty()},
                       {"problem", access.problem}});
    }
    fields["gpus"].push_back({{"domain", gpu.domain},
                              {"index", gpu.index},
                              {"name", gpu.name},
                              {"pci_address", gpu.pci_address},
                              {"emulated", gpu.emulated},
                              {"problem", problem},
                              {"cards", tried}});
  }
  if (gpus.items.empty()) fields["no_gpu_reason"] = gpus.problem;
  return fields;
}

Json info_document(const Settings& settings, const Inventory& inventory, const std::vector<Rail>& rails,
                   const GpuInventory& gpus, const Choices& choices) {
  Json info{{"schema", schema},
            {"host", plain(host_name())},
            {"versions", {{"heddle", version()}, {"kernel", kernel_release()}}},
            {"provider", settings.get("provider")},
            {"devices", devices_json(inventory)},
            {"rails", rails_json(rails)},
            {"choice", {{"local", choice_json(choices.local)}, {"remote", choice_json(choices.remote)}}}};
  info.update(gpu_fields(gpus));
  return info;
}

}  // namespace heddle::app::checkup
