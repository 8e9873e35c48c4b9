#pragma once

#include <string>
#include <vector>

#include "federation/plan/evaluation_sets.h"
#include "methods/table.h"
#include "task/task.h"

namespace medley {

/// The runtime's own step before round 1, which it adds to a protocol if the config asks for it.
inline constexpr const char* kPretrain = "pretrain";

/// A config with all that follows from it and from the summary of the data. It is all that a server needs.
struct Plan {
  Setup setup;
  Method method;
  Protocol protocol;
  DataSummary data_summary;
  Schedule schedule;
  std::vector<EvaluationSet> evaluation_sets;
  std::vector<std::string> warnings;
  std::optional<int64_t> positive;  ///< The class of `data.positive`, or else the second of two.

  const Config& config() const { return setup.config; }
  const Task& task() const { return task_for(setup.task); }
  bool classifies() const { return setup.task == TaskKind::kClassification; }
  Target target() const { return {data_summary.class_names, positive, data_summary.target_scale}; }
  /// How many clients are drawn in a round.
  int cohort_size() const;
  /// Whether a predictor follows from nothing but what had noise, so that the run's guarantee covers it.
  bool covers(const std::string& predictor) const;
  /// The first choice among those, if there is any.
  const std::string& covered_predictor() const;
  /// Lines for a config that names no method, or that keeps earlier rules.
  Names notices() const;
  /// The executor that runs, which on a GPU is not the config's.
  std::string executor_name() const;
};

/// How many of so many clients are drawn in a round.
int cohort_of(int clients, const Config& config);

/// Builds the graphs and asks the method for its protocol. `networks`, which are dealt to clients in turn, replace
/// those that the config names. Throws InputError if anything does not fit.
Plan plan_for(Config config, const Methods& methods, DataSummary data_summary, View public_data, Networks networks = {},
              const Past& past = {});

}  // namespace medley
