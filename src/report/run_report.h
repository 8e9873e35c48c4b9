#pragma once

#include "core/files.h"

namespace medley {

/// The name of the page in a run's folder, and in a comparison's.
inline constexpr const char* kReportFile = "report.html";

/// Replaces a run's report.html, from the folder's files alone. Until the run has written the summary of its last
/// round, the page reloads itself. Throws InputError if a file is damaged.
void write_run_report(const fs::path& folder);

}  // namespace medley
