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
struct Post {
  std::string host;
  std::string address;  ///< Empty unless it listens.
  std::string failure;  ///< Why it cannot.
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
void settle_in(const World& world, const RunOptions& options, Setup& setup);

/// `listen` returns this rank's address, or nothing. If it throws on any rank, so does this on all.
std::vector<Post> call_the_roll(World& world, const std::function<std::string()>& listen);

/// Runs `body`, whose failures all ranks share, but for those of the system. Only rank 0 reports those, and none ends
/// before it has.
int as_one(const World& world, bool json, const std::function<int()>& body);

}  // namespace heddle::app
