#pragma once

#include <filesystem>

#include "heddle/settings.hpp"

namespace heddle::detail {

/// Whether someone chose the file, or it merely lay in the current folder.
enum class FileChoice { named, implicit };

/// Applies a TOML file. Throws `Error` with the file and line of a fault. Only a named file may choose code to load.
void apply_file(Settings& settings, const std::filesystem::path& file, FileChoice choice);

/// `kind` says what it is for. Throws `Error`.
std::string read_file(const std::string& file, std::string_view kind, std::size_t limit);

}  // namespace heddle::detail
