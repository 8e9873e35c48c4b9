// Dates as days since 1 January 1970, with the time of day as the fraction.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace medley {

/// Of "2024-01-31", perhaps with "14:30" or "14:30:05" after a space or a T. `format`, in the terms of strptime, is
/// tried first. Nothing if the cell is no such date, or the day does not exist.
std::optional<double> days_in(std::string_view cell, const std::string& format = "");

/// "2024-01-31", or "2024-01-31 14:30:05". Days outside the years 1 to 9999 stay a number.
std::string iso_date(double days);

}  // namespace medley
