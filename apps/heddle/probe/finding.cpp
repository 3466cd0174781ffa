#include "probe/finding.hpp"

#include <algorithm>
#include <cctype>

namespace heddle::app::checkup {

std::string plain(std::string_view text) {
  std::string result(text);
  std::ranges::replace_if(result, [](char letter) { return letter < ' ' || letter > '~'; }, '?');
  return result;
}

Finding with_own_remedy(Finding finding) {
  std::string& cause = finding.cause;
  if (finding.verdict == Verdict::ok) return finding;
  for (std::size_t stop = cause.find(". "); stop != std::string::npos; stop = cause.find(". ", stop + 1)) {
    if (std::isupper(static_cast<unsigned char>(cause[stop + 2])) == 0) continue;
    finding.remedy = cause.substr(stop + 2);
    cause.resize(stop);
    break;
  }
  return finding;
}

std::string detail_of(const Device& device, std::string_view name) {
  const auto found = std::ranges::find(device.details, name, &Detail::name);
  return found == device.details.end() ? "" : found->value;
}

}  // namespace heddle::app::checkup
