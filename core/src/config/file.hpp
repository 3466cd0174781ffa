#pragma once

#include <filesystem>

#include "heddle/settings.hpp"

namespace heddle::detail {

/// Applies a TOML file. Throws `Error` with the file and line of the first fault.
void apply_file(Settings& settings, const std::filesystem::path& file);

}  // namespace heddle::detail
