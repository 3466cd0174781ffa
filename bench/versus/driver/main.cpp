// Heddle beside its peers. `run` installs them and starts this; bench/README.md gives the method.
#include <fmt/format.h>

#include <algorithm>

#include "agents/own.hpp"
#include "common/text.hpp"
#include "driver/report.hpp"
#include "heddle/heddle.hpp"

namespace heddle::versus {

namespace {

void drive(Options& options) {
  options.cpus = CpuPair::choose();
  if (options.cpus.client == options.cpus.server)
    throw std::runtime_error("two CPUs are needed, since both sides spin");
  const std::vector<Ucx> installed = find_ucx(options);

  std::string summary;
  app::emit(
      fmt::format("Heddle {} with {}, on CPUs {} and {}. Figures are medians.\n", version(),
                  options.settings.empty() ? "default settings" : fmt::to_string(fmt::join(options.settings, " ")),
                  options.cpus.client, options.cpus.server));
  for (const Row& row : all_rows()) {
    if (std::ranges::count(options.rows, row.name) == 0) continue;
    const Report report = report_on(row, options, race(row, options, field_for(row, options, installed)));
    app::emit(report.details);
    summary += report.summary + '\n';
  }
  app::emit('\n' + summary);
}

}  // namespace

}  // namespace heddle::versus

int main(int argc, char** argv) {
  using namespace heddle::versus;
  const std::span arguments = std::span(argv, argc).subspan(1);
  const std::string_view first = arguments.empty() ? "" : arguments[0];
  if (first == "heddle") return Agent::main(arguments.subspan(1), heddle_agent);
  if (first == "bare") return Agent::main(arguments.subspan(1), bare_agent);
  if (first == "socket") return Agent::main(arguments.subspan(1), socket_agent);

  int status_of_failure = 2;
  try {
    std::optional<Options> options = parse_options(arguments);
    status_of_failure = 1;
    if (options) drive(*options);
    return 0;
  } catch (const std::exception& error) {
    fmt::print(stderr, "versus: {}\n", error.what());
    return status_of_failure;
  }
}
