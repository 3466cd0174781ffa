#include "examination.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cerrno>

#include "generic_path.hpp"
#include "mlx5/path.hpp"
#include "self_test.hpp"
#include "survey.hpp"

namespace heddle::verbs {
namespace {

constexpr const char* see_the_log = "Look for the driver's complaint in the kernel's log (dmesg)";

const char* remedy_for(const Route& route) {
  const PortInfo& port = route.port;
  if (!port.problem.empty()) return see_the_log;
  if (port.state == IBV_PORT_DOWN) return "If this port is meant to be in use, check its cable and the switch's port";
  if (port.state != IBV_PORT_ACTIVE) return "Start a subnet manager, on the switch or with opensm on one host";
  return "Check the port's addresses and partitions against verbs.gid_index and verbs.pkey";
}

class Examination {
 public:
  Examination(const heddle_open_params& params, heddle_finding_visitor visit, void* visitor)
      : visit_(visit),
        visitor_(visitor),
        name_(params.device),
        setup_{.log = Log(*params.host), .options = Options::read(*params.host)},
        filter_(RouteFilter::of(setup_.options)) {}

  void run() {
    if (!filter_.device.empty() && filter_.device != name_) {
      return report(HEDDLE_VERDICT_NOTE, "open", "not tried, since verbs.device is " + filter_.device,
                    "Name it with -d to try it");
    }
    if (!open()) return;
    const Survey survey = Survey::take();
    const DeviceInfo& info = survey.named(name_);
    const std::vector<Route> routes = usable_routes(survey, info);
    if (routes.empty() || !make_queues()) return;
    for (const Route& route : routes) {
      setup_.route = route;
      if (loop_back() && &route == &routes.front()) {
        try_direct_path(info);
        try_paging(info);
      }
    }
  }

 private:
  void report(heddle_verdict verdict, const char* step, const std::string& cause, const char* remedy = nullptr) const {
    const heddle_finding finding{sizeof finding, verdict, step, cause.c_str(), remedy};
    visit_(visitor_, &finding);
  }

  /// `body` returns what it saw.
  template <class Body>
  bool attempt(const char* step, const char* remedy, Body body) const {
    try {
      report(HEDDLE_VERDICT_OK, step, body());
      return true;
    } catch (const Failure& failure) {
      const bool is_setting = failure.cause() == HEDDLE_CAUSE_SETTING;
      report(HEDDLE_VERDICT_FAILED, step, failure.what(), is_setting ? "Change that setting" : remedy);
      return false;
    }
  }

  bool open() {
    const DeviceList list;
    const auto found = std::ranges::find(list.devices(), name_, [](ibv_device* it) { return ibv_get_device_name(it); });
    if (found == list.devices().end()) throw Failure(HEDDLE_CAUSE_NO_DEVICE, "there is no RDMA device named " + name_);
    const auto open_context = [&] {
      const Handle<ibv_context> context(ibv_open_device(*found));
      if (const int error = errno; !context) throw explain({"open a context", name_, "", error}, LockedMemory::now());
      return fmt::format("/dev/infiniband/{}, with libibverbs {}", (*found)->dev_name, library_version());
    };
    const auto allocate_domain = [&] {
      setup_.device = Device::share(*found);
      return fmt::format("allocated, with firmware {}", setup_.device->limits().fw_ver);
    };
    return attempt("open", "Check that this user, and this container, may read and write /dev/infiniband/uverbs*",
                   open_context) &&
           attempt("protection_domain", see_the_log, allocate_domain);
  }

  /// Reports each port. One that is out of use is a failure only if the settings leave no other.
  std::vector<Route> usable_routes(const Survey& survey, const DeviceInfo& info) const {
    std::vector<Route> routes = rank_routes(survey.devices, filter_);
    const auto unusable =
        filter_.is_narrow() && !routes.front().usable ? HEDDLE_VERDICT_FAILED : HEDDLE_VERDICT_WARNING;
    std::erase_if(routes, [&](const Route& route) { return route.device != name_; });
    for (const Route& route : routes) {
      const std::string text = fmt::format("port {}: {}", route.port.number, route.reason);
      if (route.usable) {
        report(HEDDLE_VERDICT_OK, "port", text);
      } else if (route.port.number != 0) {
        const bool is_unwanted = filter_.port && *filter_.port != route.port.number;
        report(is_unwanted && unusable != HEDDLE_VERDICT_FAILED ? HEDDLE_VERDICT_NOTE : unusable, "port", text,
               is_unwanted ? "Change verbs.port to use it" : remedy_for(route));
      } else if (info.problem.empty() && is_smi(info)) {
        report(HEDDLE_VERDICT_NOTE, "device", route.reason, "Use the card's other device");
      } else if (info.iwarp || !info.problem.empty()) {
        report(HEDDLE_VERDICT_NOTE, "device", route.reason, "Use it through the provider ofi");
      } else {
        report(unusable, "settings", route.reason, "Set that to auto, or use another device");
      }
    }
    std::erase_if(routes, [](const Route& route) { return !route.usable; });
    return routes;
  }

  /// Each as small as can be, so that a limit on its size is not taken for a lack of the thing itself.
  bool make_queues() const {
    const Device& device = *setup_.device;
    constexpr std::uint32_t entries = 16;
    constexpr std::size_t page = 4096;
    Handle<ibv_cq> completions;
    const auto create_completion_queue = [&] {
      completions =
          device.own(ibv_create_cq(device.context(), entries, nullptr, nullptr, 0), "create a completion queue", page);
      return "created";
    };
    const auto create_pair = [&] {
      ibv_qp_init_attr shape{.send_cq = completions.get(),
                             .recv_cq = completions.get(),
                             .cap = {entries, entries, 1, 1},
                             .qp_type = IBV_QPT_RC};
      device.own(ibv_create_qp(device.domain(), &shape), "create a queue pair", page);
      return "created, for reliable connections";
    };
    const auto pin = [&] {
      const QueueSizes sizes(setup_.options, device.limits(), LockedMemory::room());
      const std::size_t size = std::max(sizes.slots_for(1), sizes.own_slots) * sizes.slot_bytes;
      const PinnedPages pages(device, size, HEDDLE_ACCESS_LOCAL_WRITE);
      return fmt::format("pinned {}, as a worker's receive slots need", size_text(size));
    };
    return attempt("completion_queue", see_the_log, create_completion_queue) &&
           attempt("queue_pair", see_the_log, create_pair) && attempt("registration", see_the_log, pin);
  }

  std::string test_generic_path(bool on_demand) const {
    OpenPath path = generic::open(setup_);
    run_self_test(path, on_demand);
    return fmt::format("port {}: sends, writes and reads{} arrived intact", setup_.route.port.number,
                       on_demand ? " of memory that is paged on demand" : " through libibverbs");
  }

  bool loop_back() const {
    if (is_full_member(setup_.route.partition.key)) {
      return attempt("loopback", "Check the port's state and error counters, and the kernel's log (dmesg)",
                     [&] { return test_generic_path(false); });
    }
    report(HEDDLE_VERDICT_NOTE, "loopback", "a limited member of a partition cannot reach itself",
           "Check it against a full member, with `heddle doctor HOST`");
    return false;
  }

  void try_direct_path(const DeviceInfo& info) const {
    const char* step = "mlx5_self_test";
    if (!info.mlx5 || !info.shares_receives) {
      return report(HEDDLE_VERDICT_NOTE, step, "the mlx5 path needs a ConnectX card with a shared receive queue",
                    "Nothing is needed: the generic path is used");
    }
    if (setup_.options.path == "generic") {
      return report(HEDDLE_VERDICT_NOTE, step, "not tried, since verbs.path is generic", "Set it to auto to try it");
    }
    attempt(step, R"(Set verbs.path = "generic", and report this with the output of `heddle info`)", [&] {
      mlx5::open(setup_);
      return "the direct path works";
    });
  }

  void try_paging(const DeviceInfo& info) const {
    if (!info.unpaged.empty()) {
      const bool claims = (setup_.device->paging().general_caps & IBV_ODP_SUPPORT) != 0;
      return report(HEDDLE_VERDICT_NOTE, "odp",
                    claims ? "memory is pinned: it claims on-demand paging, but lacks it for " + info.unpaged
                           : "memory is pinned: it has no on-demand paging",
                    "Keep the locked-memory limit above what your buffers need");
    }
    if (setup_.options.odp == "off") {
      return report(HEDDLE_VERDICT_NOTE, "odp", "not tried, since memory.odp is off", "Set it to auto to try it");
    }
    attempt("odp", R"(Set memory.odp = "off", to pin memory)", [&] { return test_generic_path(true); });
  }

  heddle_finding_visitor visit_;
  void* visitor_;
  std::string name_;
  Setup setup_;
  RouteFilter filter_;
};

}  // namespace

void examine(const heddle_open_params& params, heddle_finding_visitor visit, void* visitor) {
  Examination(params, visit, visitor).run();
}

}  // namespace heddle::verbs
