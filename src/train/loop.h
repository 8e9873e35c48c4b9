#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "train/batches.h"
#include "train/options.h"

namespace medley {

/// The name of the term that every method's loss begins with.
inline constexpr const char* kCrossEntropy = "cross_entropy";

/// One part of a loss. It is logged before it is weighted, and with weight 0 it is only logged.
struct Term {
  std::string name;
  Tensor value;
  double weight = 1;
};

/// What a method adds to the cross-entropy of a batch.
using ExtraTerms = std::function<std::vector<Term>(const Batch& batch, const Output& output)>;

/// Each term's mean over the samples trained on.
using Losses = std::map<std::string, double>;

/// Why `samples` samples are too few to train this network on, or nothing if they are enough.
std::optional<std::string> why_untrainable(const Graph& graph, int64_t samples, const TrainSettings& settings);

/// The one local training loop. It stops early if the loss is no longer finite, which the result then shows.
Losses train(Model& model, const View& data, const TrainSettings& settings, Stream stream,
             const ExtraTerms& extra = {});

}  // namespace medley
