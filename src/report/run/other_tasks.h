// A run of regression, multi-label or survival data in words and charts, where one of classes has accuracies.
#pragma once

#include "report/html.h"
#include "report/run/run_files.h"

namespace medley::report {

/// For a terminal.
std::string describe_measures_by_client(const RunSummary& summary);

/// Of a finished run.
Verdict verdict_on_measures(const RunFiles& run);

/// The headline measure by round, and the measures by client and by predictor.
Section measures_by_round_section(const RunFiles& run);

}  // namespace medley::report
