// Taking a finished run on to new data.
#pragma once

#include "federation/run_folder.h"
#include "medley/run.h"

namespace medley {

/// Starts a run at `path` that holds the final state and the history of `earlier`, and has the new data as its next
/// stage. `earlier` is not changed, and its data is not read. Throws InputError, before anything is written, if that
/// run is not finished or the data does not fit its models.
std::pair<Experiment, RunFolder> begin_extension(const RunFolder& earlier, const Extension& extension,
                                                 const fs::path& path, const Methods& methods);

}  // namespace medley
