// The driver's end of the talk in agents/trial.hpp.
#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>

#include <sstream>
#include <stdexcept>

#include "agents/agent.hpp"
#include "common/text.hpp"
#include "driver/contender.hpp"

namespace heddle::versus {

namespace {

class Agents final : public Contender {
 public:
  Agents(const Process::Command& client, const Process::Command& server, CpuPair cpus)
      : client_(client, cpus.client), server_(server, cpus.server) {}

  std::string connect() override {
    const auto [client_address, server_address] = answers();
    client_.stream().write(server_address);
    server_.stream().write(client_address);
    return answers().first;
  }

  Timing run(const Trial& trial) override {
    std::ostringstream line;
    line << trial;
    // The driver shares a CPU with one of them, which then spins until the other has its line too.
    const bool client_first = sched_getcpu() != client_.cpu();
    (client_first ? client_ : server_).stream().write(line.str());
    (client_first ? server_ : client_).stream().write(line.str());
    Timing timing;
    if (!(std::istringstream(answers().first) >> timing)) throw std::runtime_error("its answer is not a timing");
    return timing;
  }

 private:
  static std::string answer(Process& agent) {
    const std::string_view error = "error: ";
    std::optional<std::string> line = agent.stream().read(patience);
    if (!line) throw std::runtime_error("one of its processes has died, or stopped answering");
    if (line->starts_with(error)) throw std::runtime_error(line->substr(error.size()));
    return std::move(*line);
  }

  /// The client's and the server's. One that fails leaves the other waiting, so neither can be waited for alone.
  std::pair<std::string, std::string> answers() {
    constexpr int looks = 10 * patience;
    for (int look = 0; !client_.stream().has_input(0.1) && !client_.has_ended(); ++look) {
      if (look == looks) throw std::runtime_error("it has stopped answering");
      if (server_.stream().has_input(0) || server_.has_ended()) {
        std::string second = answer(server_);
        return {answer(client_), std::move(second)};
      }
    }
    return {answer(client_), answer(server_)};
  }

  static constexpr int patience = 20;  // seconds

  Process client_;
  Process server_;
};

}  // namespace

std::unique_ptr<Contender> start_agents(Words program, const Words& arguments, const Words& environment, CpuPair cpus) {
  const app::Descriptor memory(memfd_create("versus", MFD_CLOEXEC));
  if (memory.get() < 0 || ftruncate(memory.get(), Agent::shared_size) != 0) app::throw_errno("make shared memory");
  const std::size_t role = program.size();
  Process::Command client{.arguments = std::move(program), .environment = environment, .shared_memory = memory.get()};
  client.arguments.emplace_back("client");
  client.arguments.insert(client.arguments.end(), arguments.begin(), arguments.end());
  Process::Command server = client;
  server.arguments[role] = "server";
  return std::make_unique<Agents>(client, server, cpus);
}

}  // namespace heddle::versus
