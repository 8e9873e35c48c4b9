// The values of the column that `data.side` names.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "data/sources/raw_samples.h"

namespace medley {

/// The side that a cell gives, in words or as the yes or no of a column such as "is_test".
std::optional<Side> side_in(std::string_view cell, const std::string& column);

/// Sets a row's side. Throws InputError, naming its place, if the cell gives none.
void set_side(Tags& row, std::string_view cell, const std::string& column);

}  // namespace medley
