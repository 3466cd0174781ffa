#include "inspection.hpp"

#include <endian.h>
#include <fmt/format.h>

#include <algorithm>
#include <bit>

#include "assumptions/assumptions.hpp"
#include "examination.hpp"
#include "transport.hpp"

namespace heddle::verbs {
namespace {

struct DetailWriter {
  heddle_detail_visitor visit;
  void* visitor;
  std::string prefix;

  void operator()(const char* name, const auto& value) const {
    visit(visitor, (prefix + name).c_str(), fmt::to_string(value).c_str());
  }
  [[nodiscard]] DetailWriter part(const char* kind, unsigned number) const {
    return {visit, visitor, fmt::format("{}{}.{}.", prefix, kind, number)};
  }
};

const char* yes_or_no(bool holds) { return holds ? "yes" : "no"; }

void describe_connection(const Connection& connection, const DetailWriter& say) {
  const Queues& queues = connection.queues();
  const Route& route = connection.route();
  say("port", route.port.number);
  say("link_layer", name_of(route.source.fabric));
  say("mtu", connection.mtu());
  if (route.global) {
    say("gid_index", route.source.index);
    say("gid", route.source.gid.text());
  }
  say("inline", queues.shape().inline_bytes);
  say("service_level", queues.options().service_level);
  say("traffic_class", traffic_class(route, queues.options()));
  if (connection.ece() != 0) say("ece", fmt::format("{:#x}", connection.ece()));
  say("odp", queues.paging() == Paging::used ? "on" : "off");
  say("windows", yes_or_no(queues.offers_windows()));
  say("libibverbs", library_version());
}

const char* state_name(ibv_port_state state) {
  switch (state) {
    case IBV_PORT_DOWN: return "down";
    case IBV_PORT_INIT: return "init";
    case IBV_PORT_ARMED: return "armed";
    case IBV_PORT_ACTIVE: return "active";
    default: return "unknown";
  }
}

/// Each speed has a bit of its own. For any other code the kernel either refuses the file, or makes up the lowest rate.
std::string rate_of(const Device& device, const PortInfo& port) {
  const std::string rate = device.attribute(fmt::format("ports/{}/rate", port.number));
  return rate.empty() || !std::has_single_bit(port.speed_code) ? "unknown" : rate;
}

void describe_link(const Device& device, const PortInfo& port, const DetailWriter& say) {
  say("state", state_name(port.state));
  if (!port.problem.empty()) return;
  say("link_layer", port.ethernet ? "Ethernet" : "InfiniBand");
  say("rate", rate_of(device, port));
  say("mtu", port.mtu);
  if (!port.ethernet) say("lid", port.lid);
  for (const GidEntry& entry : port.gids) {
    say.part("gids", entry.index)("gid", entry.gid.text());
    say.part("gids", entry.index)("type", name_of(entry.fabric));
  }
}

void describe_abilities(const Device& device, const DeviceInfo& info, const DetailWriter& say) {
  const ibv_device_attr& limits = device.limits();
  say("firmware", limits.fw_ver);
  if (const std::string board = device.attribute("board_id"); !board.empty()) say("board_id", board);
  say("guid", fmt::format("{:016x}", be64toh(limits.node_guid)));
  say("paths", info.mlx5 && info.shares_receives ? "mlx5, generic" : "generic");
  say("shared_receive_queue", yes_or_no(info.shares_receives));
  say("atomics", yes_or_no(device.has_atomics()));
  say("memory_windows", yes_or_no(device.claims_windows()));
  say("odp", yes_or_no(info.unpaged.empty()));
  if (!info.unpaged.empty()) say("odp_lacks", info.unpaged);
  say("max_queue_pairs", limits.max_qp);
  say("max_completions", limits.max_cqe);
  say("max_segments", limits.max_sge);
  say("max_reads", limits.max_qp_init_rd_atom);
}

void describe_device(const ListedDevice& listed, const DetailWriter& say) {
  const DeviceInfo& info = listed.survey.named(listed.name);
  say("libibverbs", library_version());
  say("fork_safe", yes_or_no(ibv_is_fork_initialized() != IBV_FORK_DISABLED));
  const auto opened = listed.survey.opened.find(info.name);
  if (opened == listed.survey.opened.end()) return;
  describe_abilities(*opened->second, info, say);
  for (const PortInfo& port : info.ports) describe_link(*opened->second, port, say.part("ports", port.number));
  bool is_best = true;
  for (const Route& route : listed.routes) {
    if (route.device != info.name || route.port.number == 0) continue;
    say.part("ports", route.port.number)(route.usable ? "reason" : "problem", route.reason);
    if (route.usable) say.part("ports", route.port.number)("rank", &route - listed.routes.data() + 1);
    if (!std::exchange(is_best, false) || !route.usable) continue;
    say("reason", route.place() + ": " + route.reason);
    if (!is_full_member(route.partition.key)) say("reach", "peers");
  }
}

}  // namespace

const heddle_inspection& inspection() noexcept {
  static constexpr heddle_inspection table{
      .size = sizeof table,
      .describe_connection =
          [](heddle_connection* connection, heddle_detail_visitor visit, void* visitor, heddle_error* error) {
            return guarded(error,
                           [&] { describe_connection(*static_cast<Connection*>(connection), {visit, visitor}); });
          },
      .describe_device =
          [](const heddle_device* device, heddle_detail_visitor visit, void* visitor, heddle_error* error) {
            return guarded(error,
                           [&] { describe_device(*static_cast<const ListedDevice*>(device), {visit, visitor}); });
          },
      .examine =
          [](const heddle_open_params* params, heddle_finding_visitor visit, void* visitor, heddle_error* error) {
            const bool is_of_assumptions = params->variant && params->variant == assumptions::variant;
            return guarded(error,
                           [&] { (is_of_assumptions ? assumptions::examine : examine)(*params, visit, visitor); });
          }};
  return table;
}

}  // namespace heddle::verbs
