#pragma once

#include "data/dictionary/departures.h"
#include "data/reading.h"

namespace medley {

/// Gives a table's columns the names, codes and units of the reading's mapping. A cell that it has no rule for becomes
/// empty, and is added to `departures` if its column is `needed`, or none is. A column is dropped if its name is that
/// of one that the mapping takes from elsewhere.
/// Returns the sources of the mapping that the table lacks.
Names apply_mapping(TableFile& table, const Reading& reading, const Names& needed, Departures& departures);

/// A cell's number, unless it has none or could have two.
std::optional<double> sure_number_in(std::string_view cell, const TableFile& table);
inline constexpr const char* kNoNumber = "is not a plain number";

}  // namespace medley
