// The secret that diallers and listeners prove to each other. No message here quotes it.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "heddle/settings.hpp"
#include "heddle/status.hpp"

namespace heddle::detail {

inline constexpr std::string_view secret_key = "security.secret";

/// Throws `Error` unless a secret may have this length.
void check_secret_length(std::size_t length, Code code, std::string_view name);

/// That of security.secret or security.secret_file, or none. Throws `Error`.
std::string secret_of(const Settings& settings, std::vector<std::string>& warnings);

}  // namespace heddle::detail
