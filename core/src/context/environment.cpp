#include "context/environment.hpp"

#include <algorithm>

#include "base/failure.hpp"
#include "base/tls.hpp"
#include "config/secret.hpp"
#include "config/table.hpp"
#include "memory/context_memory.hpp"

namespace heddle::detail {

Environment::Environment(Settings settings, LogHandler handler)
    : heddle_host{sizeof(heddle_host), find_setting, write_log},
      settings_(std::move(settings)),
      tuning_(settings_),
      log_(settings_.get("log.level"), std::move(handler)),
      catalog_(settings_, *this),
      memory_(std::make_unique<ContextMemory>(tuning_)) {
  std::vector<std::string> warnings = settings_.warnings();
  secret_ = secret_of(settings_, warnings);
  if (!secret_.empty()) Tls::prepare();
  for (const std::string& warning : warnings) log_.write(LogLevel::warning, "{}", warning);
}

std::string Environment::secret(const std::string& own) const {
  if (own.empty()) return secret_;
  check_secret_length(own.size(), Code::invalid_argument, "the secret in the options");
  Tls::prepare();
  return own;
}

Environment::~Environment() = default;

const char* Environment::find_setting(const heddle_host* host, const char* key) noexcept {
  const auto& self = *static_cast<const Environment*>(host);
  if (!owner_of(key).empty()) return self.catalog_.own_settings().find(key);
  const auto& entries = self.settings_.entries();
  const auto found = std::ranges::find(entries, std::string_view(key), &Settings::Entry::key);
  return found == entries.end() ? nullptr : found->value.c_str();
}

void Environment::write_log(const heddle_host* host, heddle_log_level level, const char* message) noexcept {
  const auto known = static_cast<LogLevel>(std::min(level, HEDDLE_LOG_ERROR));
  static_cast<const Environment*>(host)->log_.write(known, "{}", message);
}

}  // namespace heddle::detail
