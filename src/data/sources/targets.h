// The targets of regression, multi-label and survival data, which are numbers where classification has a label.
#pragma once

#include "data/sources/raw_samples.h"

namespace medley {

/// Sets a row's targets from its cells, one for each of `names`. With one of them missing it has none. Throws
/// InputError, naming the row, if a cell does not fit the task.
void set_targets(Tags& row, const std::vector<std::string_view>& cells, const Names& names, char decimal,
                 const Reading& reading);

/// 1 for 1, true and yes; 0 for 0, false and no.
std::optional<double> flag_in(std::string_view cell, char decimal = '.');

/// Moves the rows' targets into the data set, with NaN for a row that has none.
void collect_targets(RawSamples& records);

}  // namespace medley
