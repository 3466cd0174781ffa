#include "traffic.hpp"

#include <pcap/pcap.h>

#include <algorithm>

namespace heddle::test {
namespace {

template <class T>
T one_of(std::mt19937& random, std::initializer_list<T> choices) {
  return choices.begin()[random() % choices.size()];
}

void append(Octets& frame, std::uint64_t value, int length) {
  while (length-- > 0) frame.push_back(value >> 8 * length);
}

void append_ports(Octets& frame, std::mt19937& random) {
  append(frame, one_of(random, {53, 1024, 2047, 5000}), 2);
  append(frame, one_of(random, {53, 5000, 5007, 5008}), 2);
}

void append_ipv4(Octets& frame, std::mt19937& random) {
  const int option_words = one_of(random, {0, 0, 1, 3});
  append(frame, 0x45 + option_words, 1);
  append(frame, random(), 5);
  append(frame, one_of(random, {0, 0, 0x4000, 0x2000, 0x00b9}), 2);
  append(frame, 64, 1);
  append(frame, one_of(random, {17, 17, 6, 6, 1, 132}), 1);
  append(frame, 0, 2);
  append(frame, one_of(random, {0x0a000001U, 0x0a010002U, 0xc0a80001U}), 4);
  append(frame, one_of(random, {0xef010101U, 0xef010102U, 0x0a000001U, 0xc0010001U}), 4);
  for (int word = 0; word < option_words; ++word) append(frame, 0x01010101, 4);
  append_ports(frame, random);
}

void append_ipv6(Octets& frame, std::mt19937& random) {
  append(frame, 0x6000'0000'0010, 6);
  append(frame, one_of(random, {17, 6}), 1);
  frame.resize(frame.size() + 33, 10);
  append_ports(frame, random);
}

struct Term {
  const char* ours;
  const char* theirs;
};
using Terms = std::vector<Term>;

const Terms destinations{{"ether dst 02:00:00:00:00:02", "ether dst 02:00:00:00:00:02"},
                         {"ether dst 01:00:5e:01:01:01", "ether dst 01:00:5e:01:01:01"},
                         {"ether dst ff:ff:ff:ff:ff:ff", "ether broadcast"},
                         {"ether dst 01:00:00:00:00:00/01:00:00:00:00:00", "ether multicast"}};
const Terms sources{{"ether src 02:00:00:00:00:01", "ether src 02:00:00:00:00:01"},
                    {"ether src 02:00:00:00:00:00/ff:ff:00:00:00:00", "ether[6:2] = 0x0200"}};
const Terms tags{
    {"vlan 100", "vlan 100"}, {"vlan 0", "vlan 0"}, {"vlan 0xa000/0xe000", "ether[14:2] & 0xe000 = 0xa000 and vlan"}};
const Terms types{{"ether type 0x0806", "arp"},
                  {"ether type 0x86dd", "ip6"},
                  {"ether type 0x88b5", "ether proto 0x88b5"},
                  {"ether type 0x0800/0xff00", "(ip or arp)"}};
const Terms portless{
    {"ip", "ip"}, {"proto 1", "icmp"}, {"proto 132", "ip and sctp"}, {"proto 1/1", "ip and ip[9] & 1 = 1"}};
const Terms transports{{"udp", "ip and udp"}, {"tcp", "ip and tcp"}};
const Terms ip_sources{{"src 10.0.0.1", "ip src host 10.0.0.1"}, {"src 10.0.0.0/8", "ip src net 10.0.0.0/8"}};
const Terms ip_destinations{{"dst 239.1.1.1", "ip dst host 239.1.1.1"},
                            {"dst 224.0.0.0/4", "ip dst net 224.0.0.0/4"},
                            {"dst 0.1.0.1/0.255.0.255", "ip dst net 0.1.0.1 mask 0.255.0.255"}};
const Terms source_ports{{"src :53", "src port 53"}, {"src :1024/0xfc00", "src portrange 1024-2047"}};
const Terms destination_ports{{"dst :5000", "dst port 5000"},
                              {"dst :5000/0xfff8", "dst portrange 5000-5007"},
                              {"dst :0/0xfc00", "dst portrange 0-1023"}};

}  // namespace

Octets random_frame(std::mt19937& random, std::uint32_t serial) {
  Octets frame;
  append(frame, one_of<std::uint64_t>(random, {0x0200'0000'0002, 0x0200'0000'0003, 0x0100'5e01'0101, 0xffff'ffff'ffff}),
         6);
  append(frame, one_of<std::uint64_t>(random, {0x0200'0000'0001, 0x0200'0000'0009, 0x0600'0000'0001}), 6);
  for (int left = one_of(random, {0, 0, 0, 1, 1, 2}); left > 0; --left) {
    append(frame, 0x8100'0000 | one_of(random, {0, 100, 0xa064, 0xa0c8}), 4);
  }
  const int type = one_of(random, {0x0800, 0x0800, 0x0800, 0x0800, 0x0800, 0x86dd, 0x0806, 0x88b5});
  append(frame, type, 2);
  if (type == 0x0800) append_ipv4(frame, random);
  if (type == 0x86dd) append_ipv6(frame, random);
  frame.resize(std::max<std::size_t>(frame.size(), one_of(random, {56, 56, 100, 300, 1514})), random());
  append(frame, serial, 4);
  return frame;
}

// Each "vlan" moves all that follows it, so there is a program for each number of tags.
Oracle::Oracle(const std::string& rest, const std::string& tag) {
  const std::string first = tag.empty() ? "vlan" : tag;
  std::vector<std::string> starts{"ether[16:2] != 0x8100 and " + first, first + " and vlan"};
  if (tag.empty()) starts.emplace_back("ether[12:2] != 0x8100");
  const std::unique_ptr<pcap_t, void (*)(pcap_t*)> format(pcap_open_dead(DLT_EN10MB, UINT16_MAX), pcap_close);
  for (std::string filter : starts) {
    if (!rest.empty()) filter += " and " + rest;
    programs_.emplace_back(new bpf_program{}, [](bpf_program* program) {
      pcap_freecode(program);
      delete program;
    });
    const int result = pcap_compile(format.get(), programs_.back().get(), filter.c_str(), 0, PCAP_NETMASK_UNKNOWN);
    REQUIRE_MESSAGE(result == 0, filter, ": ", std::string(pcap_geterr(format.get())));
  }
}

bool Oracle::selects(const Octets& frame) const {
  const auto length = static_cast<bpf_u_int32>(frame.size());
  const pcap_pkthdr header{.caplen = length, .len = length};
  return std::ranges::any_of(
      programs_, [&](const auto& program) { return pcap_offline_filter(program.get(), &header, frame.data()); });
}

Selection random_selection(std::mt19937& random) {
  std::vector<std::string> terms;
  std::string rest;
  std::string tag;
  const auto maybe = [&](unsigned percent, const Terms& choices, std::string& filter) {
    if (random() % 100 >= percent) return false;
    const Term& term = choices[random() % choices.size()];
    terms.emplace_back(term.ours);
    filter += (filter.empty() ? "" : " and ") + std::string(term.theirs);
    return true;
  };
  maybe(30, destinations, rest);
  maybe(20, sources, rest);
  maybe(25, tags, tag);
  if (!maybe(15, types, rest)) {
    maybe(30, ip_sources, rest);
    maybe(40, ip_destinations, rest);
    if (maybe(60, transports, rest)) {
      maybe(30, source_ports, rest);
      maybe(50, destination_ports, rest);
    } else {
      maybe(50, portless, rest);
    }
  }
  std::string text = terms.empty() ? "any" : "";
  for (const std::string& term : terms) text += term + " ";
  return {text, Oracle(rest, tag), terms};
}

std::size_t count_of_terms() {
  std::size_t count = 0;
  for (const Terms* terms : {&destinations, &sources, &tags, &types, &portless, &transports, &ip_sources,
                             &ip_destinations, &source_ports, &destination_ports}) {
    count += terms->size();
  }
  return count;
}

}  // namespace heddle::test
