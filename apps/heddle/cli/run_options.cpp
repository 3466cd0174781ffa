#include "cli/run_options.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <climits>

#include "common/lock_limit.hpp"
#include "common/text.hpp"

namespace heddle::app {

namespace {

constexpr std::uint64_t default_depth = 128;

std::vector<std::uint64_t> every_size() {
  std::vector<std::uint64_t> sizes;
  for (std::uint64_t size = 1; size <= std::uint64_t{8} << 20; size *= 2) sizes.push_back(size);
  return sizes;
}

/// Where transfers each need a buffer of their own, large ones get a smaller window.
std::uint64_t usual_depth(const Plan& plan) {
  const std::uint64_t each = offset_of(1, std::min(plan.largest_size(), max_size)) * plan.threads * plan.connections *
                             (plan.bidirectional ? 2 : 1);
  if (!plan.needs_buffer_each() || each == 0) return default_depth;
  std::uint64_t budget = std::uint64_t{64} << 20;
  // A pool, a target region and a lent buffer are pinned whole, with no copying to fall back on. The queues need their
  // share too.
  if (plan.op == Op::call ||
      (plan.verify && (plan.buffers == Buffers::pool || plan.buffers == Buffers::shared || is_one_sided(plan.op))))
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

std::vector<Option> role_options(RunOptions& it) {
  return {
      {"host", "HOST", "The server to dial, as HOST or HOST:PORT", [&it](Text text) { it.host = parse_address(text); }},
      {"--local", "", "Run both sides here, on loopback and on two CPUs", [&it](Text) { it.local = true; }},
      {"--serve", "", "Be a server for many clients, until stopped", [&it](Text) { it.serve = true; }},
      {"-p,--port", "PORT", fmt::format("The server's port (default {}; 0 picks a free one)", default_port),
       [&it](Text text) { it.port = parse_port(text); }},
      {"--bind", "ADDRESS", "The local address to listen on or dial from",
       [&it](Text text) { it.bind = parse_address(text); }},
  };
}

std::vector<Option> plan_options(RunOptions& it) {
  return {
      {"--op", "OP", "send (the default), put, get, atomic, am or call", [&it](Text text) { it.op = parse_op(text); }},
      {"-A,--atomic_type", "KIND", "fetch_add (the default), compare_swap or swap",
       [&it](Text text) { it.atomic = parse_atomic(text); }},
      {"-s,--size", "SIZE[,SIZE...]", "Such as 65537, 64K or 1MiB; at most 1GiB; may be repeated",
       [&it](Text text) {
         for (const std::uint64_t size : parse_sizes(text)) it.sizes.push_back(size);
       }},
      {"-a,--all", "", "Every power of two from 1 B to 8 MiB", [&it](Text) { it.all_sizes = true; }},
      {"-n,--iters", "N", "Iterations for each size and connection (default: a quarter second's worth)",
       [&it](Text text) { it.iterations = parse_count(text, 1, max_iterations); }},
      {"-D,--duration", "SECONDS", "Time for each size, in place of -n",
       [&it](Text text) { it.seconds = parse_seconds(text); }},
      {"--warmup", "SECONDS", "Untimed transfers before each size (default: up to 0.05); 0 for none",
       [&it](Text text) { it.warm_up = parse_seconds(text, 0); }},
      {"-t,--tx-depth", "DEPTH",
       fmt::format("For bw: transfers under way on each connection (default {})", default_depth),
       [&it](Text text) { it.depth = parse_count(text, 1, max_depth); }},
      {"-q,--qp", "N", "For bw: connections for each thread",
       [&it](Text text) { it.connections = parse_count(text, 1, max_connections); }},
      {"-b,--bidirectional", "", "For bw: both ways at once", [&it](Text) { it.bidirectional = true; }},
      {"--buffers", "KIND", "reuse (the default), fresh, pool, shared or device",
       [&it](Text text) { it.buffers = parse_buffers(text); }},
      {"--gpu-side", "SIDE", "Whose device buffers are on a GPU: both (the default), client or server",
       [&it](Text text) { it.gpu_side = parse_side(text); }},
      {"--working-set", "SIZE", "For bw: walk through this much memory on each side, in place of one buffer",
       [&it](Text text) { it.working_set = parse_size(text); }},
      {"--threads", "N", "Threads on each side, each with a worker of its own",
       [&it](Text text) { it.threads = parse_count(text, 1, max_threads); }},
      {"-e,--events", "", "Sleep until something happens, and do not poll", [&it](Text) { it.events = true; }},
      {"--verify", "", "Check every byte of every transfer", [&it](Text) { it.verify = true; }},
  };
}

std::vector<Option> side_options(RunOptions& it) {
  return {
      {"--cpu", "LIST", "Pin the threads to these CPUs in turn, such as 2 or 0,4-7",
       [&it](Text text) { it.cpus = parse_cpus(text); }},
      {"--gpu", "INDEX", "The GPU for --buffers device (default 0)",
       [&it](Text text) { it.gpu = static_cast<int>(parse_count(text, 0, INT_MAX)); }},
      {"--timeout", "SECONDS", fmt::format("Give up if nothing moves for this long (default {})", Setup{}.timeout),
       [&it](Text text) { it.timeout = parse_seconds(text); }},
      {"--max-memory", "SIZE", fmt::format("Refuse runs that need more buffers (default {})", size_text(it.max_memory)),
       [&it](Text text) { it.max_memory = parse_size(text); }},
      {"--json", "", "One JSON document on stdout, all else on stderr", [&it](Text) { it.json = true; }},
      {"--csv", "", "Likewise, as CSV", [&it](Text) { it.csv = true; }},
      {"--report_gbits", "", "Give Gbit/s in a table, not MB/s", [&it](Text) { it.report_gbits = true; }},
  };
}

}  // namespace

std::vector<Option> RunOptions::describe() {
  std::vector<Option> options;
  for (const auto& group :
       {role_options(*this), plan_options(*this), side_options(*this), settings.describe(), device.describe()}) {
    options.insert(options.end(), group.begin(), group.end());
  }
  return options;
}

Style RunOptions::style() const {
  if (json) return {Format::json};
  return {csv ? Format::csv : Format::table, report_gbits};
}

Setup RunOptions::setup(bool is_one_run) const {
  if (serve && (host || local)) throw_usage("--serve makes a server, so it takes no host and no --local");
  if (local && host) throw_usage("--local runs both sides here, so it takes no host");
  if (json && csv) throw_usage("--json and --csv both choose the format. Give one of them");
  Setup result{.settings = settings.load(), .max_memory = max_memory, .cpus = cpus, .gpu = gpu.value_or(0)};
  device.apply(result.settings, is_one_run);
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
  if (atomic && op != Op::atomic) throw_usage("-A applies only to --op atomic");
  if ((gpu || gpu_side) && buffers != Buffers::device)
    throw_usage("--gpu and --gpu-side apply only to --buffers device");
  Plan result{.test = std::string(benchmark.name),
              .op = op.value_or(Op::send),
              .sizes = std::move(default_sizes),
              .iterations = iterations,
              .seconds = seconds,
              .verify = verify,
              .atomic = atomic.value_or(Atomic::fetch_add),
              .threads = threads.value_or(1),
              .events = events,
              .warm_up = warm_up,
              .gpu_side = gpu_side};
  if (result.op == Op::atomic) result.sizes = {atomic_size};
  if (all_sizes) result.sizes = every_size();
  if (!sizes.empty()) result.sizes = sizes;
  if (benchmark.streams || buffers == Buffers::device) result.buffers = buffers.value_or(Buffers::reuse);
  if (benchmark.streams) {
    result.working_set = working_set;
    result.connections = connections.value_or(1);
    result.bidirectional = bidirectional;
    result.depth = depth.value_or(usual_depth(result));
  }
  if (const auto refusal = benchmark.reason_to_refuse(result, Role::client, max_memory)) throw_usage(*refusal);
  return result;
}

void RunOptions::note_unused_plan() const {
  if (op || atomic || !sizes.empty() || all_sizes || iterations != 0 || seconds > 0 || warm_up || depth ||
      connections || bidirectional || buffers || gpu_side || working_set != 0 || threads || events || verify) {
    note(
        "a server takes what to measure (--op, -s, -n, -b and the like) from its client, so those given here are not "
        "used");
  }
}

}  // namespace heddle::app
