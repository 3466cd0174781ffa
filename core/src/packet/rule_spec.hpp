// Rules, in the form that providers get.
#pragma once

#include <string_view>

#include "heddle/c/packet_types.h"
#include "heddle/rule.hpp"

namespace heddle::detail {

/// Returns the rule with what it implies filled in. Throws `Error`, starting with `what`, if it is malformed or could
/// match no frame.
heddle_rule_spec check_rule(heddle_rule_spec spec, std::string_view what);

/// Reads a rule's text, and checks it. Throws `Error`.
heddle_rule_spec parse_rule(std::string_view text);

RuleSpec cpp_rule(const heddle_rule_spec& from) noexcept;

}  // namespace heddle::detail
