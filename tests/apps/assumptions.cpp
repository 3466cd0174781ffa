// The checks of `heddle doctor --full`: they are those that the manual lists, hold on the software NIC, and can fail.
#include <doctest/doctest.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <map>
#include <vector>

#include "heddle/context.hpp"
#include "odd_card.hpp"

namespace heddle::test {
namespace {

/// `before_next` is given how many have been made.
std::vector<Finding> check_first_card(const std::function<void(std::size_t)>& before_next = [](std::size_t) {}) {
  std::vector<Finding> findings;
  const Context context(Settings::load().set("provider", "verbs"));
  before_next(0);
  context.examine({.provider = "verbs:assumptions", .name = "mlx5_0"}, [&](const Finding& finding) {
    findings.push_back(finding);
    before_next(findings.size());
  });
  return findings;
}

/// An entry without a name gives its whole line.
std::vector<std::string> names_in_manual() {
  std::vector<std::string> names;
  std::ifstream manual(SOFTNIC_MANUAL);
  bool is_in_list = false;
  for (std::string line; std::getline(manual, line);) {
    if (line.starts_with("#")) is_in_list = line == "## Assumed of the hardware";
    if (is_in_list && line.starts_with("- ")) names.push_back(line.substr(3, line.find("`: ") - 3));
  }
  return names;
}

struct Symptom {
  Verdict verdict;
  const char* words;
};

/// What each check must say of a card that breaks its assumption. No other can be tried on one host.
const std::map<std::string, Symptom> symptoms{
    {"empty_segment", {Verdict::warning, "ended with: success"}},
    {"scatter_to_cqe", {Verdict::warning, "up to 0 bytes"}},
    {"results_in_place", {Verdict::failed, "read came in its CQE"}},
    {"stale_arm", {Verdict::warning, "raised an event"}},
    {"single_event", {Verdict::warning, "was announced again"}},
    {"unpaged_status", {Verdict::warning, "atomic: success"}},
    {"atomic_byte_order", {Verdict::failed, "left 0x02020304050607ff"}},
    {"rebind_key", {Verdict::failed, "another low byte failed"}},
    {"flushed_bind", {Verdict::failed, "ended with: success"}},
    {"invalidate_waits", {Verdict::failed, "landed after"}},
    {"any_address", {Verdict::failed, "at 0x4000000000000000 failed"}},
    {"any_paged_address", {Verdict::failed, "at 0x4000000000000000 failed"}},
    {"relaxed_order", {Verdict::failed, "passed an earlier write"}},
    {"ece_agreement", {Verdict::failed, "accepted 0x5, and mlx5_1 port 1 0x1"}},
    {"smi_name", {Verdict::warning, "smi0 has the name"}},
    {"bond_size", {Verdict::warning, "mlx5_bond_0 is a bond"}},
    {"flush_after_event", {Verdict::failed, "still under way"}},
    {"vendor_syndromes", {Verdict::warning, "0x89 (not remote access error 0x88)"}},
    {"responder_events", {Verdict::warning, "catastrophic"}},
    {"shared_doorbell", {Verdict::failed, "beside other threads' failed"}},
    {"srq_link", {Verdict::failed, "did not arrive in its slot"}},
    {"doorbell_rules", {Verdict::failed, "failed its self-test"}},
};

std::string in_sysfs(const char* file) { return std::string(std::getenv("SYSFS_PATH")) + "/class/infiniband/" + file; }

TEST_CASE("each assumption of the manual has a finding, which passes only if it was checked") {
  std::vector<std::string> names;
  for (const Finding& finding : check_first_card()) {
    names.push_back(finding.step);
    INFO(finding.step, ": ", finding.cause);
    const bool is_checked = symptoms.contains(finding.step) && finding.step != "empty_segment";
    CHECK(finding.verdict == (is_checked ? Verdict::ok : Verdict::note));
    CHECK(finding.cause.starts_with("not checked: ") == !is_checked);
  }
  CHECK(names == names_in_manual());
}

// It changes sysfs, so it comes last.
TEST_CASE("each check finds out a card that breaks its assumption") {
  std::ofstream(in_sysfs("mlx5_0/board_id")) << "MT_0000000000\n";
  for (const auto& interface : std::filesystem::directory_iterator(in_sysfs("mlx5_bond_0/device/net")))
    std::filesystem::remove(interface.path() / "master/bonding/ad_num_ports");
  const std::vector<std::string> names = names_in_manual();
  std::size_t found_out = 0;
  for (const Finding& finding :
       check_first_card([&](std::size_t made) { break_assumption(made < names.size() ? names[made] : ""); })) {
    if (!symptoms.contains(finding.step)) continue;
    INFO(finding.step, ": ", finding.cause);
    const Symptom& symptom = symptoms.at(finding.step);
    CHECK(finding.verdict == symptom.verdict);
    CHECK(finding.cause.find(symptom.words) != std::string::npos);
    CHECK(finding.remedy.find("report it") != std::string::npos);
    ++found_out;
  }
  CHECK(found_out == symptoms.size());
}

}  // namespace
}  // namespace heddle::test
