#pragma once

#include <string_view>
#include <vector>

#include "report/charts.h"
#include "report/history.h"

namespace medley::report {

/// The number under a path of keys, by round, in those lines that have it.
std::vector<Point> by_round(const std::vector<Moment>& moments, std::string_view path);
/// The same by the bytes sent so far.
std::vector<Point> by_bytes(const std::vector<Moment>& moments, std::string_view path);

/// Values from the least to the greatest, by the share of them that lies lower, in at most about a hundred points.
std::vector<Point> in_order(std::vector<double> values);

}  // namespace medley::report
