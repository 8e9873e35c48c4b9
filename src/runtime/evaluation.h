// The runtime's step for evaluation: what a client answers, and how the server reads that.
#pragma once

#include "runtime/experiment.h"
#include "runtime/record.h"

namespace medley {

/// The fields of a client's answer.
Schema evaluation_schema(const Plan& plan);

/// Scores a client's predictors on each exam, through `kept` if that is given.
Arrays sit_exams(const Experiment& experiment, int client, int stage, const std::vector<Predictor>& predictors,
                 Inference* kept = nullptr);

/// Marks of zero.
Marks no_marks(const Plan& plan);

/// Reads an answer that fits the schema. Throws RunError if its numbers cannot be true.
Marks read_marks(const Arrays& answer, const Plan& plan);

}  // namespace medley
