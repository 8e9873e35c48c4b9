// The files of Performance and Coefficients, in a folder of their own beside the figures and tables made from them.
#pragma once

#include "core/versioned.h"
#include "medley/results.h"

namespace medley {

void write_performance(const Performance& performance, const fs::path& folder);
void write_coefficients(const Coefficients& coefficients, const fs::path& folder);

/// For a run that goes on, or has none to give.
void remove_performance(const fs::path& folder);

/// The measures on all samples and, under "intervals", those of the performance's overall rows.
Json to_json(const ModelEvaluation& evaluation);

}  // namespace medley
