#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "heddle/context.hpp"
#include "heddle/provider.h"
#include "plugin/own_settings.hpp"

namespace heddle::detail {

/// A provider that this host could open, such as "ofi:tcp".
struct Candidate {
  std::string name;
  std::string variant;
  heddle_provider table;
  bool rdma;
};

/// What one entry of the preference list stands for on this host.
struct Choices {
  std::vector<Candidate> candidates;
  std::vector<std::string> problems;  ///< Why the rest cannot be used, each starting with its provider's name.
  bool has_unusable_card = false;
};

/// "tcp" for "ofi:tcp", and "" for "ofi".
std::string variant_of(const std::string& name);

/// Throws the `Error` for a host on which no provider that was named has a device.
[[noreturn]] void raise_no_provider(const std::vector<std::string>& problems);

/// Turns the `provider` setting into candidates, loading each plugin when it is first needed. Thread-safe.
class Catalog {
 public:
  /// Loads the plugins that the setting names, so that a wrong name or setting fails early. Throws `Error`.
  Catalog(const Settings& settings, const heddle_host& host);

  /// Entries such as "verbs", "ofi" or "ofi:tcp", best first.
  [[nodiscard]] const std::vector<std::string>& preference() const noexcept { return preference_; }
  [[nodiscard]] bool is_automatic() const noexcept { return automatic_; }
  [[nodiscard]] const OwnSettings& own_settings() const noexcept { return own_settings_; }

  /// Those that would allow the provider that a peer proposes.
  [[nodiscard]] std::vector<std::string> entries_for(const std::string& name) const;
  /// Adds to a dialler's entries what `auto` takes only because the listener's `provider` setting names it.
  void add_peers_choice(std::string_view setting, std::vector<std::string>& entries) const;

  /// Blocks while it loads the plugin and lists its devices, unless `lists_at_once`.
  [[nodiscard]] Choices choices(const std::string& entry);
  [[nodiscard]] bool lists_at_once(const std::string& entry);
  /// What `choices` gave last time, if it has been asked.
  [[nodiscard]] std::optional<Choices> last_choices(const std::string& entry);
  /// Throws `Error` if providers were named and none of them has a device. May block.
  void require_a_device();

  /// Throws `Error` if the entry's plugin cannot be loaded.
  [[nodiscard]] heddle_provider table_of(const std::string& entry);

  [[nodiscard]] std::vector<Device> devices();
  /// Throws `Error`.
  void examine(const Device& device, const FindingHandler& report);

 private:
  [[nodiscard]] bool is_limited_to_cards(std::string_view entry) const noexcept;
  const heddle_provider& plugin(const std::string& name);
  const heddle_provider* loaded(const std::string& name);
  std::vector<Device> devices_of(const std::string& entry, bool with_details);

  const heddle_host& host_;
  std::vector<std::string> folders_;
  OwnSettings own_settings_;  ///< Fixed after construction, so plugins read it without the lock.
  bool automatic_;
  std::vector<std::string> preference_;
  std::mutex mutex_;  ///< Over the two maps. Never held while a plugin runs, since workers take it.
  std::map<std::string, heddle_provider> plugins_;
  std::map<std::string, Choices> choices_;
};

}  // namespace heddle::detail
