// UCX's own benchmark.
#include <fmt/core.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <algorithm>
#include <fstream>
#include <iterator>
#include <sstream>
#include <stdexcept>
#include <thread>

#include "common/text.hpp"
#include "driver/contender.hpp"

namespace heddle::versus {

namespace {

std::uint16_t free_port() {
  const app::Descriptor probe(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t length = sizeof address;
  auto* name = reinterpret_cast<sockaddr*>(&address);
  if (probe.get() < 0 || bind(probe.get(), name, length) != 0 || getsockname(probe.get(), name, &length) != 0) {
    app::throw_errno("find a free port");
  }
  return ntohs(address.sin_port);
}

/// It takes the first caller for its client, so a trial connection will not do.
bool is_listening(std::uint16_t port) {
  std::ostringstream table;
  table << std::ifstream("/proc/net/tcp").rdbuf();
  return table.str().find(fmt::format(":{:04X} 00000000:0000 0A", port)) != std::string::npos;
}

/// The words of the last line that the client prints with a number for its first, commas counting as spaces.
Words run_tool(const Process::Command& serving, const Process::Command& calling, std::uint16_t port, CpuPair cpus) {
  Process server(serving, cpus.server);
  for (int look = 0; !is_listening(port); ++look) {
    if (look == 4000 || server.has_ended()) throw std::runtime_error("its server did not start");
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  Process client(calling, cpus.client);
  Words figures;
  while (std::optional<std::string> line = client.stream().read(20)) {
    std::ranges::replace(*line, ',', ' ');
    std::istringstream text(*line);
    Words words{std::istream_iterator<std::string>(text), {}};
    if (!words.empty() && std::isdigit(words[0][0]) != 0) figures = std::move(words);
  }
  if (figures.size() != 8) throw std::runtime_error("it printed no result");
  return figures;
}

Process::Command with(Process::Command command, const Words& more) {
  command.arguments.insert(command.arguments.end(), more.begin(), more.end());
  return command;
}

class UcxPerftest final : public Contender {
 public:
  UcxPerftest(std::string program, Words environment, CpuPair cpus)
      : common_{.arguments = {std::move(program)}, .environment = std::move(environment), .capture = true},
        cpus_(cpus) {}

  Timing run(const Trial& trial) override {
    const bool stream = trial.pattern == Pattern::stream;
    const std::uint16_t port = free_port();
    const Process::Command server = with(common_, {"-p", std::to_string(port), "-c", std::to_string(cpus_.server)});
    const Process::Command client =
        with(common_, {"127.0.0.1", "-p", std::to_string(port), "-c", std::to_string(cpus_.client), "-f", "-v", "-t",
                       stream ? "tag_bw" : "tag_lat", "-s", std::to_string(trial.size), "-O",
                       std::to_string(stream ? trial.window : 1), "-n", std::to_string(trial.count), "-w",
                       std::to_string(trial.count / 4 + 1)});
    constexpr std::size_t overall_messages_a_second = 7;
    return {.seconds = 1 / std::stod(run_tool(server, client, port, cpus_)[overall_messages_a_second])};
  }

 private:
  Process::Command common_;
  CpuPair cpus_;
};

}  // namespace

std::unique_ptr<Contender> ucx_perftest(const std::string& program, const Words& environment, CpuPair cpus) {
  return std::make_unique<UcxPerftest>(program, environment, cpus);
}

}  // namespace heddle::versus
