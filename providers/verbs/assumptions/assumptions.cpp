#include "assumptions/assumptions.hpp"

#include <array>

#include "assumptions/checks.hpp"
#include "failure.hpp"

namespace heddle::verbs::assumptions {
namespace {

/// What a check needs of the device.
enum Need : unsigned { loopback = 1, connectx = 2, windows = 4, atomics = 8, shared_receives = 16 };

struct Assumption {
  const char* name;
  Outcome (*check)(const Subject&) = nullptr;
  unsigned needs = 0;
  const char* way_round = nullptr;  ///< Should it be broken.
};

/// One that cannot be provoked safely, or be seen, from one host.
struct Unchecked {
  const char* name;
  const char* reason;
};

constexpr const char* avoid_direct_path = R"(Set verbs.path = "generic")";

constexpr auto checked = std::to_array<Assumption>({
    {"empty_segment", check_empty_segment, loopback | connectx},
    {"scatter_to_cqe", check_scatter_to_cqe, loopback | connectx},
    {"results_in_place", check_results_in_place, loopback | connectx, avoid_direct_path},
    {"stale_arm", check_stale_arm, loopback | connectx},
    {"single_event", check_single_event, loopback | connectx},
    {"unpaged_status", check_unpaged_status, loopback},
    {"atomic_byte_order", check_atomic_byte_order, loopback | atomics, "Expose no region with device_atomics"},
    {"rebind_key", check_rebind_key, loopback | connectx | windows},
    {"flushed_bind", check_flushed_bind, loopback | windows},
    {"invalidate_waits", check_invalidate_waits, loopback | windows},
    {"any_address", check_any_address, loopback},
    {"any_paged_address", check_any_paged_address, loopback | connectx, R"(Set memory.odp = "off")"},
    {"relaxed_order", check_relaxed_order, loopback, "Set memory.relaxed_ordering = false"},
    {"ece_agreement", check_ece_agreement, 0, "Set verbs.ece = false"},
    {"smi_name", check_smi_name, 0},
    {"bond_size", check_bond_size, 0},
    {"flush_after_event", check_flush_after_event, loopback},
    {"vendor_syndromes", check_vendor_syndromes, loopback | connectx},
    {"responder_events", check_responder_events, loopback | connectx},
    {"shared_doorbell", check_shared_doorbell, loopback | connectx, avoid_direct_path},
    {"srq_link", check_srq_link, loopback | connectx | shared_receives, avoid_direct_path},
    {"doorbell_rules", check_doorbell_rules, loopback | connectx | shared_receives, avoid_direct_path},
});

constexpr auto unchecked = std::to_array<Unchecked>({
    {"failed_device", "only a reset or a fault makes a device fail, which would break all that uses it"},
    {"port_down", "taking a port down would break all that uses it"},
    {"idle_events", "a path cannot be broken without breaking all that uses it"},
    {"flow_label", "a packet's UDP port shows only on the wire, and these checks send nothing there"},
    {"read_rate", "it takes another host: compare `heddle bw --op get -s 1M` with verbs.lanes at 1 and at 2"},
});

/// Null if the device has all of `needs`.
const char* what_is_missing(unsigned needs, const Subject& subject) {
  const Device& device = *subject.setup.device;
  if (needs & connectx && !subject.host.named(device.name()).mlx5) return "it concerns only ConnectX cards";
  if (needs & windows && !device.claims_windows()) return "the device has no memory windows";
  if (needs & windows && device.is_soft_roce()) return "Heddle uses no memory windows on Soft-RoCE";
  if (needs & atomics && !device.has_atomics()) return "the device has no atomics";
  if (needs & shared_receives && !device.shares_receives()) return "the device has no shared receive queue";
  if (needs & loopback && !is_full_member(subject.setup.route.partition.key))
    return "a limited member of a partition cannot reach itself";
  return nullptr;
}

Outcome outcome_of(const Assumption& assumption, const Subject& subject) try {
  if (const char* missing = what_is_missing(assumption.needs, subject)) return {Outcome::not_checked, missing};
  return assumption.check(subject);
} catch (const Failure& failure) {
  return {Outcome::broken, failure.what()};
}

void report(const Assumption& assumption, Outcome outcome, heddle_finding_visitor visit, void* visitor) {
  heddle_verdict verdict = HEDDLE_VERDICT_OK;
  std::string remedy;
  if (outcome.kind == Outcome::not_checked) {
    verdict = HEDDLE_VERDICT_NOTE;
    outcome.seen.insert(0, "not checked: ");
    remedy = "Nothing is needed";
  } else if (outcome.kind == Outcome::differs) {
    verdict = HEDDLE_VERDICT_WARNING;
    remedy = "Transfers are not affected, but report it, so that the software NIC can be corrected";
  } else if (outcome.kind == Outcome::broken) {
    verdict = HEDDLE_VERDICT_FAILED;
    remedy =
        std::string(assumption.way_round ? assumption.way_round : "Do not rely on this device") + ", and report it";
  }
  const heddle_finding finding{sizeof finding, verdict, assumption.name, outcome.seen.c_str(),
                               remedy.empty() ? nullptr : remedy.c_str()};
  visit(visitor, &finding);
}

}  // namespace

void examine(const heddle_open_params& params, heddle_finding_visitor visit, void* visitor) {
  const Survey host = Survey::take();
  Setup setup{.log = Log(*params.host), .options = Options::read(*params.host)};
  RouteFilter filter = RouteFilter::of(setup.options);
  filter.device = params.device;
  setup.route = choose_route(host.devices, filter);
  setup.device = host.opened.at(setup.route.device);
  for (const Assumption& assumption : checked)
    report(assumption, outcome_of(assumption, {setup, host}), visit, visitor);
  for (const auto& [name, reason] : unchecked) report({name}, {Outcome::not_checked, reason}, visit, visitor);
}

}  // namespace heddle::verbs::assumptions
