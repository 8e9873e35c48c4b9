// The figures of a run as JSON. docs/formats.md lists the keys.
#pragma once

#include <string>
#include <vector>

#include "core/versioned.h"
#include "runtime/plan.h"
#include "runtime/record.h"

namespace medley {

/// A line of metrics.jsonl.
Json metrics_line(const RoundRecord& record, const Plan& plan);

/// summary.json, from the lines of all rounds and an evaluation of every client's final state.
Json summarise(const Plan& plan, const std::vector<Json>& lines, const Evaluation& last, const std::string& digest);

}  // namespace medley
