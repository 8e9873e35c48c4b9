// What can be learnt from a finished run's uploads. docs/audit.md gives the attacks and the format.
#pragma once

#include <functional>

#include "federation/checkpoint/checkpoints.h"
#include "federation/run_folder.h"
#include "medley/tools.h"

namespace medley::audit {

/// As AuditEffort has them.
struct Effort {
  int64_t clients = AuditEffort().clients;
  int64_t targets = AuditEffort().targets;
  int64_t steps = AuditEffort().steps;
  int workers = 1;
};

/// Writes audit/audit.json and its pictures into the run's folder, and returns the former. `progress` is told of each
/// client that is done, one at a time. Throws InputError if the run has not finished.
Json audit_run(const Experiment& experiment, const RunFolder& folder, const Effort& effort,
               const std::function<void(size_t done, size_t all)>& progress, const Warn& warn = {});

/// The same for a run that protects patients, whose claim is put to the test with canaries.
Json audit_guarantee(const Experiment& experiment, const RunFolder& folder, const Methods& methods, int64_t canaries,
                     int workers);

}  // namespace medley::audit
