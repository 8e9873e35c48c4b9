// Windows that are cut from one recording, and so may share readings.
#pragma once

#include <cstdint>
#include <vector>

#include "data/reading.h"
#include "medley/array.h"

namespace medley {

/// float64 windows as float32, unless a channel varies so little beside its size that this would blur it.
Array narrowed(const Array& windows, const Reading& reading);

/// For each of the windows [n, channels, 1, time], how many of those just before it share readings with it.
/// Empty if none does. The step between windows is found from the readings themselves.
std::vector<int64_t> overlaps_in(const Array& windows);

}  // namespace medley
