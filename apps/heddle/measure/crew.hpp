#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <vector>

#include "measure/lane.hpp"
#include "measure/setup.hpp"

namespace heddle::app {

/// The threads of a client.
class Crew {
 public:
  Crew(const Context& context, const Benchmark& benchmark, const Plan& plan, const Setup& setup, Watchdog& watchdog,
       Gauge& gauge);

  /// Runs `work` for every lane at once, the first on the calling thread. A lane that fails tells its server why, and
  /// the first failure is thrown once all have ended.
  void each(const std::function<void(Lane&, std::size_t)>& work);

  [[nodiscard]] Lane& first() { return *lanes_.front(); }
  [[nodiscard]] std::size_t size() const { return lanes_.size(); }

 private:
  const Setup* setup_;
  Gauge* gauge_;
  std::vector<std::unique_ptr<Lane>> lanes_;
};

}  // namespace heddle::app
