#pragma once

#include <filesystem>

#include "heddle/settings.hpp"

namespace heddle::detail {

/// Whether someone chose the file, or it merely lay in the current folder.
enum class FileChoice { named, implicit };

/// Applies a TOML file. Throws `Error` with the file and line of a fault. Only a named file may choose code to load.
void apply_file(Settings& settings, const std::filesystem::path& file, FileChoice choice);

}  // namespace heddle::detail
