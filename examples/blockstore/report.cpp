#include <algorithm>
#include <cinttypes>
#include <csignal>
#include <cstdio>
#include <nlohmann/json.hpp>
#include <sstream>

#include "load.hpp"

namespace blockstore {
namespace {

/// One size and direction: a figure for each round.
struct Series {
  std::vector<double> ours;
  std::vector<double> bare;
};
struct Row {
  Series read;
  Series write;
};

std::string output_of(const std::string& command) {
  std::signal(SIGCHLD, SIG_DFL);  // if it were ignored, pclose would get no exit status
  FILE* pipe = ::popen(command.c_str(), "re");
  if (!pipe) throw std::runtime_error("cannot run " + command);
  std::string output;
  for (int next = std::fgetc(pipe); next != EOF; next = std::fgetc(pipe)) output += static_cast<char>(next);
  if (::pclose(pipe) != 0) throw std::runtime_error("this failed: " + command);
  return output;
}

/// The bytes a second at each size.
std::vector<double> run_bw(const LoadOptions& options, const heddle::EndpointInfo& path, const char* op) {
  std::ostringstream command;
  command << options.against << " --json --op " << op << " -P " << path.provider << " -t " << options.depth << " -D "
          << options.seconds << " --buffers shared --working-set " << options.working_set;
  for (const std::uint64_t size : options.sizes) command << " -s " << size;
  const auto report = nlohmann::json::parse(output_of(command.str()));
  std::vector<double> rates;
  for (const auto& result : report.at("results")) rates.push_back(result.at("bytes_per_second"));
  return rates;
}

double quantile(std::vector<double> figures, double share) {
  std::ranges::sort(figures);
  return figures[std::lround(share * static_cast<double>(figures.size() - 1))];
}

void print_series(const Series& series) {
  std::printf("  %10.0f", quantile(series.ours, 0.5) / 1e6);
  if (series.bare.empty()) return;
  std::vector<double> shares(series.ours.size());
  std::ranges::transform(series.ours, series.bare, shares.begin(), [](double a, double b) { return 100 * a / b; });
  std::printf("  %8.0f  %3.0f%% (%3.0f to %3.0f)", quantile(series.bare, 0.5) / 1e6, quantile(shares, 0.5),
              quantile(shares, 0.25), quantile(shares, 0.75));
}

void print_table(const LoadOptions& options, const heddle::EndpointInfo& path, const std::vector<Row>& rows) {
  std::printf("%s%s, depth %zu, working set %" PRIu64 " KiB, medians of %u rounds; all data was right\n",
              path.provider.c_str(), path.emulated ? " (emulated: timings mean nothing)" : "", options.depth,
              options.working_set >> 10, options.rounds);
  const bool has_shares = !options.against.empty();
  std::printf("   block   read MB/s%s  write MB/s%s\n", has_shares ? "    bw put  share (quartiles)" : "",
              has_shares ? "    bw get  share (quartiles)" : "");
  for (std::size_t index = 0; index < rows.size(); ++index) {
    std::printf("%8" PRIu64, options.sizes[index]);
    print_series(rows[index].read);
    print_series(rows[index].write);
    std::printf("\n");
  }
}

void require_fit(const LoadOptions& options, const Client& client) {
  using std::to_string;
  for (const std::uint64_t size : options.sizes) {
    if (size != 0 && size % 512 == 0 && size <= options.working_set) continue;
    throw std::invalid_argument("a block of " + to_string(size) +
                                " bytes must be a multiple of 512, and fit the working set");
  }
  if (options.offset > client.capacity() || options.working_set > client.capacity() - options.offset) {
    throw std::invalid_argument("the working set reaches past the store's " + to_string(client.capacity()) + " bytes");
  }
}

}  // namespace

void report_load(const heddle::Context& context, heddle::Worker& worker, Client& client, const LoadOptions& options) {
  require_fit(options, client);
  const heddle::EndpointInfo path = client.endpoint().info();
  // A server on this host can map such memory.
  const heddle::Memory memory = context.allocate(options.working_set, {.kind = heddle::MemoryKind::shared});
  const auto run = [&](std::uint64_t size, const LoadOptions& how) {
    return heddle::sync_wait(worker, write_and_read(client, memory.bytes(), size, how));
  };
  // So that both sides have touched every page.
  run(options.sizes.back(), {.offset = options.offset, .depth = options.depth, .seconds = 0});

  std::vector<Row> rows(options.sizes.size());
  for (unsigned round = 0; round < options.rounds; ++round) {
    for (std::size_t index = 0; index < rows.size(); ++index) {
      const Rates rates = run(options.sizes[index], options);
      rows[index].read.ours.push_back(rates.read);
      rows[index].write.ours.push_back(rates.write);
    }
    if (options.against.empty()) continue;
    // The server puts what is read, and gets what is written.
    const std::vector<double> puts = run_bw(options, path, "put");
    const std::vector<double> gets = run_bw(options, path, "get");
    for (std::size_t index = 0; index < rows.size(); ++index) {
      rows[index].read.bare.push_back(puts.at(index));
      rows[index].write.bare.push_back(gets.at(index));
    }
  }
  print_table(options, path, rows);
}

}  // namespace blockstore
