#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <thread>
#include <vector>

#include "cli/run_options.hpp"
#include "ranks/world.hpp"

namespace heddle::app {

/// Where a rank can be found.
struct RankAddress {
  std::string host;
  std::string address;  ///< Empty unless it listens.
};

/// Serves beside a rank's own work, for as long as it lives.
class ServingThread {
 public:
  ServingThread(std::function<void()> serve, std::function<void()> stop);
  ServingThread(const ServingThread&) = delete;
  ServingThread& operator=(const ServingThread&) = delete;
  ~ServingThread() { stop_(); }

 private:
  std::function<void()> stop_;
  std::jthread thread_;
};

/// Gives a rank a free port unless it was given one, and keeps a job on one host to loopback.
void choose_address(const World& world, const RunOptions& options, Setup& setup);

/// `listen` returns this rank's address, or nothing. If it throws on any rank, so does this on all.
std::vector<RankAddress> gather_addresses(World& world, const std::function<std::string()>& listen);

/// `prepare` reads this rank's options, and returns in words what all ranks must have in common. If it throws on any
/// rank, or two differ, this throws on all.
void agree_on(World& world, const std::function<std::string()>& prepare);

/// Runs `body`. What the two calls above throw on all ranks, only rank 0 reports, and none ends before it has. Any
/// other failure is one rank's alone, which reports it and ends the job.
int run_collectively(const World& world, bool json, const std::function<int()>& body);

}  // namespace heddle::app
