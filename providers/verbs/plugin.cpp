// The plugin's entry point and control calls.
#include <fmt/core.h>

#include <atomic>
#include <set>

#include "generic_path.hpp"
#include "inspection.hpp"
#include "mlx5/path.hpp"
#include "ordering.hpp"
#include "packets/extension.hpp"
#include "routes.hpp"
#include "self_test.hpp"
#include "survey.hpp"

namespace heddle::verbs {
namespace {

void list_devices(const heddle_host& host, heddle_device_visitor visit, void* visitor) {
  const Survey survey = Survey::take();
  const std::vector<Route> routes = rank_routes(survey.devices, RouteFilter::of(Options::read(host)));
  std::set<std::string> visited;
  for (const Route& route : routes) {
    if (!visited.insert(route.device).second) continue;  // its best port speaks for a device
    const ListedDevice device{{.size = sizeof(heddle_device),
                               .variant = "",
                               .name = route.device.c_str(),
                               .problem = route.usable ? nullptr : route.reason.c_str(),
                               .flags = route.device_flags()},
                              survey,
                              routes};
    visit(visitor, &device);
  }
}

Paging choose_paging(const Setup& setup) {
  const auto because = [&](Paging paging, const std::string& reason) {
    setup.log.info(fmt::format("verbs: {} {}", setup.device->name(), reason));
    return paging;
  };
  if (const std::string missing = unpaged_operations(setup.device->paging()); !missing.empty()) {
    return because(Paging::lacking, "pins memory, because it lacks on-demand paging for " + missing);
  }
  if (setup.options.odp == "off") return because(Paging::turned_off, R"(pins memory, because memory.odp is "off")");
  if (setup.options.odp == "on") return because(Paging::used, "pages the application's memory on demand");
  return because(Paging::used, "pins memory, and pages on demand what cannot be pinned");
}

bool relaxes_order(const Setup& setup) {
  const Ordering ordering =
      choose_ordering(setup.options.relaxed_ordering, setup.device->is_emulated(), Processor::of_this_host());
  setup.log.info(fmt::format("verbs: {} asks for {} ordering, because {}", setup.device->name(),
                             ordering.is_relaxed ? "relaxed" : "strict", ordering.reason));
  return ordering.is_relaxed;
}

Setup prepare(const heddle_open_params& params) {
  Setup setup{.log = Log(*params.host), .options = Options::read(*params.host)};
  take_route(params, setup);
  setup.paging = choose_paging(setup);
  setup.relaxes_order = relaxes_order(setup);
  if (params.size > offsetof(heddle_open_params, setup_thread)) setup.thread = params.setup_thread;
  return setup;
}

OpenPath open_path(const Setup& setup) {
  const std::string& wanted = setup.options.path;
  if (!setup.device->shares_receives()) {
    setup.log.info(
        fmt::format("verbs: {} has no shared receive queue, so it takes the generic path, and each "
                    "connection pins receive slots of its own",
                    setup.device->name()));
    return generic::open(setup);
  }
  if (wanted == "generic" || !mlx5::supports(*setup.device)) return generic::open(setup);
  try {
    return mlx5::open(setup);
  } catch (const Failure& failure) {
    if (wanted == "mlx5") throw;
    OpenPath fallback = generic::open(setup);  // if this throws too, the fault was not the direct path's
    setup.log.warn(fmt::format("verbs: using the slower generic path, because {}", failure.what()));
    return fallback;
  }
}

/// Windows decide what a peer can reach, and exact registrations can do that too, so none is used untested.
bool prove_windows(OpenPath& path, const Setup& setup) {
  const auto doing_without = [&](std::string_view reason) {
    return fmt::format("verbs: {} uses no memory windows, and so registers each buffer that it lends, because {}",
                       setup.device->name(), reason);
  };
  if (!setup.device->claims_windows()) {
    setup.log.info(doing_without("it has none of type 2"));
    return false;
  }
  if (setup.device->is_soft_roce()) {
    setup.log.info(doing_without("Soft-RoCE lets a peer reach beyond a window's bounds"));
    return false;
  }
  if (!is_full_member(setup.route.partition.key)) {
    setup.log.info(doing_without("a limited member of a partition cannot reach itself to test them"));
    return false;
  }
  try {
    run_window_test(path);
    return true;
  } catch (const Failure& failure) {
    if (!path.transport) path = open_path(setup);  // if this throws too, the fault was not the windows'
    setup.log.warn(doing_without(failure.what()));
    return false;
  }
}

/// Older kernels leave a pinned page to whichever process does not write it first, so the parent can lose it.
void warn_if_fork_is_unsafe(const Log& log) {
  static std::atomic<bool> warned = false;
  if (ibv_is_fork_initialized() != IBV_FORK_DISABLED || warned.exchange(true)) return;
  log.warn(
      "verbs: this kernel does not say that it copies pinned pages at a fork, so after fork() the device may use the "
      "wrong memory. Start programs with posix_spawn, or use Linux 5.13 or later");
}

Transport* open(const heddle_open_params& params, heddle_capabilities& capabilities) {
  const Setup setup = prepare(params);
  OpenPath path = open_path(setup);
  if (prove_windows(path, setup)) path.transport->queues().offer_windows();
  warn_if_fork_is_unsafe(setup.log);
  setup.log.info(fmt::format("verbs: opened {} on the {} path{}", setup.route.place(), path.name,
                             setup.route.emulated ? " (an emulated device)" : ""));
  path.transport->queues().describe(capabilities);
  capabilities.path = path.name;
  capabilities.table = path.table;
  return path.transport.release();
}

Transport& as_transport(heddle_transport* transport) noexcept { return *static_cast<Transport*>(transport); }

constexpr heddle_device_memory device_memory_table{
    .size = sizeof device_memory_table,
    .register_range = [](heddle_transport* transport, const heddle_device_range* range, std::uint32_t access,
                         heddle_registration** registration, heddle_error* error) {
      return guarded(
          error, [&] { *registration = as_transport(transport).queues().register_range(*range, access).release(); });
    }};

}  // namespace

heddle_provider control_table() noexcept {
  heddle_provider table{.size = sizeof table, .abi = HEDDLE_PROVIDER_ABI};
  table.list_devices = [](const heddle_host* host, heddle_device_visitor visit, void* visitor, heddle_error* error) {
    return guarded(error, [&] { list_devices(*host, visit, visitor); });
  };
  table.open = [](const heddle_open_params* params, heddle_transport** transport, heddle_capabilities* capabilities,
                  heddle_error* error) { return guarded(error, [&] { *transport = open(*params, *capabilities); }); };
  table.close = [](heddle_transport* transport) { delete &as_transport(transport); };
  table.create_connection = [](heddle_transport* transport, const heddle_connection_params* params,
                               heddle_connection** connection, heddle_address* address, heddle_error* error) {
    return guarded(error, [&] {
      Connection& created = as_transport(transport).create_connection(params->owner, Gid::of(params->local));
      if (params->dialler) created.require_probe();
      *connection = &created;
      *address = created.address().encode();
    });
  };
  table.connect = [](heddle_connection* connection, const heddle_address* peer, heddle_error* error) {
    return guarded(error, [&] { static_cast<Connection*>(connection)->begin_connect(Address::decode(*peer)); });
  };
  table.disconnect = [](heddle_connection* connection) { static_cast<Connection*>(connection)->disconnect(); };
  table.register_memory = [](heddle_transport* transport, void* data, std::size_t length, std::uint32_t access,
                             heddle_registration** registration, heddle_error* error) {
    return guarded(error, [&] {
      const std::span memory(static_cast<std::byte*>(data), length);
      *registration = as_transport(transport).queues().register_memory(memory, access).release();
    });
  };
  table.deregister = [](heddle_registration* registration) { delete static_cast<Registration*>(registration); };
  table.open_window = [](heddle_connection* connection, const heddle_work* work, std::uint32_t access,
                         heddle_window** window) {
    return static_cast<Connection*>(connection)->open_window(*work, access, window);
  };
  table.close_window = [](heddle_connection* connection, heddle_window* window, void* context) {
    return static_cast<Connection*>(connection)->close_window(*window, context);
  };
  table.free_window = [](heddle_window* window) {
    auto& closed = *static_cast<MemoryWindow*>(window);
    closed.pool->take_back(closed);
  };
  table.wait_descriptor = [](heddle_transport* transport) {
    return as_transport(transport).queues().waiter().descriptor();
  };
  table.arm = [](heddle_transport* transport) { return as_transport(transport).arm() ? 1 : 0; };
  table.extension = [](const char* name) -> const void* {
    if (std::string_view(name) == HEDDLE_PACKETS) return &packets::table();
    if (std::string_view(name) == HEDDLE_ROUTES) return &route_table();
    if (std::string_view(name) == HEDDLE_DEVICE_MEMORY) return &device_memory_table;
    return std::string_view(name) == HEDDLE_INSPECTION ? &inspection() : nullptr;
  };
  return table;
}

}  // namespace heddle::verbs

const heddle_provider* heddle_provider_table() { return &heddle::verbs::generic::table(); }
