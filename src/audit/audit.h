// What can be learnt from a finished run's uploads. docs/privacy.md gives the attacks and the format.
#pragma once

#include <functional>

#include "runtime/checkpoints.h"
#include "runtime/run_folder.h"

namespace medley::audit {

struct Effort {
  int64_t clients = 8;  ///< Drawn from those that have trained.
  int64_t targets = 1;  ///< Of each kind, for each client. With 0, nothing is reconstructed.
  int64_t steps = 300;  ///< Of each reconstruction.
  int workers = 1;
};

/// Writes audit/audit.json and its pictures into the run's folder, and returns the former. `progress` is told of each
/// client that is done, one at a time. Throws InputError if the run has not finished.
Json audit_run(const Experiment& experiment, const RunFolder& folder, const Effort& effort,
               const std::function<void(size_t done, size_t all)>& progress, const Warn& warn = {});

}  // namespace medley::audit
