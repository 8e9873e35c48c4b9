#pragma once

#include <vector>

#include "data/sources/raw_samples.h"
#include "formats/tables/table.h"

namespace medley {

/// Gives every column its part, where the reading has not: the label, a number, a category, text, or none. A column
/// that could mean two things is an InputError that names a cell and the keys that would settle it.
void settle_columns(const std::vector<TableFile>& tables, const std::vector<Entry>& files, RawSamples& records);

}  // namespace medley
