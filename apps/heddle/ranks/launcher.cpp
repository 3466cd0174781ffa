#include <cstdlib>
#include <initializer_list>
#include <string_view>

#include "ranks/world.hpp"

namespace heddle::app {

bool is_one_of_many_ranks() {
  // Open MPI's, srun's and Hydra's. A batch script, which is no rank, has none of them.
  for (const char* name : {"OMPI_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS", "PMI_SIZE"}) {
    if (const char* size = std::getenv(name)) return std::string_view(size) != "1";
  }
  return std::getenv("PMIX_RANK") != nullptr;
}

}  // namespace heddle::app
