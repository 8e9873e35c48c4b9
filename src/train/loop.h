#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "train/objective.h"

namespace medley {

/// Why `samples` samples are too few to train this network on, or nothing if they are enough.
std::optional<std::string> why_untrainable(const Graph& graph, int64_t samples);

/// The weighted sum of one or more terms.
Tensor total_of(const std::vector<Term>& terms);

/// How far a training has come. With it, one that is stopped after an epoch goes on to the same bits.
struct TrainingPosition {
  int64_t epochs = 0;
  std::optional<Stream> augmentation;
  Tensors optimizer;
};

/// Makes a batch of the samples at some positions.
using BatchReader = std::function<Batch(std::span<const int64_t> positions)>;

/// The one loop over epochs and batches. `step` trains on a batch from `read` or read_views(), and returns its terms.
/// The loop stops early if one is no longer finite, which the result then shows. On a GPU it does not look until the
/// end.
Losses for_each_batch(const View& data, const TrainSettings& settings, Stream stream,
                      const std::function<std::vector<Term>(const Batch&)>& step, TrainingPosition* position = nullptr,
                      const BatchReader& read = {});

/// That loop for one model, with the objective plus `extra`. Without augmentation it starts from the model's frozen
/// features, if it has those. Either begins at `position`, if given, and moves it on.
Losses train(Model& model, const View& data, const TrainSettings& settings, Stream stream, const ExtraTerms& extra = {},
             TrainingPosition* position = nullptr);

}  // namespace medley
