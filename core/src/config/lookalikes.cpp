#include "config/lookalikes.hpp"

#include <array>

namespace heddle::detail {
namespace {

struct Lookalike {
  std::string_view bytes;
  std::string_view name;
};

constexpr auto lookalikes = std::to_array<Lookalike>({
    {{"\0", 1}, "a zero byte, as text in UTF-16 has"},
    {"\r", "a carriage return with no line feed"},
    {"\u2018", "a curly quote (U+2018)"},
    {"\u2019", "a curly quote (U+2019)"},
    {"\u201a", "a curly quote (U+201A)"},
    {"\u201c", "a curly quote (U+201C)"},
    {"\u201d", "a curly quote (U+201D)"},
    {"\u201e", "a curly quote (U+201E)"},
    {"\u00a0", "a no-break space (U+00A0)"},
    {"\u2009", "a thin space (U+2009)"},
    {"\u200b", "a zero-width space (U+200B)"},
    {"\u202f", "a no-break space (U+202F)"},
    {"\u3000", "a wide space (U+3000)"},
    {"\ufeff", "a stray byte order mark (U+FEFF)"},
});

}  // namespace

std::string_view first_lookalike(std::string_view text) noexcept {
  for (; !text.empty(); text.remove_prefix(1)) {
    if ((text[0] >= ' ' && text[0] <= '~') || text.starts_with("\r\n")) continue;
    for (const Lookalike& each : lookalikes) {
      if (text.starts_with(each.bytes)) return each.name;
    }
    if (text[0] != '\t' && text[0] != '\n' && static_cast<unsigned char>(text[0]) < 0x80) return "a control character";
  }
  return {};
}

}  // namespace heddle::detail
