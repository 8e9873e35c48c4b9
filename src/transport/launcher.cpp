#include <cstdlib>

#include "transport/world.h"

namespace medley {

bool World::launched() {
  const auto several = [](const char* name) {
    const char* count = std::getenv(name);
    return count != nullptr && std::strtol(count, nullptr, 10) > 1;
  };
  // Without PMIx, srun's tasks are separate programs.
  return several("OMPI_COMM_WORLD_SIZE") || several("PMI_SIZE") ||
         (std::getenv("PMIX_RANK") != nullptr && several("SLURM_STEP_NUM_TASKS"));
}

}  // namespace medley
