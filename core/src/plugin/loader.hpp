// Finding, loading and version-checking plugins: providers and memory domains.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "heddle/domain.h"
#include "heddle/provider.h"

namespace heddle::detail {

/// The folders of the plugin.path setting in full, so that they stay the same if the program changes its own.
std::vector<std::string> plugin_folders(std::string_view path);

/// The first heddle-NAME.so in `first_folders`, and then beside the library.
/// Throws `Error`: `Code::provider_unavailable` if a bundled one is missing, and otherwise `Code::invalid_setting`.
std::string find_plugin(const std::string& name, const std::vector<std::string>& first_folders);

/// Loads it for good. Throws `Error` with `Code::provider_unavailable` if it does not fit.
heddle_provider load_plugin(const std::string& file);

/// Finds and loads a memory domain likewise. Throws `Error`.
heddle_domain load_domain(const std::string& name, const std::vector<std::string>& first_folders);

/// Copies a table of any size, with null for the calls that it is too old to have. Throws `Error` if it is for another
/// ABI or lacks a required call. `source` names it in the message.
heddle_provider checked_table(const heddle_provider* table, std::string_view source);

}  // namespace heddle::detail
