#include "train/options.h"

#include <fmt/format.h>

#include <cmath>
#include <numbers>

namespace medley {

using namespace options;

namespace {

// PyTorch's LinearLR, and then its CosineAnnealingLR or StepLR, stepped after each round. The cosine stops short of 0.
double rate_factor(const Config& config, int64_t round) {
  if (round < 1) return 1;
  const int64_t warmup = config[kWarmup];
  if (round <= warmup) return static_cast<double>(round) / static_cast<double>(warmup + 1);
  const int64_t done = round - 1 - warmup;
  const int64_t length = std::max<int64_t>(config[kScheduleRounds], 1);
  if (config[kRateSchedule] == "cosine")
    return (1 + std::cos(std::numbers::pi * static_cast<double>(std::min(done, length - 1)) /
                         static_cast<double>(length))) /
           2;
  const int64_t steps = done / length;
  return config[kRateSchedule] == "step" ? std::pow(config[kStepFactor], steps) : 1;
}

}  // namespace

TrainSettings TrainSettings::from(const Config& config, int client, int round) {
  const double strength = config[kStrength][client % config[kStrength].size()];
  const bool stripped = config[kObjective] == Objective::kRobust && !config[kAugMix];
  return {.batch = config[kBatch],
          .rate = config[kRate] * rate_factor(config, round),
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
          .balance_classes = config[kBalanceClasses],
          .clip = config[kGradientClip]};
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
  if (config[kOptimizer] == OptimizerKind::kAdamW) config.set_default(kWeightDecay, 0.01);
  if (config[kObjective] != Objective::kRobust) return;
  config.set_default(kAugment, "reflect");
  if (config[kAugMix]) return;
  config.set_default(kContrast, "none");
  if (config[kContrast] != Contrast::kNone) {
    config.refuse(kContrast, "it needs an AugMix view, and train.robust.augmentation is \"none\"");
  }
}

void resolve_schedule(Config& config, int64_t rounds) {
  const std::string& schedule = config[kRateSchedule];
  if (schedule != "cosine" && schedule != "step") return;
  const int64_t left = std::max<int64_t>(rounds - config[kWarmup], 1);
  if (schedule == "step") config.set_default(kStepFactor, 0.1);
  config.set_default(kScheduleRounds, schedule == "step" ? (left + 2) / 3 : left);
}

std::optional<std::string> schedule_warning(const Config& config, int64_t rounds) {
  if (config[kWarmup] >= rounds)
    return fmt::format("the run ends within train.warmup = {}, so the rate never reaches train.rate", config[kWarmup]);
  const int64_t end = config[kWarmup] + config[kScheduleRounds];
  if (config[kRateSchedule] != "cosine" || rounds <= end) return std::nullopt;
  return fmt::format(
      "the cosine schedule ends with round {}, and later rounds keep its last rate of {:.3g}. See "
      "train.schedule_rounds",
      end, config[kRate] * rate_factor(config, end));
}

}  // namespace medley
