#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "records/history.h"
#include "report/charts.h"
#include "report/measures.h"

namespace medley::report {

/// A figure by round, in those lines that have it.
std::vector<Point> by_round(const std::vector<LoggedRound>& rounds,
                            const std::function<Figure(const RoundMetrics&)>& figure);
std::vector<Point> by_round(const std::vector<LoggedRound>& rounds, const Measure& measure);
/// The same by the bytes sent so far, and by the time taken.
std::vector<Point> by_bytes(const std::vector<LoggedRound>& rounds, const Measure& measure);
std::vector<Point> by_seconds(const std::vector<LoggedRound>& rounds, const Measure& measure);

/// Values from the least to the greatest, by the share of them that lies lower, in at most about a hundred points.
std::vector<Point> in_order(std::vector<double> values);

}  // namespace medley::report
