// What joining gained each client, in a run whose clients also have the predictor "alone".
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/versioned.h"

namespace medley::report {

/// The accuracy of that predictor, in a summary or in one of its clients.
std::optional<double> accuracy_alone(const Json& scores);

/// The chance of losing at least so many of the samples on which two predictors differ, were they equally good. This
/// is McNemar's exact test, one-sided.
double chance_of_losing(int64_t won, int64_t lost);

/// Sentences on the gain in all, and on the clients that lost. None if the run has no such predictor.
std::vector<std::string> describe_gain(const Json& summary);

}  // namespace medley::report
