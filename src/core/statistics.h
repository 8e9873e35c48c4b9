#pragma once

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "medley/results.h"

namespace medley {

/// The z for which the normal distribution has 95% of its weight between −z and z.
inline constexpr double kNormal95 = 1.959963984540054;

/// The plain mean of the values that are there.
std::optional<double> mean_of(const std::vector<std::optional<double>>& values);

/// Nothing if there are no values.
std::optional<Estimate> estimate(const std::vector<double>& values);

/// The t for which Student's distribution has 95% of its weight between −t and t.
double student_95(int degrees_of_freedom);

/// The chance of a value at least as far from 0, by Student's distribution or, with no degrees of freedom, the normal
/// one.
double two_sided_p(double value, double degrees_of_freedom = 0);

/// That chance for a mean of paired differences, by Student's t. It needs two of them.
std::optional<double> paired_p(const Estimate& difference);

/// Holm's adjustment of several tests' p-values, so that together they keep the chance of any false finding.
std::vector<double> holm_adjusted(const std::vector<double>& p_values);

/// The mean of some studies' estimates by DerSimonian and Laird's random effects. Those without a standard error are
/// left out, and it needs two others.
std::optional<Interval> random_effects_mean(std::vector<Interval> studies);

/// The least of 1, 2 or 5 times a power of ten that is at least as large.
double round_step_above(double least);

/// Wilson's 95% interval for a share that was measured on this many samples.
std::pair<double, double> wilson_interval(double share, int64_t samples);

/// The chance of losing at least so many of the samples on which two predictors differ, were they equally good. This
/// is McNemar's exact test, one-sided.
double chance_of_losing(int64_t won, int64_t lost);

/// The chance of at least so many successes in so many trials.
double binomial_tail(int64_t trials, int64_t successes, double chance);

/// The chance that a positive sample outscores a negative one, a tie counting half. Nothing without both kinds.
std::optional<double> area_under_curve(std::vector<std::pair<double, bool>> scored);

}  // namespace medley
