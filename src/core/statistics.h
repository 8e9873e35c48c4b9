#pragma once

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "medley/results.h"

namespace medley {

/// The plain mean of the values that are there.
std::optional<double> mean_of(const std::vector<std::optional<double>>& values);

/// Nothing if there are no values.
std::optional<Estimate> estimate(const std::vector<double>& values);

/// The t for which Student's distribution has 95% of its weight between −t and t.
double student_95(int degrees_of_freedom);

/// Wilson's 95% interval for a share that was measured on this many samples.
std::pair<double, double> wilson_interval(double share, int64_t samples);

/// The chance of losing at least so many of the samples on which two predictors differ, were they equally good. This
/// is McNemar's exact test, one-sided.
double chance_of_losing(int64_t won, int64_t lost);

/// The chance that a positive sample outscores a negative one, a tie counting half. Nothing without both kinds.
std::optional<double> area_under_curve(std::vector<std::pair<double, bool>> scored);

}  // namespace medley
