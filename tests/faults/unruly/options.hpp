// What the unruly provider is asked to do: HEDDLE_TEST_UNRULY, a list of words that docs/fault-tests.md explains, and
// HEDDLE_TEST_SEED. Both are read anew for each transport.
#pragma once

#include <cstdint>
#include <string>

namespace heddle::unruly {

// What can be taken away besides the HEDDLE_CAP_* flags, with which these share a mask.
inline constexpr std::uint64_t inject_call = 1ULL << 32;
inline constexpr std::uint64_t inject_write_call = 1ULL << 33;
inline constexpr std::uint64_t flush_call = 1ULL << 34;
inline constexpr std::uint64_t ring_call = 1ULL << 35;
inline constexpr std::uint64_t wait_calls = 1ULL << 36;
inline constexpr std::uint64_t shared_registrations = 1ULL << 37;

struct Options {
  /// Aborts on a word that it does not know.
  static Options read();

  [[nodiscard]] bool removes(std::uint64_t features) const { return (removed & features) != 0; }

  std::uint64_t seed = 1;
  std::uint64_t removed = 0;
  bool delay = false;
  bool full = false;
  bool register_local = false;
  bool least_limits = false;
  // One call in so many fails. With 0, none does.
  std::uint64_t fail_open = 0;
  std::uint64_t fail_create = 0;
  std::uint64_t fail_connect = 0;
  std::uint64_t fail_link = 0;
  std::uint64_t fail_register = 0;
  std::uint64_t fail_post = 0;
};

/// The two variables, as a shell would set them to repeat this run.
std::string recipe();

/// Prints the complaint and the recipe, and aborts.
[[noreturn]] void give_up(const std::string& complaint);

inline void require(bool is_kept, const char* offence) {
  if (!is_kept) give_up(std::string("the core broke the plugin ABI: ") + offence);
}

}  // namespace heddle::unruly
