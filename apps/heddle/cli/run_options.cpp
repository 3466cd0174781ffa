#include "cli/run_options.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "common/text.hpp"
#include "process/lock_limit.hpp"

namespace heddle::app {

namespace {

constexpr std::uint64_t default_depth = 128;
constexpr std::uint64_t max_iterations = 1'000'000'000'000;

std::vector<std::uint64_t> every_size() {
  std::vector<std::uint64_t> sizes;
  for (std::uint64_t size = 1; size <= std::uint64_t{8} << 20; size *= 2) sizes.push_back(size);
  return sizes;
}

/// Where transfers each need a buffer of their own, large ones get a smaller window.
std::uint64_t usual_depth(const Plan& plan) {
  const std::uint64_t each = offset_of(1, plan.largest_size());
  if (!plan.needs_buffer_each() || each == 0) return default_depth;
  std::uint64_t budget = std::uint64_t{64} << 20;
  // A pool and a target region are pinned whole, with no copying to fall back on. The queues need their share too.
  if (plan.verify && (plan.buffers == Buffers::pool || plan.buffers == Buffers::shared || plan.op != Op::send))
    budget = std::min(budget, lock_limit() / 2);
  return std::clamp<std::uint64_t>(budget / each, 1, default_depth);
}

std::optional<std::uint16_t> chosen_port(const RunOptions& options) {
  if (options.host && options.bind && options.bind->port) throw_usage("a client's --bind takes no port");
  const std::optional<Address>& address = options.host ? options.host : options.bind;
  if (!address || !address->port) return options.port;
  if (options.port && options.port != address->port) throw_usage("the address and -p name different ports");
  return address->port;
}

}  // namespace

std::vector<Option> RunOptions::describe() {
  std::vector<Option> options{
      {"host", "HOST", "The server to dial, as HOST or HOST:PORT", [this](Text text) { host = parse_address(text); }},
      {"--local", "", "Run both sides here, on loopback and on two CPUs", [this](Text) { local = true; }},
      {"--op", "send|put|get", "The operation (default send)", [this](Text text) { op = parse_op(text); }},
      {"-s,--size", "SIZE[,SIZE...]", "Such as 65537, 64K or 1MiB; at most 1GiB; may be repeated",
       [this](Text text) {
         for (const std::uint64_t size : parse_sizes(text)) sizes.push_back(size);
       }},
      {"-a,--all", "", "Every power of two from 1 B to 8 MiB", [this](Text) { all_sizes = true; }},
      {"-n,--iters", "N", "Iterations for each size (default: a quarter second's worth)",
       [this](Text text) { iterations = parse_count(text, 1, max_iterations); }},
      {"-D,--duration", "SECONDS", "Time for each size, in place of -n",
       [this](Text text) { seconds = parse_seconds(text); }},
      {"-t,--tx-depth", "DEPTH", fmt::format("Transfers that bw keeps under way (default {})", default_depth),
       [this](Text text) { depth = parse_count(text, 1, max_depth); }},
      {"--buffers", "KIND", "For bw: reuse (the default), fresh, pool or shared",
       [this](Text text) { buffers = parse_buffers(text); }},
      {"--verify", "", "Check every byte of every transfer", [this](Text) { verify = true; }},
      {"-p,--port", "PORT", fmt::format("The server's port (default {}; 0 picks a free one)", default_port),
       [this](Text text) { port = parse_port(text); }},
      {"--bind", "ADDRESS", "The local address to listen on or dial from",
       [this](Text text) { bind = parse_address(text); }},
      {"--timeout", "SECONDS", fmt::format("Give up if nothing moves for this long (default {})", Setup{}.timeout),
       [this](Text text) { timeout = parse_seconds(text); }},
      {"--max-memory", "SIZE", fmt::format("Refuse runs that need more buffers (default {})", size_text(max_memory)),
       [this](Text text) { max_memory = parse_size(text); }},
      {"--json", "", "One JSON document on stdout, all else on stderr", [this](Text) { json = true; }},
  };
  for (Option& option : settings.describe()) options.push_back(std::move(option));
  return options;
}

Setup RunOptions::setup() const {
  if (local && host) throw_usage("--local runs both sides here, so it takes no host");
  Setup result{.settings = settings.load(), .max_memory = max_memory};
  result.port = chosen_port(*this).value_or(local ? 0 : default_port);
  if (host && result.port == 0) throw_usage("a client cannot dial port 0. Give the port that the server printed");
  if (host) result.host = host->host;
  if (local) result.bind = "127.0.0.1";
  if (bind) result.bind = bind->host;
  if (timeout) result.timeout = *timeout;
  return result;
}

Plan RunOptions::plan(const Benchmark& benchmark, std::vector<std::uint64_t> default_sizes) const {
  if (all_sizes && !sizes.empty()) throw_usage("-s and -a both choose the sizes. Give one of them");
  if (iterations != 0 && seconds > 0) throw_usage("-n and -D both set the length of a run. Give one of them");
  Plan result{.test = std::string(benchmark.name),
              .op = op.value_or(Op::send),
              .sizes = std::move(default_sizes),
              .iterations = iterations,
              .seconds = seconds,
              .verify = verify};
  if (all_sizes) result.sizes = every_size();
  if (!sizes.empty()) result.sizes = sizes;
  if (benchmark.has_buffers) result.buffers = buffers.value_or(Buffers::reuse);
  if (benchmark.has_depth) result.depth = depth.value_or(usual_depth(result));
  const Layout layout = benchmark.layout(result, Role::client);
  if (const auto objection = objection_to(result, layout, max_memory)) throw_usage(*objection);
  return result;
}

void RunOptions::note_unused_plan() const {
  if (op || !sizes.empty() || all_sizes || iterations != 0 || seconds > 0 || depth || buffers || verify) {
    note(
        "a server takes --op, -s, -a, -n, -D, -t, --buffers and --verify from its client, so those given here are not "
        "used");
  }
}

}  // namespace heddle::app
