// Who takes part in a row.
#pragma once

#include <functional>

#include "driver/contender.hpp"
#include "driver/options.hpp"
#include "driver/rows.hpp"

namespace heddle::versus {

struct Entrant {
  enum class Part {
    ours,
    rival,      ///< Ratios are to the best of these.
    reference,  ///< Only shown, and left out if it fails.
  };

  std::string name;
  Part part;
  std::function<std::unique_ptr<Contender>()> start;
  std::size_t most_rounds = SIZE_MAX;  ///< For one that is slow to start.
};

struct Ucx {
  std::string prefix;
  std::string version;
};

/// Asks each UCX of the options for its version.
std::vector<Ucx> find_ucx(const Options& options);

/// Heddle comes first.
std::vector<Entrant> field_for(const Row& row, const Options& options, const std::vector<Ucx>& installed);

}  // namespace heddle::versus
