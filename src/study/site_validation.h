// Leave-one-site-out validation, which is also called internal-external cross-validation.
#pragma once

#include "federation/run_folder.h"

namespace medley {

using FinishRun = std::function<RunSummary(const Experiment& experiment, const RunFolder& folder)>;

/// Makes a run without each client in a folder under `out`, or takes up the one that is there, and scores it on all of
/// that client's rows. The result has a row for each, and their means by random effects.
Performance validate_by_site(const Config& config, const Arrays& arrays, const Methods& methods, const fs::path& out,
                             const FinishRun& finish, Observer& observer);

}  // namespace medley
