// The text of rules.
#include <random>

#include "rig.hpp"

namespace heddle::test {

TEST_CASE("a rule's text gives its fields") {
  const RuleSpec feed{.ether_type = {0x0800, 0xffff},
                      .ip_dst = {0xef010101, 0xffffffff},
                      .dst_port = {5000, 0xffff},
                      .ip_protocol = {17, 0xff}};
  for (const char* text : {"udp dst 239.1.1.1:5000", " dst 239.1.1.1/32:0x1388\tproto 17\n",
                           "ip and udp and dst host 239.1.1.1 and dst port 5000", "udp dst :5000 dst net 239.1.1.1"}) {
    CAPTURE(text);
    CHECK(RuleSpec::parse(text) == feed);
  }
  CHECK(
      RuleSpec::parse("priority 3 copy ether src 2:0:Ab:0:0:0/ff:ff:ff:0:0:0 ether dst 01:00:5e:01:01:01 vlan 4095") ==
      RuleSpec{.priority = 3,
               .copy = true,
               .ether_src = {{2, 0, 0xab, 0, 0, 0}, {255, 255, 255, 0, 0, 0}},
               .ether_dst = {{1, 0, 0x5e, 1, 1, 1}, {255, 255, 255, 255, 255, 255}},
               .vlan = {0xfff, 0xfff}});
  CHECK(RuleSpec::parse("tcp src 10.0.0.0/8:1024/0xfc00 dst 0.1.0.0/0.255.0.0 vlan 0xa000/0xe000") ==
        RuleSpec{.ether_type = {0x0800, 0xffff},
                 .vlan = {0xa000, 0xe000},
                 .ip_src = {0x0a000000, 0xff000000},
                 .ip_dst = {0x00010000, 0x00ff0000},
                 .src_port = {1024, 0xfc00},
                 .ip_protocol = {6, 0xff}});
  CHECK(RuleSpec::parse("src 0.0.0.0/0") == RuleSpec{.ether_type = {0x0800, 0xffff}});
  CHECK(RuleSpec::parse("any") == RuleSpec{.any = true});
  CHECK(RuleSpec::parse("all-default") == RuleSpec{.kind = RuleKind::all_default});
  CHECK(RuleSpec::parse("multicast-default") == RuleSpec{.kind = RuleKind::multicast_default});
  CHECK(RuleSpec::parse("sniffer") == RuleSpec{.kind = RuleKind::sniffer});
}

TEST_CASE("a malformed rule is refused with the word at fault") {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"", "it selects nothing"},
      {"priority 1 copy", "it selects nothing"},
      {"upd dst :53", "bad rule 'upd dst :53': expected ether, vlan, ip, tcp"},
      {"udp dst", "expected ADDRESS, ADDRESS:PORT or :PORT after 'dst'"},
      {"udp dst 239.1.1:5000", "expected an IPv4 address, not '239.1.1'"},
      {"udp dst feed.example", "expected an IPv4 address, not 'feed.example'"},
      {"udp dst 5000", "expected an IPv4 address, not '5000'"},
      {"udp dst ff02::1", "rules have no IPv6"},
      {"udp dst 239.1.1.1:", "expected a port from 0 to 65535, not ''"},
      {"udp dst :65536", "expected a port from 0 to 65535, not '65536'"},
      {"udp dst :-1", "not '-1'"},
      {"udp dst :5000-5007", "not '5000-5007'"},
      {"udp dst :5001/0xfff0", "the destination port has bits outside its mask"},
      {"src 10.0.0.1/8", "the source address has bits outside its mask"},
      {"src 10.0.0.0/33", "a prefix length from 0 to 32"},
      {"dst :53", "a port needs tcp or udp"},
      {"proto 1 dst :53", "a port needs tcp or udp"},
      {"udp port 53", "'port' needs src or dst"},
      {"udp or tcp", "a rule has no 'or'"},
      {"udp tcp", "it gives the IP protocol twice"},
      {"udp dst :1 dst :2", "it gives the dst port twice"},
      {"ether type 0x0806 udp", "its Ethernet type rules out IPv4"},
      {"ether type 0x0806 ip", "its Ethernet type rules out IPv4"},
      {"ether type 0x8100", "match those with vlan"},
      {"ether type 0x88a8", "no rule can match an 802.1ad tag"},
      {"ether type 0/0", "it selects nothing"},
      {"ether host 2:0:0:0:0:1", "expected src, dst or type after 'ether', not 'host'"},
      {"ether dst 2:0:0:0:0", "expected an Ethernet address"},
      {"ether dst 2:0:0:0::1", "expected an Ethernet address"},
      {"ether dst 2:0:0:0:0:100", "expected an Ethernet address"},
      {"ether dst 3:0:0:0:0:0/1:0:0:0:0:0", "the Ethernet destination has bits outside its mask"},
      {"vlan 4096", "a VLAN id from 0 to 4095"},
      {"vlan 0/0", "would match untagged frames too"},
      {"priority 65536 udp", "a priority from 0 to 65535"},
      {"sniffer udp", "a default rule or a sniffer takes no priority, no copy and nothing to match"},
      {"all-default priority 2", "takes no priority"},
      {"sniffer all-default", "it gives the kind twice"},
      {"any udp", "'any' goes only with"},
      {std::string("dst 1.2.3.4\0x", 13), "expected an IPv4 address"},
      {std::string(1025, ' '), "a rule may have 1024 bytes, not 1025"},
  };
  for (const auto& [text, cause] : cases) {
    const Status status = thrown_by([&text = text] { RuleSpec::parse(text); });
    CHECK(status == Code::invalid_argument);
    CHECK(status == Mentions{cause});
  }
}

TEST_CASE("the device takes every jumble of words that the parser does") {
  const std::vector<std::string> words{"udp",        "tcp",  "ip",      "src",          "dst",  "dst",
                                       "ether",      "type", "7",       "0x800/0xff00", "vlan", ":53",
                                       "10.0.0.0/8", "copy", "any",     "proto",        "/",    "1:0:0:0:0:1",
                                       "priority",   "0/0",  "sniffer", "port",         ":",    "224.0.0.1"};
  Queue queue("alpha");
  std::mt19937 random(1);
  int accepted = 0;
  for (int round = 0; round < 5000; ++round) {
    std::string text;
    for (auto left = 1 + random() % 4; left > 0; --left) text += words[random() % words.size()] + " ";
    CAPTURE(text);
    if (const Status status = thrown_by([&] { RuleSpec::parse(text); }); !status.ok()) {
      REQUIRE(status == Mentions{"bad rule"});
    } else {
      REQUIRE(thrown_by([&] { const Rule rule = queue.steer(text); }) == Code::ok);
      ++accepted;
    }
  }
  CHECK(accepted > 100);
}

}  // namespace heddle::test
