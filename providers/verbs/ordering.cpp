#include "ordering.hpp"

#ifdef __x86_64__
#include <cpuid.h>
#endif

namespace heddle::verbs {

Processor Processor::of_this_host() noexcept {
#ifdef __x86_64__
  unsigned version = 0;
  unsigned vendor = 0;
  unsigned unused = 0;
  __get_cpuid(0, &unused, &vendor, &unused, &unused);
  __get_cpuid(1, &version, &unused, &unused, &unused);
  const unsigned family = version >> 8 & 0xf;
  return {vendor == signature_AMD_ebx, family == 0xf ? family + (version >> 20 & 0xff) : family};
#else
  return {};
#endif
}

Ordering choose_ordering(std::string_view setting, bool is_emulated, Processor processor) noexcept {
  constexpr unsigned first_zen = 0x17;
  if (setting != "auto") return {setting == "true", "memory.relaxed_ordering says so"};
  if (is_emulated) return {false, "it is emulated"};
  if (processor.is_amd && processor.family >= first_zen) return {true, "AMD's Zen processors need it for full speed"};
  return {false, "this processor is not known to gain from relaxing it"};
}

}  // namespace heddle::verbs
