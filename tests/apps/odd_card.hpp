// Stands between the verbs plugin and libibverbs, and makes the software NIC break what is assumed of a card.
#pragma once

#include <string>

namespace heddle::test {

/// From now on it breaks the one of that name in docs/softnic.md. From the first call, every port also claims a
/// connection manager, since ports are surveyed before the first check.
void break_assumption(const std::string& name);

}  // namespace heddle::test
