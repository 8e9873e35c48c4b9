// From the counts of a round, or of the last evaluation, to the figures that a run records.
#pragma once

#include "federation/plan/plan.h"
#include "federation/wire/round_record.h"

namespace medley {

Scores scores_of(const EvaluationCounts& counted, const Plan& plan);

RoundMetrics metrics_line(const RoundRecord& record, const Plan& plan);

/// From the lines of all rounds and an evaluation of every client's final state.
RunSummary summarise(const Plan& plan, const std::vector<RoundMetrics>& lines, const Evaluation& last,
                     const std::string& digest);

}  // namespace medley
