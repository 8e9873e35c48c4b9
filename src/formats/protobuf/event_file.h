// The records of a TensorBoard event file. Times are in seconds since 1970.
#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

namespace medley {

/// Those with which a file begins. A TensorBoard that is watching drops what it has when it meets them.
std::string first_events(double time);

std::string scalar_event(double time, int64_t step, const std::vector<std::pair<std::string, float>>& scalars);

}  // namespace medley
