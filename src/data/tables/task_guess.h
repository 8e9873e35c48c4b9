// What a table is for, as far as its columns show it.
#pragma once

#include "data/sources/raw_samples.h"
#include "formats/tables/table.h"

namespace medley {

/// On a first look, finds the task and its columns where the reading leaves them open, and notes what it found. What
/// the columns cannot tell is an InputError that asks for it.
void guess_task(const std::vector<TableFile>& tables, RawSamples& records);

/// Whether labels are many numbers that do not count up from 0 or 1, as those of classes would.
bool are_measurements(const Names& distinct_labels);

}  // namespace medley
