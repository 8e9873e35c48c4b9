// How well earlier stages are remembered.
#pragma once

#include <optional>
#include <vector>

#include "core/statistics.h"

namespace medley {

/// Each entry's mean over the clients that have it.
StageMatrix mean_of(const std::vector<StageMatrix>& clients);

/// The mean, over all stages but the last, of the best accuracy on it before the last stage less the final one. It is 0
/// for a single stage.
std::optional<double> forgetting(const StageMatrix& matrix);

/// That of the mean matrix, taken for each number of stages apart, and averaged by the clients that have each. Clients
/// with a single stage count only if all have.
std::optional<double> forgetting(const std::vector<StageMatrix>& clients);

}  // namespace medley
