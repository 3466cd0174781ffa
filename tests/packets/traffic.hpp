// Random frames, and random rules that libpcap can judge.
#pragma once

#include <memory>
#include <random>

#include "rig.hpp"

struct bpf_program;  // NOLINT(readability-identifier-naming): libpcap's name

namespace heddle::test {

/// With few values in each field, so that rules overlap: up to two VLAN tags; IPv4 with options and fragments, IPv6,
/// ARP or neither. Its last bytes are `serial`.
Octets random_frame(std::mt19937& random, std::uint32_t serial);

/// Asks libpcap.
class Oracle {
 public:
  /// `tag` is a filter on the first VLAN tag, or empty for any frame. `rest` is one on all else.
  explicit Oracle(const std::string& rest, const std::string& tag = "");
  [[nodiscard]] bool selects(const Octets& frame) const;

 private:
  std::vector<std::shared_ptr<bpf_program>> programs_;
};

/// One rule, in Heddle's words and in libpcap's.
struct Selection {
  std::string text;
  Oracle oracle;
  std::vector<std::string> terms;
};
Selection random_selection(std::mt19937& random);
std::size_t count_of_terms();

}  // namespace heddle::test
