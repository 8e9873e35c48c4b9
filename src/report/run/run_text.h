// Summaries of runs as text for a terminal.
#pragma once

#include <string>
#include <vector>

#include "medley/results.h"

namespace medley {

/// The runs of one method on several seeds.
struct PredictorRows {
  std::string label;
  std::vector<const RunSummary*> summaries;
};

/// A row for each predictor of each method, where clients were tested on all classes as well as on their own.
std::string describe_predictors(const std::vector<PredictorRows>& methods);

}  // namespace medley
