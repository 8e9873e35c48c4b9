// The two steps by which a finished run's performance is found, as a client answers them.
#pragma once

#include "federation/plan/experiment.h"
#include "task/performance/analysis.h"

namespace medley {

inline constexpr const char* kPerformanceSettings = "performance/settings";
inline constexpr const char* kPerformance = "performance";
/// The one field of the answer to either, and of any evaluation that is summed under masks.
inline constexpr const char* kEvaluationSums = "sums";
/// What the second step sends down beside the fields for evaluation.
inline constexpr const char* kSettingsField = "performance/settings";

/// Null if a run of this plan does not end with them.
std::unique_ptr<Analysis> analysis_of(const Plan& plan);

std::vector<Step> performance_steps(const Plan& plan);

/// On the client's test rows, by the predictor of this name. Without `settings` it answers the first step. It is empty
/// if that predictor is no Rule, or does not exist.
Arrays answer_performance(const Experiment& experiment, int client, int stage, const std::vector<Predictor>& predictors,
                          const std::string& name, Sum settings);

/// A Rule's scores [samples, outputs] for all of `data`.
Tensor all_scores(const Predictor& predictor, const View& data, int64_t outputs);

/// With what it is about, from a total of the answers to the second step.
Performance performance_from(const Plan& plan, Sum total, Sum settings, int round);

}  // namespace medley
