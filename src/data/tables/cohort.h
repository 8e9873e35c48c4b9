// From tables as they were saved to the rows and columns of a study: optional columns, dates, eligibility and
// subgroups.
#pragma once

#include "data/sources/raw_samples.h"
#include "formats/tables/table.h"

namespace medley {

/// Gives each table the columns of `data.optional` that it lacks, turns those of `data.dates` into numbers, and for
/// training keeps only the rows of `data.where`. A subgroup that only names a column becomes one for each of its
/// values.
void select_cohort(std::vector<TableFile>& tables, const std::vector<Entry>& files, RawSamples& records);

/// Sets each row's subgroups and, in new data, whether it is outside `data.where`.
void mark_subgroups(const TableFile& table, std::vector<Tags>& tags, RawSamples& records);

}  // namespace medley
