#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "heddle/export.hpp"

namespace heddle {

/// The value of every setting. A plain value: copy it freely. See docs/settings.md for the keys.
/// A third party's key, "plugin.NAME.KEY", has an entry only once it is set, and is text until a context checks it.
/// Calls throw `Error` with `Code::invalid_setting`, naming the key and where the bad value came from.
class HEDDLE_API Settings {
 public:
  struct Entry {
    std::string key;
    std::string value;     ///< In plain form: sizes in bytes, times in nanoseconds with "ns", choices in lower case.
    std::string origin;    ///< "default", a file and line, an environment variable, or what `set` was told.
    std::string readable;  ///< The value for people, such as "64 KiB" or "30 s". `set` takes it too.
  };

  /// The defaults alone: no file or environment variable is read.
  Settings();

  /// The defaults, then a file, then the HEDDLE_* variables. The file is `file` if one is given, else the one named by
  /// HEDDLE_CONFIG, else ./heddle.toml if it exists. That last one, which nobody named, is refused if it sets a
  /// "plugin." key or lists a third party's provider.
  static Settings load(const std::filesystem::path& file = {});

  Settings& set(std::string_view key, std::string_view value, std::string_view origin = "code");
  [[nodiscard]] const std::string& get(std::string_view key) const;
  /// Safe to print: where security.secret is set, its value here is "(hidden)". Only `get` gives it.
  [[nodiscard]] const std::vector<Entry>& entries() const noexcept { return entries_; }
  /// What `load` passed over, such as an unknown HEDDLE_* variable. A context logs these.
  [[nodiscard]] const std::vector<std::string>& warnings() const noexcept { return warnings_; }

 private:
  std::vector<Entry> entries_;
  std::vector<std::string> warnings_;
  std::string secret_;
};

/// Reads a size as settings do: "65537", "64K", "1 MiB". K, M and G count in 1024s, with or without "B" or "iB".
/// Throws `Error` with `Code::invalid_argument`.
HEDDLE_API std::uint64_t parse_size(std::string_view text);

}  // namespace heddle
