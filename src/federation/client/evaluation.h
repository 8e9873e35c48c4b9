// The runtime's step for evaluation: what a client answers, and how the server reads that.
#pragma once

#include "federation/plan/experiment.h"
#include "federation/wire/round_record.h"

namespace medley {

/// The fields of a client's answer.
Schema evaluation_schema(const Plan& plan);

/// Scores a client's predictors on each evaluation set, through `kept` if that is given.
Arrays evaluate_client(const Experiment& experiment, int client, int stage, const std::vector<Predictor>& predictors,
                       Inference* kept = nullptr);

/// Counts of zero.
EvaluationCounts no_counts(const Plan& plan);

/// Counts as a vector of a size that follows from the plan alone, so that they can be added up under masks, and back.
Numbers as_sums(EvaluationCounts counted, const Plan& plan);
EvaluationCounts from_sums(std::span<const double> sums, const Plan& plan);

/// Reads an answer that fits the schema. Throws RunError if its numbers cannot be true.
EvaluationCounts read_counts(const Arrays& answer, const Plan& plan);

}  // namespace medley
