#include "config/file.hpp"

#include <fcntl.h>

#include <algorithm>
#include <cerrno>

#include "base/failure.hpp"
#include "common/descriptor.hpp"
#include "config/document.hpp"
#include "config/table.hpp"
#include "config/values.hpp"

namespace heddle::detail {
namespace {

constexpr std::size_t max_file_size = 1 << 20;

/// A third party's own keys count too, since only its plugin knows whether one of them names a library or a command.
bool chooses_code(std::string_view key, std::string_view plain) {
  if (key == "plugin.path") return !plain.empty();
  if (key != "provider") return !owner_of(key).empty();
  return plain != "auto" && std::ranges::any_of(split(plain, ','), [](std::string_view name) {
           return std::ranges::count(bundled_plugins, name.substr(0, name.find(':'))) == 0;
         });
}

/// A file's relative folders start from its own folder, so that it means the same wherever a program runs.
std::string anchored_folders(std::string_view path, const std::filesystem::path& file, const std::string& origin) {
  std::string anchored;
  std::size_t done = 0;
  for (const std::string_view folder : split(path, ':')) {
    if (folder.empty() || folder.starts_with('/')) continue;
    std::error_code error;
    const std::string base = std::filesystem::absolute(file, error).remove_filename();
    if (error || base.find(':') != std::string::npos) {
      raise(Code::invalid_setting, "{}: plugin.path cannot start from this file's folder, {}. Name \"{}\" in full",
            origin, error ? "which cannot be found" : "whose name has a colon", printable(folder));
    }
    const auto start = static_cast<std::size_t>(folder.data() - path.data());
    anchored.append(path.substr(done, start - done)).append(base);
    done = start + (folder == "." ? 1 : 0);
  }
  return anchored.append(path.substr(done));
}

}  // namespace

std::string read_file(const std::string& file, std::string_view kind, std::size_t limit) {
  const auto refuse = [&] {
    const int error = errno;
    throw Error(Code::invalid_setting,
                system_failure(error, fmt::format("cannot read the {} file {}", kind, file)).message());
  };
  const Descriptor fd(::open(file.c_str(), O_RDONLY | O_CLOEXEC));
  if (!fd) refuse();
  std::string text;
  char block[4096];
  while (const ssize_t count = ::read(fd.get(), block, sizeof block)) {
    if (count < 0 && errno != EINTR) refuse();
    if (count > 0) text.append(block, static_cast<std::size_t>(count));
    if (text.size() > limit) {
      raise(Code::invalid_setting, "{}: a {} file may have at most {}", file, kind, size_text(limit));
    }
  }
  return text;
}

void apply_file(Settings& settings, const std::filesystem::path& file, FileChoice choice) {
  const std::string name = file.string();
  for (const auto& [key, line, value] : parse_assignments(read_file(name, "settings", max_file_size), name)) {
    const std::string origin = fmt::format("{}:{}", name, line);
    const std::string plain = settings.set(key, value, origin).get(key);
    if (choice == FileChoice::implicit && chooses_code(key, plain)) {
      raise(Code::invalid_setting,
            "{0}: {1} = \"{2}\" can choose code to load, which a file may do only if it is named. If you trust this "
            "one, set HEDDLE_CONFIG={3}, or give the heddle command -c {3}",
            origin, key, printable(plain), name);
    }
    if (key == "plugin.path") settings.set(key, anchored_folders(plain, file, origin), origin);
    if (key == "security.secret_file" && !plain.empty())
      settings.set(key, (std::filesystem::absolute(file).parent_path() / plain).string(), origin);
  }
}

}  // namespace heddle::detail
