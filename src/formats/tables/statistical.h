// The files of Stata, SPSS and SAS, through ReadStat.
#pragma once

#include "formats/tables/table.h"

namespace medley {

bool is_statistical_name(const std::string& name);

/// Every kind of missing value becomes an empty cell, and a date is written as in ISO 8601. A column whose values all
/// have labels holds those, and keeps its numbers as codes.
TableFile read_statistical(const std::filesystem::path& file);

}  // namespace medley
