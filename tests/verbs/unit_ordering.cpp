// When memory is given relaxed ordering.
#include <doctest/doctest.h>

#include <fstream>
#include <string>

#include "ordering.hpp"

namespace heddle::verbs {
namespace {

constexpr Processor naples{.is_amd = true, .family = 0x17};

TEST_CASE("auto relaxes the order for a card beside an AMD processor from Zen on") {
  CHECK(choose_ordering("auto", false, naples).is_relaxed);
  CHECK(choose_ordering("auto", false, {.is_amd = true, .family = 0x1a}).is_relaxed);
  CHECK_FALSE(choose_ordering("auto", false, {.is_amd = true, .family = 0x15}).is_relaxed);
  CHECK_FALSE(choose_ordering("auto", false, {.is_amd = false, .family = 0x18}).is_relaxed);
  CHECK_FALSE(choose_ordering("auto", true, naples).is_relaxed);
}

TEST_CASE("true and false hold on any processor and device") {
  CHECK(choose_ordering("true", true, {}).is_relaxed);
  CHECK_FALSE(choose_ordering("false", false, naples).is_relaxed);
}

#ifdef __x86_64__
constexpr bool has_cpuid = true;
#else
constexpr bool has_cpuid = false;
#endif

TEST_CASE("this host's processor is the one that the kernel names" * doctest::skip(!has_cpuid)) {
  Processor named;
  std::ifstream info("/proc/cpuinfo");
  for (std::string word; info >> word && word != "model";) {
    named.is_amd |= word == "AuthenticAMD";
    if (word == "family") info >> word >> named.family;
  }
  CHECK(Processor::of_this_host().is_amd == named.is_amd);
  CHECK(Processor::of_this_host().family == named.family);
}

}  // namespace
}  // namespace heddle::verbs
