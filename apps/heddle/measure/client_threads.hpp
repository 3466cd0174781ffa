#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <vector>

#include "measure/runner.hpp"
#include "measure/setup.hpp"

namespace heddle::app {

/// The threads of a client.
class ClientThreads {
 public:
  ClientThreads(const Context& context, const Benchmark& benchmark, const Plan& plan, const Setup& setup,
                Watchdog& watchdog, Progress& progress);

  /// Runs `work` for every runner at once, the first on the calling thread. A runner that fails tells its server why,
  /// and the first failure is thrown once all have ended.
  void each(const std::function<void(Runner&, std::size_t)>& work);

  [[nodiscard]] Runner& first() { return *runners_.front(); }
  [[nodiscard]] std::size_t size() const { return runners_.size(); }

 private:
  const Setup* setup_;
  Progress* progress_;
  std::vector<std::unique_ptr<Runner>> runners_;
};

}  // namespace heddle::app
