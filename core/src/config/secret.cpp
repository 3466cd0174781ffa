#include "config/secret.hpp"

#include <filesystem>

#include "base/failure.hpp"
#include "config/file.hpp"
#include "config/values.hpp"

namespace heddle::detail {
namespace {

constexpr std::size_t shortest_secret = 16;
constexpr std::size_t longest_secret = 4096;

/// Random bytes may be a secret too, so the mark alone does not decide.
bool is_utf16(std::string_view text) noexcept {
  using namespace std::string_view_literals;
  return (text.starts_with("\xff\xfe") && text.ends_with('\0')) || text.starts_with("\xfe\xff\0"sv);
}

/// An editor may add a mark before it, and a line's end after it.
std::string read_secret(const std::string& file) {
  const std::string text = read_file(file, "secret", 2 * longest_secret);
  const std::string_view secret = trim(std::string_view(text).substr(text.starts_with("\ufeff") ? 3 : 0));
  const std::string name = "the secret file " + file;
  if (is_utf16(secret)) raise(Code::invalid_setting, "{} is UTF-16. Save it as UTF-8", name);
  check_secret_length(secret.size(), Code::invalid_setting, name);
  return std::string(secret);
}

}  // namespace

void check_secret_length(std::size_t length, Code code, std::string_view name) {
  if (length >= shortest_secret && length <= longest_secret) return;
  raise(code, "{} has {} bytes, and a secret needs {} to {}. `openssl rand -hex 32` makes one", name, length,
        shortest_secret, longest_secret);
}

std::string secret_of(const Settings& settings, std::vector<std::string>& warnings) {
  const std::string& file = settings.get("security.secret_file");
  if (file.empty()) return settings.get(secret_key);
  if (!settings.get(secret_key).empty())
    raise(Code::invalid_setting, "both security.secret and security.secret_file are set. Keep one");
  std::string secret = read_secret(file);
  std::error_code unknown;
  using std::filesystem::perms;
  if ((std::filesystem::status(file, unknown).permissions() & perms::others_read) != perms::none)
    warnings.push_back(fmt::format("every user can read the secret file {}. Run chmod o-r on it", file));
  return secret;
}

}  // namespace heddle::detail
