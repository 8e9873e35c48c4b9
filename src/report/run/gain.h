// What joining gained each client, in a run whose clients also have the predictor "alone".
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "medley/results.h"

namespace medley::report {

/// The accuracy of that predictor, in a summary or in one of its clients.
std::optional<double> accuracy_alone(const Scores& scores);

/// Sentences on the gain in all, and on the clients that lost. None if the run has no such predictor.
std::vector<std::string> describe_gain(const RunSummary& summary);

}  // namespace medley::report
