// Summaries of runs as text for a terminal.
#pragma once

#include <string>
#include <vector>

#include "core/versioned.h"

namespace medley {

/// One run: a row for each client, then the totals.
std::string describe_run(const Json& summary);

/// Runs of several methods on the same seeds: a row for each method, in the order of their first appearance.
std::string describe_comparison(const std::vector<Json>& summaries);

}  // namespace medley
