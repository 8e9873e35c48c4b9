// How many samples go through a network at once.
#pragma once

#include "medley/array.h"
#include "train/options.h"

namespace medley {

/// The views of each sample that the objective trains on.
int64_t view_count(const TrainSettings& settings);

/// The batch size of inference on samples of this shape.
int64_t inference_batch(const Shape& sample);
/// It is smaller where the network enlarges its images.
int64_t inference_batch(const Graph& graph);

}  // namespace medley
