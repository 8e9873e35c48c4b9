#pragma once

#include "core/files.h"
#include "medley/results.h"

namespace medley {

/// Replaces a run's report.html, from the folder's files alone. Until the run has written the summary of its last
/// round, the page reloads itself. Throws InputError if a file is damaged.
void write_run_report(const fs::path& folder);

}  // namespace medley
