#include "driver/field.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>

#include "common/text.hpp"

namespace heddle::versus {

namespace {

using Part = Entrant::Part;

struct Tuning {
  Medium medium;
  std::string name;
  std::string variables;
};

// No one setting is best at every size, so each size is compared with the best of these.
std::vector<Tuning> tunings(const Options& options, Medium medium) {
  std::vector<Tuning> all{
      {Medium::shm, "default", ""},
      {Medium::shm, "deep queue, whole reads", "UCX_MM_FIFO_SIZE=1024 UCX_MM_FIFO_MAX_POLL=64 UCX_CMA_SEG_SIZE=8m"},
      {Medium::shm, "eager", "UCX_RNDV_THRESH=inf"},
      {Medium::shm, "large copies", "UCX_TLS=posix UCX_MM_SEG_SIZE=60k UCX_MM_FIFO_SIZE=16"},
      {Medium::tcp, "default", ""},
      {Medium::tcp, "rendezvous by put", "UCX_RNDV_SCHEME=put_zcopy"},
      {Medium::tcp, "large segments", "UCX_TCP_TX_SEG_SIZE=256k UCX_TCP_RX_SEG_SIZE=256k UCX_RNDV_THRESH=inf"},
  };
  std::erase_if(all, [&](const Tuning& tuning) { return tuning.medium != medium; });
  for (const std::string& variables : options.ucx_tunings) all.push_back({medium, variables, variables});
  return all;
}

std::filesystem::path own_program() { return std::filesystem::read_symlink("/proc/self/exe"); }

/// UCX keeps its ABI, so one agent serves every version from the one that it was built with.
Words ucx_environment(const std::string& prefix, const Tuning& tuning) {
  Words environment = tuning.variables.empty() ? Words{} : app::split(tuning.variables, ' ');
  const auto unless_tuned = [&](const std::string& name, const std::string& value) {
    if (tuning.variables.find(name) == std::string::npos) environment.push_back(name + value);
  };
  unless_tuned("UCX_TLS=", tuning.medium == Medium::shm ? "sm" : "tcp");
  if (tuning.medium == Medium::tcp) environment.emplace_back("UCX_NET_DEVICES=lo");
  environment.push_back("LD_LIBRARY_PATH=" + prefix + "/lib");
  return environment;
}

std::unique_ptr<Contender> start_ucx(const Words& environment, CpuPair cpus) {
  return start_agents({own_program().replace_filename("versus-ucx")}, {}, environment, cpus);
}

void add_ucx(std::vector<Entrant>& field, const Row& row, const Options& options, const Ucx& ucx) {
  const CpuPair cpus = options.cpus;
  for (const Tuning& tuning : tunings(options, row.medium)) {
    field.push_back(
        {fmt::format("UCX {} {}", ucx.version, tuning.name), Part::rival,
         [environment = ucx_environment(ucx.prefix, tuning), cpus] { return start_ucx(environment, cpus); }});
  }
}

void add_references(std::vector<Entrant>& field, const Row& row, const Options& options, const std::vector<Ucx>& all) {
  const CpuPair cpus = options.cpus;
  const auto add_bare = [&](const std::string& kind) {
    field.push_back(
        {"bare " + kind, Part::reference, [=] { return start_agents({own_program(), "bare"}, {kind}, {}, cpus); }});
  };
  // It checks our agent. Its buffers come from ucp_mem_map, so for large messages it does other work.
  for (const Ucx& ucx : all) {
    const Words environment = ucx_environment(ucx.prefix, tunings(options, row.medium).front());
    field.push_back({"ucx_perftest " + ucx.version, Part::reference,
                     [=] { return ucx_perftest(ucx.prefix + "/bin/ucx_perftest", environment, cpus); }, 3});
  }
  if (row.medium != Medium::shm) return;
  add_bare(row.measure == Measure::latency ? "line" : row.measure == Measure::rate ? "ring" : "pipeline");
  if (row.measure == Measure::bandwidth) add_bare("read");
}

}  // namespace

std::vector<Ucx> find_ucx(const Options& options) {
  std::vector<Ucx> found;
  for (const std::string& prefix : options.ucx_prefixes) {
    if (!std::filesystem::exists(prefix + "/include/ucp")) app::throw_usage(fmt::format("{} holds no UCX", prefix));
    found.push_back({prefix, start_ucx(ucx_environment(prefix, {Medium::shm}), options.cpus)->connect()});
  }
  return found;
}

std::vector<Entrant> field_for(const Row& row, const Options& options, const std::vector<Ucx>& installed) {
  const CpuPair cpus = options.cpus;
  std::vector<Entrant> field;
  for (const Ucx& ucx : installed) add_ucx(field, row, options, ucx);
  if (row.has_one_size()) add_references(field, row, options, installed);
  if (row.medium == Medium::tcp) {
    field.push_back(
        {"bare socket", Part::reference, [=] { return start_agents({own_program(), "socket"}, {}, {}, cpus); }});
  }
  std::erase_if(field, [&](const Entrant& entrant) {
    const auto names_it = [&](const std::string& text) { return entrant.name.find(text) != std::string::npos; };
    return !options.peers.empty() && std::ranges::none_of(options.peers, names_it);
  });

  // Between two processes of one host, the default settings choose shm.
  Words arguments{std::string(row.provider()), row.makes_calls() ? "calls" : "messages"};
  if (row.medium != Medium::shm) arguments.push_back(fmt::format("provider={}", row.provider()));
  arguments.insert(arguments.end(), options.settings.begin(), options.settings.end());
  field.insert(field.begin(),
               {"Heddle", Part::ours, [=] { return start_agents({own_program(), "heddle"}, arguments, {}, cpus); }});
  return field;
}

}  // namespace heddle::versus
