#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "heddle/context.hpp"
#include "heddle/status.hpp"
#include "measure/plan.hpp"
#include "measure/report.hpp"
#include "measure/setup.hpp"

namespace heddle::app {

enum class Task {
  list,   ///< Answers with the devices.
  serve,  ///< Answers with its port, then again when its client has finished.
  dial,   ///< Answers with the report.
};

/// What a side is started to do.
struct Job {
  Task task = Task::list;
  Setup setup;
  Plan plan;
};

/// What a side says to the process that started it, and a compare server to its client.
struct Answer {
  Status status;
  std::uint16_t port = 0;
  std::vector<Device> devices;
  std::optional<Report> report;
};

}  // namespace heddle::app
