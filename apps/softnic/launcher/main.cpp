#include <fcntl.h>
#include <fmt/core.h>
#include <getopt.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <stdexcept>
#include <system_error>

#include "common/control.hpp"
#include "launcher/command.hpp"
#include "launcher/host.hpp"
#include "launcher/server.hpp"
#include "launcher/tree.hpp"

namespace softnic {
namespace {

constexpr int exit_bad_usage = 2;

constexpr std::string_view help = R"(Usage: heddle-softnic [OPTION...] -- COMMAND [ARGUMENT...]
       heddle-softnic --set DEVICE FAULT

Runs COMMAND, and all that it starts, on a private fabric with one software
ConnectX-5 (mlx5_0), under the unmodified libibverbs and libmlx5.

  --host FILE       take the devices, their limits and their faults from a TOML
                    file instead; --odp then overrides it for every device
  --gpu             add two software GPUs, unless the host file has its own
  --gpu=ACCESS      and let every device reach them by dmabuf (default),
                    peer_memory or both, or not at all: refused, blocked or none
  --doorbells=trap  check each store to a doorbell register (default on x86-64)
  --doorbells=poll  treat the registers as memory, unchecked; for valgrind and
                    debuggers (default elsewhere)
  --odp=none        refuse on-demand paging (default)
  --odp=full        offer it for every RC operation
  --odp=empty       claim it, but for no operation
  --odp=LIST        offer it for some of send,recv,write,read,atomic,srq_recv
  --set DEVICE FAULT
                    from within COMMAND, start port_down, lose_packets,
                    lose_acks, delay_packets or fatal on a running device; the
                    word restore ends all but fatal
  -h, --help        show this text

The exit status is COMMAND's, or 128 plus the signal that ended it. It is 1 if
COMMAND succeeded but broke the device's rules, and 2 for bad usage or a bad
host file.

Examples:
  heddle-softnic -- ibv_devinfo
  heddle-softnic --host modest.toml -- ibv_devinfo -v
  heddle-softnic -- heddle pingpong --local -P verbs
  heddle-softnic -- sh -c 'heddle-softnic --set mlx5_0 port_down; ibv_devinfo'
)";

struct BadUsage : std::runtime_error {
  using std::runtime_error::runtime_error;
};

struct Options {
  bool help = false;
  bool trap_doorbells = can_trap;
  std::optional<std::string> host;
  std::optional<Paging> paging;
  bool gpu = false;
  std::optional<GpuAccess> gpu_access;
  const char* faulty_device = nullptr;
  char* const* command = nullptr;  ///< With `faulty_device`, the fault.
};

bool parse_doorbells(std::string_view mode) {
  if (mode != "trap" && mode != "poll") throw BadUsage(fmt::format("--doorbells takes trap or poll, not '{}'", mode));
  if (mode == "trap" && !can_trap) throw BadUsage("--doorbells=trap needs x86-64");
  return mode == "trap";
}

Paging parse_paging(std::string_view text) {
  try {
    return Paging::parse(text);
  } catch (const std::invalid_argument& error) {
    throw BadUsage(fmt::format("--odp {}", error.what()));
  }
}

GpuAccess parse_gpu_option(std::string_view text) {
  try {
    return parse_gpu_access(text);
  } catch (const std::invalid_argument& error) {
    throw BadUsage(fmt::format("--gpu {}", error.what()));
  }
}

Options parse(int argc, char** argv) {
  constexpr std::array<option, 7> known{{{"help", no_argument, nullptr, 'h'},
                                         {"doorbells", required_argument, nullptr, 'd'},
                                         {"gpu", optional_argument, nullptr, 'g'},
                                         {"host", required_argument, nullptr, 'H'},
                                         {"odp", required_argument, nullptr, 'o'},
                                         {"set", required_argument, nullptr, 's'}}};
  Options options;
  for (;;) {
    const char* word = argv[optind];
    switch (getopt_long(argc, argv, "+:h", known.data(), nullptr)) {
      case 'h': return {.help = true};
      case 'd': options.trap_doorbells = parse_doorbells(optarg); break;
      case 'g':
        options.gpu = true;
        if (optarg) options.gpu_access = parse_gpu_option(optarg);
        break;
      case 'H': options.host = optarg; break;
      case 'o': options.paging = parse_paging(optarg); break;
      case 's': options.faulty_device = optarg; break;
      case ':': throw BadUsage(fmt::format("{} needs a value", word));
      case '?': throw BadUsage(fmt::format("unknown option {}", word));
      default:
        if (options.faulty_device && (argc - optind != 1 || options.host || options.paging || options.gpu))
          throw BadUsage("--set takes a device and a fault, and nothing else");
        if (optind == argc) throw BadUsage("no command was given");
        options.command = argv + optind;
        return options;
    }
  }
}

Host describe_host(const Options& options) {
  Host host = options.host ? read_host(*options.host) : Host{.devices = std::vector<Device>(1)};
  for (Device& device : host.devices) {
    device.attributes.paging = options.paging.value_or(device.attributes.paging);
    device.attributes.gpu_access = options.gpu_access.value_or(device.attributes.gpu_access);
  }
  if (options.gpu && host.gpus.empty()) {
    for (size_t index = 0; index < default_gpus; ++index) host.gpus.emplace_back(index);
  }
  return host;
}

/// Keeps our reports out of a socket that took a closed stream's number. The command still finds that stream closed.
void reserve_standard_descriptors() {
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(stream, F_GETFD) < 0) open("/dev/null", O_RDONLY | O_CLOEXEC);
  }
}

int request_fault(const Options& options) try {
  set_fault(options.faulty_device, *options.command);
  return EXIT_SUCCESS;
} catch (const std::invalid_argument& refusal) {
  throw BadUsage(refusal.what());
}

int run(const Options& options) {
  reserve_standard_descriptors();
  Host host = describe_host(options);
  Nic nic{.devices = std::move(host.devices)};
  Command command;
  const Tree tree;
  for (size_t index = 0; index < nic.devices.size(); ++index) {
    tree.add_device(nic.devices[index].attributes, index);
    tree.show_port_state(nic.devices[index]);
  }
  for (const GpuAttributes& gpu : host.gpus) tree.add_gpu(gpu);
  nic.on_port_state = [&](const Device& device) { tree.show_port_state(device); };
  nic.on_renumbered = [&](const Device& device) { tree.show_addresses(device); };
  nic.on_out_of_buffer = [&](const Device& device) { tree.show_drops(device); };
  nic.on_traffic = [&](const Device& device) { tree.show_traffic(device); };
  Server server{nic, tree.socket()};
  prepare_environment(tree, options.trap_doorbells);
  if (!host.gpus.empty()) offer_gpus(tree, host.gpus);
  command.start(options.command);
  request_prompt_service();

  std::optional<int> status;
  while (!status) {
    server.run_until_readable(command.descriptor());
    status = command.handle_signals();
  }
  server.finish();

  const size_t violations = nic.report.violations();
  if (violations == 0) return *status;
  std::fprintf(stderr, "heddle-softnic: the run failed with %zu violation%s\n", violations, violations == 1 ? "" : "s");
  return *status == 0 ? EXIT_FAILURE : *status;
}

}  // namespace
}  // namespace softnic

int main(int argc, char** argv) {
  try {
    const auto options = softnic::parse(argc, argv);
    if (options.faulty_device) return softnic::request_fault(options);
    if (!options.help) return softnic::run(options);
    fmt::print("{}", softnic::help);
    if (std::fflush(stdout) != 0)
      throw std::system_error(errno, std::generic_category(), "cannot write to standard output");
    return EXIT_SUCCESS;
  } catch (const softnic::BadUsage& error) {
    std::fprintf(stderr, "heddle-softnic: %s\nTry 'heddle-softnic --help'.\n", error.what());
    return softnic::exit_bad_usage;
  } catch (const softnic::BadHost& error) {
    std::fprintf(stderr, "heddle-softnic: %s\n", error.what());
    return softnic::exit_bad_usage;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "heddle-softnic: %s\n", error.what());
    return EXIT_FAILURE;
  }
}
