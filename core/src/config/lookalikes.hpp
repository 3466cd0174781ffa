// Characters that a reader takes for a quote, a space or a line end, or does not see, so an error must name them.
#pragma once

#include <string_view>

namespace heddle::detail {

/// Such as "a curly quote", for the first of them in `text`. Empty if there is none.
std::string_view first_lookalike(std::string_view text) noexcept;

}  // namespace heddle::detail
