// The choice among a method's settings. It is made for each seed on that seed's validation data, since one seed's
// validation rows are another's test rows.
#pragma once

#include "report/comparison/comparison.h"
#include "report/table.h"

namespace medley::report {

/// Marks the arms of each method that has several as candidates, and puts a tuned one before them if it can be chosen.
void add_tuned_arms(Group& group);

/// A row for each tuned arm, with the settings that were chosen. Nothing if there is none.
std::optional<Table> chosen_settings(const Comparison& comparison);

}  // namespace medley::report
