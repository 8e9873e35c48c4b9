#pragma once

#include <vector>

#include "data/records.h"
#include "data/table.h"

namespace medley {

/// Gives every column its part, where the reading has not: the label, a number, a category, text, or none. A column
/// that could mean two things is an InputError that names a cell and the keys that would settle it.
void settle_columns(const std::vector<TableFile>& tables, Records& records);

}  // namespace medley
