// How well earlier stages are remembered.
#pragma once

#include <optional>
#include <vector>

namespace medley {

/// Row m holds the accuracies on the stages 0 … m at the end of stage m. One is missing if there was nothing to score.
using StageMatrix = std::vector<std::vector<std::optional<double>>>;

/// The plain mean of the values that are there.
std::optional<double> mean_of(const std::vector<std::optional<double>>& values);

/// Each entry's mean over the clients that have it.
StageMatrix mean_of(const std::vector<StageMatrix>& clients);

/// The mean, over all stages but the last, of the best accuracy on it before the last stage less the final one. It is 0
/// for a single stage.
std::optional<double> forgetting(const StageMatrix& matrix);

/// That of the mean matrix, taken for each number of stages apart, and averaged by the clients that have each. Clients
/// with a single stage count only if all have.
std::optional<double> forgetting(const std::vector<StageMatrix>& clients);

}  // namespace medley
