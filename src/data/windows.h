// Windows that are cut from one recording, and so may share readings.
#pragma once

#include <cstdint>
#include <vector>

#include "core/array.h"

namespace medley {

/// For each of the float32 windows [n, channels, 1, time], how many of those just before it share readings with it.
/// Empty if none does. The step between windows is found from the readings themselves.
std::vector<int64_t> overlaps_in(const Array& windows);

}  // namespace medley
