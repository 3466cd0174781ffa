// Finding, loading and version-checking provider plugins.
#pragma once

#include <string>
#include <string_view>

#include "heddle/provider.h"

namespace heddle::detail {

/// Loads heddle-NAME.so for good. `path` is the plugin.path setting. Throws `Error`: `Code::invalid_setting` for a name
/// that Heddle has never heard of, and `Code::provider_unavailable` for a plugin that is missing or does not fit.
heddle_provider load_plugin(const std::string& name, std::string_view path);

/// Copies a table of any size, with null for the calls that it is too old to have. Throws `Error` if it is for another
/// ABI or lacks a required call. `source` names it in the message.
heddle_provider checked_table(const heddle_provider* table, std::string_view source);

}  // namespace heddle::detail
