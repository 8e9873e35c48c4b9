// Figures as the reports spell them. Shares are from 0 to 1, and an absent one is a dash.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/statistics.h"

namespace medley::report {

/// "84.2%", for a sentence or a chart.
std::string percent(std::optional<double> share);
/// The size of a difference of shares, without its sign: "2.1 points".
std::string points(double difference);

/// "84.21", for a column that is headed with %.
std::string percent_cell(std::optional<double> share);
/// "84.21 ± 1.05" with the standard deviation, or the mean alone after a single trial.
std::string percent_cell(const std::optional<Estimate>& share);
/// The same with a sign: "+2.10 ± 0.52".
std::string difference_cell(const std::optional<Estimate>& difference);

/// "1 client" or "1,200 clients".
std::string count_of(int64_t count, std::string_view noun);
/// "a, b and c". Past the first six, the rest are counted.
std::string list_of(const std::vector<std::string>& names);
std::string capitalised(std::string text);

}  // namespace medley::report
