#include "plugin/catalog.hpp"

#include <algorithm>
#include <cstring>
#include <filesystem>

#include "base/failure.hpp"
#include "common/descriptor.hpp"
#include "config/values.hpp"
#include "plugin/extension.hpp"
#include "plugin/inspection.hpp"
#include "plugin/loader.hpp"
#include "plugin/relay.hpp"

namespace heddle::detail {
namespace {

constexpr std::string_view automatic_order = "shm,verbs,ofi,tcp";
/// `auto` takes only its variants for hardware, unless the peer names this one.
constexpr std::string_view libfabric = "ofi";
constexpr std::string_view libfabric_on_sockets = "ofi:tcp";

/// Loading libfabric takes a third of a second and much memory, so `auto` asks the kernel first.
bool has_card_for_libfabric() {
  return std::ranges::any_of(std::array{"/sys/class/infiniband", "/sys/class/cxi"}, [](const char* folder) {
    std::error_code absent;
    return !std::filesystem::is_empty(folder, absent) && !absent;
  });
}

std::string plugin_of(const std::string& name) { return name.substr(0, name.find(':')); }

/// Throws `Error` if the plugin has none.
std::vector<Device> list_devices(const std::string& plugin, const heddle_provider& table, const heddle_host& host,
                                 bool with_details) {
  std::vector<Device> devices;
  Relay relay([&](const heddle_device* given) {
    const heddle_device device = widened(given);
    devices.push_back({.provider = *or_empty(device.variant) ? plugin + ":" + device.variant : plugin,
                       .name = or_empty(device.name),
                       .problem = or_empty(device.problem),
                       .rdma = (device.flags & HEDDLE_DEVICE_RDMA) != 0,
                       .emulated = (device.flags & HEDDLE_DEVICE_EMULATED) != 0,
                       .automatic = (device.flags & HEDDLE_DEVICE_BY_NAME) == 0});
    if (with_details) devices.back().details = describe_device(table, given);
  });
  reserve_standard_descriptors();
  if (heddle_error error{}; table.list_devices(&host, decltype(relay)::call, &relay, &error) != HEDDLE_OK) {
    throw Error(Code::provider_unavailable, {error.message, strnlen(error.message, sizeof error.message)});
  }
  relay.rethrow();
  return devices;
}

std::string describe_absence(const std::vector<Device>& present) {
  std::vector<std::string> names;
  for (const Device& device : present) {
    if (device.problem.empty() && std::ranges::count(names, device.provider) == 0) names.push_back(device.provider);
  }
  return "this host has no such provider or device" + (names.empty() ? "" : "; it has " + join(names, ", "));
}

}  // namespace

std::string variant_of(const std::string& name) {
  const std::size_t colon = name.find(':');
  return colon == std::string::npos ? "" : name.substr(colon + 1);
}

void raise_no_provider(const std::vector<std::string>& problems) {
  raise(Code::provider_unavailable, "no usable provider. {}", join(problems, "; "));
}

Catalog::Catalog(const Settings& settings, const heddle_host& host)
    : host_(host),
      folders_(plugin_folders(settings.get("plugin.path"))),
      own_settings_(settings),
      automatic_(settings.get("provider") == "auto") {
  for (const std::string_view entry : split(automatic_ ? automatic_order : settings.get("provider"), ',')) {
    preference_.emplace_back(entry);
    if (const std::string name = plugin_of(preference_.back()); !automatic_) own_settings_.adopt(name, plugin(name));
  }
  for (const std::string& warning : own_settings_.strays(folders_)) {
    host_.log(&host_, HEDDLE_LOG_WARNING, warning.c_str());
  }
}

const heddle_provider* Catalog::loaded(const std::string& name) {
  const std::lock_guard lock(mutex_);
  const auto found = plugins_.find(name);
  return found == plugins_.end() ? nullptr : &found->second;
}

const heddle_provider& Catalog::plugin(const std::string& name) {
  if (const heddle_provider* table = loaded(name)) return *table;
  const std::string file = find_plugin(name, folders_);
  host_.log(&host_, HEDDLE_LOG_INFO, ("loading the plugin " + file).c_str());
  const heddle_provider table = load_plugin(file);
  const std::lock_guard lock(mutex_);
  return plugins_.emplace(name, table).first->second;
}

/// Never empty: a provider with nothing to offer gives one nameless device that says why.
std::vector<Device> Catalog::devices_of(const std::string& entry, bool with_details) {
  const auto nothing = [&](std::string why) {
    return std::vector<Device>{{.provider = entry, .problem = std::move(why), .automatic = true}};
  };
  const std::string name = plugin_of(entry);
  std::vector<Device> listed;
  try {
    listed = list_devices(name, plugin(name), host_, with_details);
  } catch (const Error& error) {
    return nothing(error.what());
  }
  for (Device& device : listed) device.automatic &= !is_limited_to_cards(entry) || device.rdma;
  std::vector<Device> wanted = listed;
  if (entry != name) std::erase_if(wanted, [&](const Device& device) { return device.provider != entry; });
  return wanted.empty() ? nothing(describe_absence(listed)) : wanted;
}

std::vector<Device> Catalog::devices() {
  std::vector<Device> all;
  for (const std::string& entry : preference_) std::ranges::move(devices_of(entry, true), std::back_inserter(all));
  return all;
}

heddle_provider Catalog::table_of(const std::string& entry) { return plugin(plugin_of(entry)); }

void Catalog::examine(const Device& device, const FindingHandler& report) {
  if (device.name.empty()) return;
  const heddle_provider table = table_of(device.provider);
  const std::string variant = variant_of(device.provider);
  const heddle_open_params params{
      .size = sizeof params, .host = &host_, .variant = variant.c_str(), .device = device.name.c_str()};
  examine_device(table, params, report);
}

bool Catalog::is_limited_to_cards(std::string_view entry) const noexcept { return automatic_ && entry == libfabric; }

Choices Catalog::choices(const std::string& entry) {
  if (is_limited_to_cards(entry) && !has_card_for_libfabric())
    return {.problems = {entry + ": this host has no card for it"}};
  // Listing can take a tenth of a second, so a success is final. A failure is not: the port may yet come up.
  if (std::optional<Choices> last = last_choices(entry); last && !last->candidates.empty()) return std::move(*last);
  Choices found;
  for (const Device& device : devices_of(entry, false)) {
    if (!device.automatic && variant_of(entry).empty()) continue;
    if (!device.problem.empty()) {
      found.problems.push_back(device.provider + (device.name.empty() ? "" : " on " + device.name) + ": " +
                               device.problem);
      found.has_unusable_card |= device.rdma;
    } else if (std::ranges::count(found.candidates, device.provider, &Candidate::name) == 0) {
      found.candidates.push_back({device.provider, variant_of(device.provider), plugin(plugin_of(entry)), device.rdma});
    }
  }
  if (found.candidates.empty() && found.problems.empty())
    found.problems.push_back(entry + ": name one of its variants");
  const std::lock_guard lock(mutex_);
  Choices& kept = choices_[entry];
  if (kept.candidates.empty()) kept = std::move(found);
  return kept;
}

bool Catalog::lists_at_once(const std::string& entry) {
  if (is_limited_to_cards(entry) && !has_card_for_libfabric()) return true;
  const heddle_provider* const table = loaded(plugin_of(entry));
  if (table && (table->flags & HEDDLE_PROVIDER_QUICK_SETUP) != 0) return true;
  const std::optional<Choices> last = last_choices(entry);
  return last && !last->candidates.empty();
}

std::optional<Choices> Catalog::last_choices(const std::string& entry) {
  const std::lock_guard lock(mutex_);
  const auto found = choices_.find(entry);
  return found == choices_.end() ? std::nullopt : std::optional(found->second);
}

std::vector<std::string> Catalog::entries_for(const std::string& name) const {
  if (automatic_ && name == libfabric_on_sockets) return {name};
  std::vector<std::string> entries = preference_;
  std::erase_if(entries, [&](const std::string& entry) { return entry != name && entry != plugin_of(name); });
  return entries;
}

void Catalog::add_peers_choice(std::string_view setting, std::vector<std::string>& entries) const {
  const auto is_named = [](std::string_view entry) { return entry == libfabric || entry == libfabric_on_sockets; };
  if (automatic_ && entries.back() != libfabric_on_sockets && std::ranges::any_of(split(setting, ','), is_named))
    entries.emplace_back(libfabric_on_sockets);
}

void Catalog::require_a_device() {
  if (automatic_) return;
  std::vector<std::string> problems;
  for (const std::string& entry : preference_) {
    Choices found = choices(entry);
    if (!found.candidates.empty()) return;
    std::ranges::move(found.problems, std::back_inserter(problems));
  }
  raise_no_provider(problems);
}

}  // namespace heddle::detail
