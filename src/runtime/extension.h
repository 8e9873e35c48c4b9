// Taking a finished run on to new data.
#pragma once

#include "runtime/run_folder.h"

namespace medley {

struct Extension {
  std::string data;               ///< As for data.path, from the working folder.
  std::optional<int64_t> rounds;  ///< By default, as many as each of the run's stages had.
  Names assignments;
};

/// Starts a run at `path` that holds the final state and the history of `earlier`, and has the new data as its next
/// stage. `earlier` is not changed, and its data is not read. Throws InputError, before anything is written, if that
/// run is not finished or the data does not fit its models.
std::pair<Experiment, RunFolder> extend(const RunFolder& earlier, const Extension& extension, const fs::path& path,
                                        const Methods& methods);

}  // namespace medley
