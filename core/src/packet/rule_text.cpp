// The grammar is in docs/packets.md.
#include <arpa/inet.h>
#include <linux/if_ether.h>

#include <algorithm>
#include <charconv>
#include <limits>
#include <optional>
#include <set>
#include <sstream>
#include <string>
#include <vector>

#include "base/failure.hpp"
#include "config/values.hpp"
#include "packet/rule_spec.hpp"

namespace heddle::detail {
namespace {

constexpr std::size_t longest_rule = 1024;

/// What is before the first `separator`, and what is after it if there is one.
std::pair<std::string, std::optional<std::string>> cut_at(const std::string& text, char separator) {
  const std::size_t place = text.find(separator);
  if (place == std::string::npos) return {text, std::nullopt};
  return {text.substr(0, place), text.substr(place + 1)};
}

std::optional<std::uint32_t> digits_in_base(std::string_view text, int base) {
  std::uint32_t value = 0;
  const auto [end, problem] = std::from_chars(text.begin(), text.end(), value, base);
  return problem == std::errc{} && end == text.end() ? std::optional(value) : std::nullopt;
}

class RuleReader {
 public:
  explicit RuleReader(std::string_view text) : what_("bad rule '" + printable(text) + "'") {
    std::istringstream stream{std::string(text)};
    for (std::string word; stream >> word;) words_.push_back(word);
  }

  heddle_rule_spec read() {
    while (next_ < words_.size()) read_term(words_[next_++]);
    if (said_.contains("IPv4")) {
      if ((ETH_P_IP & spec_.ether_type.mask) != spec_.ether_type.value) refuse("its Ethernet type rules out IPv4");
      spec_.ether_type = {ETH_P_IP, UINT16_MAX};
    }
    return check_rule(spec_, what_);
  }

 private:
  [[noreturn]] void refuse(const std::string& fault) const { raise(Code::invalid_argument, "{}: {}", what_, fault); }
  [[noreturn]] void expect(std::string_view wanted, std::string_view word) const {
    refuse(fmt::format("expected {}, not '{}'", wanted, printable(word)));
  }

  void once(const std::string& field) {
    if (!said_.insert(field).second) refuse("it gives " + field + " twice");
  }

  const std::string& take(std::string_view wanted) {
    if (next_ == words_.size()) refuse(fmt::format("expected {} after '{}'", wanted, words_.back()));
    return words_[next_++];
  }

  bool skip(std::string_view word) {
    const bool is_next = next_ < words_.size() && words_[next_] == word;
    next_ += is_next;
    return is_next;
  }

  template <class Number>
  [[nodiscard]] Number number(std::string_view text, std::string_view name,
                              Number most = std::numeric_limits<Number>::max()) const {
    const auto value = text.starts_with("0x") ? digits_in_base(text.substr(2), 16) : digits_in_base(text, 10);
    if (!value || *value > most) expect(fmt::format("{} from 0 to {}", name, most), text);
    return static_cast<Number>(*value);
  }

  template <class Field, class Number = decltype(Field::mask)>
  void read_masked(Field& field, const std::string& text, std::string_view name) const {
    const auto [value, mask] = cut_at(text, '/');
    field = {number<Number>(value, name), mask ? number<Number>(*mask, "a mask") : std::numeric_limits<Number>::max()};
  }

  void read_mac(const std::string& text, std::uint8_t (&octets)[6]) const {
    const std::vector<std::string_view> parts = split(text, ':');
    const bool has_six = parts.size() == std::size(octets) && std::ranges::count(text, ':') == 5;
    for (std::size_t index = 0; index < std::size(octets); ++index) {
      const auto value = has_six && parts[index].size() <= 2 ? digits_in_base(parts[index], 16) : std::nullopt;
      if (!value) expect("an Ethernet address such as 02:00:00:00:00:01", text);
      octets[index] = static_cast<std::uint8_t>(*value);
    }
  }

  [[nodiscard]] std::uint32_t ip_address(const std::string& text) const {
    in_addr address{};
    const bool is_plain = text.find('\0') == std::string::npos;
    if (!is_plain || ::inet_pton(AF_INET, text.c_str(), &address) != 1) expect("an IPv4 address", text);
    return ntohl(address.s_addr);
  }

  void read_ether() {
    const std::string& word = take("src, dst or type");
    if (word == "type" || word == "proto") {
      once("the Ethernet type");
      return read_masked(spec_.ether_type, take("a type"), "a type");
    }
    if (word != "src" && word != "dst") expect("src, dst or type after 'ether'", word);
    once("ether " + word);
    heddle_masked_mac& field = word == "src" ? spec_.ether_src : spec_.ether_dst;
    const auto [value, mask] = cut_at(take("an Ethernet address"), '/');
    read_mac(value, field.value);
    read_mac(mask.value_or("ff:ff:ff:ff:ff:ff"), field.mask);
  }

  void read_vlan() {
    constexpr std::uint16_t id_mask = 0xfff;
    once("the VLAN");
    const std::string& text = take("a VLAN id");
    if (text.find('/') == std::string::npos) {
      spec_.vlan = {number<std::uint16_t>(text, "a VLAN id", id_mask), id_mask};
    } else if (read_masked(spec_.vlan, text, "a VLAN tag"); spec_.vlan.mask == 0) {
      refuse("a VLAN mask of 0 would match untagged frames too");
    }
  }

  void read_network(heddle_masked_32& field, const std::string& text) const {
    const auto [address, mask] = cut_at(text, '/');
    field.value = ip_address(address);
    if (mask && mask->find('.') != std::string::npos) {
      field.mask = ip_address(*mask);
    } else {
      field.mask = ~(std::uint64_t{UINT32_MAX} >> number<std::uint8_t>(mask.value_or("32"), "a prefix length", 32));
    }
  }

  void read_end(const std::string& side) {
    const bool is_port = skip("port");
    if (!is_port && !skip("host")) skip("net");
    const std::string& text = take(is_port ? "a port" : "ADDRESS, ADDRESS:PORT or :PORT");
    if (std::ranges::count(text, ':') > 1)
      expect("an IPv4 address (rules have no IPv6, and a MAC needs 'ether')", text);
    const auto [network, port] = cut_at(is_port ? ":" + text : text, ':');
    said_.insert("IPv4");
    if (!network.empty()) {
      once("the " + side + " address");
      read_network(side == "src" ? spec_.ip_src : spec_.ip_dst, network);
    }
    if (port) {
      once("the " + side + " port");
      read_masked(side == "src" ? spec_.src_port : spec_.dst_port, *port, "a port");
    }
  }

  void read_protocol(const std::string& text) {
    once("the IP protocol");
    said_.insert("IPv4");
    read_masked(spec_.ip_protocol, text, "a protocol");
  }

  void set_kind(std::uint32_t kind) {
    once("the kind");
    spec_.kind = kind;
  }

  void read_term(const std::string& word) {
    if (word == "all-default") return set_kind(HEDDLE_RULE_ALL_DEFAULT);
    if (word == "multicast-default") return set_kind(HEDDLE_RULE_MULTICAST_DEFAULT);
    if (word == "sniffer") return set_kind(HEDDLE_RULE_SNIFFER);
    if (word == "ether") return read_ether();
    if (word == "vlan") return read_vlan();
    if (word == "tcp") return read_protocol("6");
    if (word == "udp") return read_protocol("17");
    if (word == "proto") return read_protocol(take("a protocol's number"));
    if (word == "src" || word == "dst") return read_end(word);
    if (word == "ip") {
      said_.insert("IPv4");
    } else if (word == "any" || word == "copy") {
      once(word);
      spec_.flags |= word == "any" ? HEDDLE_RULE_ANY : HEDDLE_RULE_COPY;
    } else if (word == "priority") {
      once("the priority");
      spec_.priority = number<std::uint16_t>(take("a number"), "a priority");
    } else if (word == "port" || word == "host" || word == "net") {
      refuse("'" + word + "' needs src or dst before it. For either direction, make two rules");
    } else if (word == "or" || word == "not") {
      refuse("a rule has no '" + word + "'. Make several rules, with priorities");
    } else if (word != "and") {
      expect(
          "ether, vlan, ip, tcp, udp, proto, src, dst, any, priority, copy, all-default, multicast-default or sniffer",
          word);
    }
  }

  std::string what_;
  std::vector<std::string> words_;
  std::size_t next_ = 0;
  std::set<std::string> said_;
  heddle_rule_spec spec_{};
};

}  // namespace

heddle_rule_spec parse_rule(std::string_view text) {
  if (text.size() > longest_rule) {
    raise(Code::invalid_argument, "a rule may have {} bytes, not {}", longest_rule, text.size());
  }
  return RuleReader(text).read();
}

}  // namespace heddle::detail
