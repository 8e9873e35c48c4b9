#include "train/options.h"

namespace medley {

using namespace options;

TrainSettings TrainSettings::from(const Config& config, int client) {
  const double strength = config[kStrength][client % config[kStrength].size()];
  const bool stripped = config[kObjective] == Objective::kRobust && !config[kAugMix];
  return {.batch = config[kBatch],
          .rate = config[kRate],
          .epochs = config[kEpochs],
          .optimizer = config[kOptimizer],
          .momentum = config[kMomentum],
          .weight_decay = config[kWeightDecay],
          .shuffle = config[kShuffle],
          .drop_last = config[kDropLast],
          .augment = config[kAugment],
          .objective = stripped ? Objective::kPlain : config[kObjective],
          .robust = {.contrast = config[kContrast],
                     .exponential_similarity = config[kExponentialSimilarity],
                     .jsd_weight = strength * config[kJsdWeight],
                     .contrastive_weight = strength * config[kContrastiveWeight],
                     .similarity_weight = strength * config[kSimilarityWeight],
                     .contrastive_temperature = config[kContrastiveTemperature],
                     .similarity_temperature = config[kSimilarityTemperature]},
          .balance_classes = config[kBalanceClasses]};
}

TrainSettings TrainSettings::for_pretraining(const Config& config) {
  TrainSettings settings = from(config);
  settings.epochs = config[kPretrainEpochs];
  if (settings.objective == Objective::kRobust) settings.objective = Objective::kPlain;
  return settings;
}

void resolve_training(Config& config) {
  if (config[kOptimizer] != OptimizerKind::kSgd && config[kMomentum] != 0) {
    config.refuse(kMomentum, "only train.optimizer = \"sgd\" has this setting");
  }
  if (config[kObjective] != Objective::kRobust) return;
  config.set_default(kAugment, "reflect");
  if (config[kAugMix]) return;
  config.set_default(kContrast, "none");
  if (config[kContrast] != Contrast::kNone) {
    config.refuse(kContrast, "it needs an AugMix view, and train.robust.augmentation is \"none\"");
  }
}

}  // namespace medley
