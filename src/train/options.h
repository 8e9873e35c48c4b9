#pragma once

#include "core/config.h"

namespace medley {

enum class OptimizerKind : uint8_t { kSgd, kAdam };

namespace options {

inline const Option<int64_t> kBatch{"train.batch", 10, "Samples in a training step.", between(1, 65536)};
inline const Option<double> kRate{"train.rate", 0.01, "The clients' learning rate, which is constant.", above(0)};
inline const Option<int64_t> kEpochs{"train.epochs", 1, "Passes over a client's data in a round.", between(1, 1e6)};
inline const Option<double> kParticipation{"train.participation",
                                           1.0,
                                           "The share of clients drawn in each round, rounded down but at least one.",
                                           {.low = 0, .high = 1, .low_excluded = true}};
inline const Choice<OptimizerKind> kOptimizer{
    "train.optimizer",
    {{"sgd", OptimizerKind::kSgd}, {"adam", OptimizerKind::kAdam}},
    "As in PyTorch. Its state starts afresh each round. SGD with no momentum or decay is by far the fastest."};
inline const Option<double> kMomentum{"train.momentum", 0.0, "SGD's momentum.", fraction()};
inline const Option<double> kWeightDecay{"train.weight_decay", 0.0, "This times each weight is added to its gradient.",
                                         at_least(0)};
inline const Option<bool> kShuffle{"train.shuffle", true, "Shuffle the samples before each epoch."};
inline const Option<bool> kDropLast{
    "train.drop_last", false,
    "Leave out the last batch if it is short. Otherwise it is kept, and a lone sample joins the batch before it."};

inline Declarations of_training() {
  return {&kBatch, &kRate, &kEpochs, &kParticipation, &kOptimizer, &kMomentum, &kWeightDecay, &kShuffle, &kDropLast};
}

}  // namespace options

/// How a client trains.
struct TrainSettings {
  int64_t batch;
  double rate;
  int64_t epochs;
  OptimizerKind optimizer;
  double momentum;
  double weight_decay;
  bool shuffle;
  bool drop_last;

  static TrainSettings from(const Config& config) {
    return {.batch = config[options::kBatch],
            .rate = config[options::kRate],
            .epochs = config[options::kEpochs],
            .optimizer = config[options::kOptimizer],
            .momentum = config[options::kMomentum],
            .weight_decay = config[options::kWeightDecay],
            .shuffle = config[options::kShuffle],
            .drop_last = config[options::kDropLast]};
  }
};

}  // namespace medley
