#include "doctor/doctor.hpp"

#include <memory>

#include "cli/failure.hpp"
#include "cli/run_options.hpp"
#include "common/text.hpp"
#include "compare/remote.hpp"
#include "doctor/checks.hpp"
#include "info/options.hpp"

namespace heddle::app::checkup {

namespace {

struct DoctorOptions : CheckOptions {
  std::optional<Address> host;
  std::optional<Address> bind;
  std::optional<std::uint16_t> port;
  bool serve = false;
};

Setup setup_of(const DoctorOptions& options) {
  const auto& [host, bind, port] = std::tie(options.host, options.bind, options.port);
  if (options.serve && host) throw_usage("--serve makes a server, so it takes no host");
  if (!options.serve && !host && (port || bind)) throw_usage("-p and --bind need a host, or --serve");
  if (host && bind && bind->port) throw_usage("a client's --bind takes no port");
  const std::optional<Address>& server = host ? host : bind;
  const auto own_port = server ? server->port : std::nullopt;
  if (own_port && port && own_port != port) throw_usage("the address and -p give different ports");
  Setup setup = options.setup();
  setup.port = own_port.value_or(port.value_or(default_port));
  if (host && setup.port == 0) throw_usage("a client cannot dial port 0. Give the port that the server printed");
  if (host) setup.host = host->host;
  if (bind) setup.bind = bind->host;
  return setup;
}

int run_doctor(const DoctorOptions& options) {
  const Setup setup = setup_of(options);
  FindingLog log(options.json);
  if (options.host || options.serve) {
    Inventory named;
    if (Probe probe(setup); !options.device.empty()) named = take_inventory(probe, setup.settings, options.device);
    if (options.serve) serve_comparisons(setup);
    check_path(setup, named, log);
    return log.finish(join_address(setup.host, setup.port));
  }
  Probe probe(setup);
  const Inventory inventory = take_inventory(probe, setup.settings, options.device);
  check_host(probe, setup.settings, inventory, log);
  check_cards(inventory, log);
  if (options.device.empty()) check_unseen_cards(inventory, log);
  check_devices(probe, setup.settings, inventory, log);
  return log.finish("");
}

}  // namespace

Command doctor_command() {
  const auto options = std::make_shared<DoctorOptions>();
  Command command{.name = "doctor",
                  .summary = "Try each step on each device, or a path to a server, and say what to mend",
                  .examples =
                      "  heddle doctor                      this host and all its devices\n"
                      "  heddle doctor -d mlx5_0 --json     one card, for a script\n"
                      "  heddle doctor --serve              on node1: a server, until it is stopped\n"
                      "  heddle doctor node1                on node2: the path to it, on each provider",
                  .options = options->describe(),
                  .run = [options] { return guarded(options->json, [&] { return run_doctor(*options); }); }};
  const std::vector<Option> own{
      {"host", "HOST[:PORT]", "Check the path to this server",
       [options](Text text) { options->host = parse_address(text); }},
      {"--serve", "", "Be the server for `heddle doctor HOST`", [options](Text) { options->serve = true; }},
      {"-p,--port", "PORT", "The server's control port (18615)",
       [options](Text text) { options->port = parse_port(text); }},
      {"--bind", "ADDRESS", "The local address to listen on or dial from",
       [options](Text text) { options->bind = parse_address(text); }}};
  command.options.insert(command.options.end(), own.begin(), own.end());
  return command;
}

}  // namespace heddle::app::checkup
