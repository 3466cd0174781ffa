#include "doctor/doctor.hpp"

#include <memory>

#include "cli/failure.hpp"
#include "cli/run_options.hpp"
#include "common/text.hpp"
#include "compare/remote.hpp"
#include "doctor/checks.hpp"
#include "doctor/report.hpp"
#include "info/document.hpp"
#include "info/options.hpp"
#include "probe/finding.hpp"

namespace heddle::app::checkup {

namespace {

struct DoctorOptions : CheckOptions {
  std::optional<Address> host;
  std::optional<Address> bind;
  std::optional<std::uint16_t> port;
  bool serve = false;
  bool full = false;
  std::string report;
};

Setup setup_of(const DoctorOptions& options) {
  const auto& [host, bind, port] = std::tie(options.host, options.bind, options.port);
  if (options.serve && host) throw_usage("--serve makes a server, so it takes no host");
  if (!options.serve && !host && (port || bind)) throw_usage("-p and --bind need a host, or --serve");
  if (options.full && (host || options.serve))
    throw_usage("--full checks this host alone, so it takes no host or --serve");
  if (!options.full && !options.report.empty()) throw_usage("--report needs --full");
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

int check_this_host(const DoctorOptions& options, const Setup& setup, FindingLog& log) {
  std::optional<BugReport> report;
  if (options.full) report.emplace(options.report);
  Probe probe(setup);
  const Inventory inventory = take_inventory(probe, setup.settings, options.device);
  const std::vector<Rail> rails = list_rails(setup.settings, inventory);
  check_host(probe, setup.settings, inventory, log);
  check_cards(inventory, log);
  if (options.device.empty()) check_unseen_cards(inventory, log);
  check_devices(probe, setup.settings, inventory, log);
  check_rails(rails, log);
  const GpuInventory gpus = take_gpu_inventory(probe, setup.settings, inventory);
  check_gpus(gpus, setup.settings, log);
  log.add_fields(gpu_fields(gpus));
  if (!report) return log.finish();

  check_fully(setup, inventory, rails, log);
  const std::string file = report->write(log.to_json(), setup.settings, inventory, rails);
  const int status = log.finish({{"report", file}});
  if (!options.json)
    emit("The report is in " + printable(file) +
         "\nAttach it to a bug report. It names this host and its addresses, but holds no secret.\n");
  return status;
}

int run_doctor(const DoctorOptions& options) {
  const Setup setup = setup_of(options);
  FindingLog log(options.json);
  if (!options.host && !options.serve) return check_this_host(options, setup, log);
  Inventory named;
  if (Probe probe(setup); !options.device.empty()) named = take_inventory(probe, setup.settings, options.device);
  if (options.serve) serve_comparisons(setup);
  check_path(setup, named, log);
  return log.finish({{"peer", plain(join_address(setup.host, setup.port))}});
}

}  // namespace

Command doctor_command() {
  const auto options = std::make_shared<DoctorOptions>();
  Command command{.name = "doctor",
                  .summary = "Try each step on each device, or a path to a server, and say what to mend",
                  .examples =
                      "  heddle doctor                      this host and all its devices\n"
                      "  heddle doctor -d mlx5_0 --json     one card, for a script\n"
                      "  heddle doctor --full               also every assumption and rail, with a report for a bug\n"
                      "  heddle doctor --serve              on node1: a server, until it is stopped\n"
                      "  heddle doctor node1                on node2: the path to it, on each provider",
                  .options = options->describe(),
                  .run = [options] { return guarded(options->json, [&] { return run_doctor(*options); }); }};
  const std::vector<Option> own{
      {"host", "HOST[:PORT]", "Check the path to this server",
       [options](Text text) { options->host = parse_address(text); }},
      {"--full", "", "Also check what is assumed of each card, try every rail, and write a report",
       [options](Text) { options->full = true; }},
      {"--report", "FILE", "Where --full writes it (./heddle-doctor-TIME.json)",
       [options](Text text) {
         if (text.empty()) throw_usage("expected a file");
         options->report = text;
       }},
      {"--serve", "", "Be the server for `heddle doctor HOST`", [options](Text) { options->serve = true; }},
      {"-p,--port", "PORT", "The server's control port (18615)",
       [options](Text text) { options->port = parse_port(text); }},
      {"--bind", "ADDRESS", "The local address to listen on or dial from",
       [options](Text text) { options->bind = parse_address(text); }}};
  command.options.insert(command.options.end(), own.begin(), own.end());
  return command;
}

}  // namespace heddle::app::checkup
