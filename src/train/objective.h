// What a client minimises on its own data, whatever the method exchanges.
#pragma once

#include <string>
#include <vector>

#include "train/batches.h"
#include "train/options.h"

namespace medley {

/// The names of the objective's terms, in order.
std::vector<std::string> objective_names(const TrainSettings& settings);

/// A batch as the objective needs it. The inputs are one or more views of all its samples, one view after another: the
/// original, and for the robust objective two by AugMix and perhaps the simple one.
Batch read_views(const View& data, std::span<const int64_t> positions, const TrainSettings& settings, Stream& stream);

/// The objective's terms, given the outputs for such a batch.
std::vector<Term> objective_terms(const Output& output, const Batch& batch, const TrainSettings& settings);

}  // namespace medley
