// Settings files in a folder of their own.
#pragma once

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <vector>

#include "heddle/settings.hpp"
#include "support/checks.hpp"

namespace heddle::test {

namespace fs = std::filesystem;

/// Works in an empty folder of its own, and takes back the variables that it set.
class Scratch {
 public:
  Scratch() : home_(fs::current_path()), folder_((fs::temp_directory_path() / "heddle-XXXXXX").string()) {
    REQUIRE(::mkdtemp(folder_.data()) != nullptr);
    fs::current_path(folder_);
  }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() {
    for (const char* name : variables_) ::unsetenv(name);
    fs::current_path(home_);
    fs::remove_all(folder_);
  }

  void write(const char* name, std::string_view text) const { std::ofstream(fs::path(folder_) / name) << text; }
  void set(const char* name, const char* value) { ::setenv(variables_.emplace_back(name), value, 1); }

 private:
  fs::path home_;
  std::string folder_;
  std::vector<const char*> variables_;
};

inline std::string from_file(std::string_view text, std::string_view key = "provider") {
  const Scratch scratch;
  scratch.write("heddle.toml", text);
  return Settings::load("heddle.toml").get(key);
}

inline Status file_fault(std::string_view text) {
  return thrown_by([&] { from_file(text); });
}

}  // namespace heddle::test
