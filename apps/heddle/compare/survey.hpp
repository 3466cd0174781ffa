#pragma once

#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "compare/comparison.hpp"
#include "measure/setup.hpp"

namespace heddle::app {

/// What this host can run.
struct Survey {
  std::vector<Contender> usable;
  std::vector<Exclusion> skipped;
  std::vector<Exclusion> failed;
  std::set<std::string> host_only;  ///< Providers that reach no other host.
};

/// Why a provider that `auto` never picks is skipped.
inline constexpr std::string_view only_when_named = "runs only when named";

/// `auto` takes it only if the peer names it. A survey has it all the same, as the measure of `tcp`.
inline constexpr std::string_view libfabric_on_sockets = "ofi:tcp";

/// Looks at the providers that the settings allow, loading none of them into this process. Throws `Error` for a bad
/// setting.
Survey survey_providers(const Setup& setup);

/// The setup with which a side runs on that contender and nothing else.
Setup setup_for(const Contender& contender, Setup setup);

}  // namespace heddle::app
