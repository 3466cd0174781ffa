#pragma once

#include "base/log.hpp"
#include "config/tuning.hpp"
#include "heddle/provider.h"
#include "heddle/settings.hpp"
#include "plugin/catalog.hpp"
#include "plugin/domain.hpp"

namespace heddle::detail {

struct ContextMemory;

/// What a `Context` is: the state that its workers share, and the services that plugins call back into.
class Environment : private heddle_host {
 public:
  Environment(Settings settings, LogHandler handler);
  ~Environment();

  [[nodiscard]] const Settings& settings() const noexcept { return settings_; }
  [[nodiscard]] const Tuning& tuning() const noexcept { return tuning_; }
  [[nodiscard]] const heddle_host& host() const noexcept { return *this; }
  [[nodiscard]] Log& logger() const noexcept { return log_; }
  [[nodiscard]] Catalog& catalog() noexcept { return catalog_; }
  [[nodiscard]] Domain& domain() noexcept { return domain_; }
  [[nodiscard]] ContextMemory& memory() const noexcept { return *memory_; }
  /// The secret for a listener or a dial: its own, or else that of the settings. Empty for none. Throws `Error`.
  [[nodiscard]] std::string secret(const std::string& own) const;

 private:
  static const char* find_setting(const heddle_host* host, const char* key) noexcept;
  static void write_log(const heddle_host* host, heddle_log_level level, const char* message) noexcept;

  Settings settings_;
  Tuning tuning_;
  mutable Log log_;
  std::string secret_;
  Catalog catalog_;
  Domain domain_{settings_};
  std::unique_ptr<ContextMemory> memory_;
};

}  // namespace heddle::detail
