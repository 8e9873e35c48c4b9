#pragma once

#include "medley/training.h"

namespace medley {

namespace options {

inline const Option<int64_t> kBatch{"train.batch", 10, "Samples in a training step.", between(1, 65536)};
inline const Option<double> kRate{"train.rate", 0.01, "The clients' learning rate, or with a schedule its highest.",
                                  above(0)};
inline const Option<int64_t> kEpochs{"train.epochs", 1, "Passes over a client's data in a round.", between(1, 1e6)};
inline const Option<double> kParticipation{"train.participation",
                                           1.0,
                                           "The share of clients drawn in each round, rounded down but at least one.",
                                           {.low = 0, .high = 1, .low_excluded = true}};
inline const Choice<OptimizerKind> kOptimizer{
    "train.optimizer",
    {{"sgd", OptimizerKind::kSgd}, {"adam", OptimizerKind::kAdam}, {"adamw", OptimizerKind::kAdamW}},
    "As in PyTorch. Its state starts afresh in each phase of a round. SGD "
    "with no momentum or decay is by far the fastest."};
inline const Option<double> kMomentum{"train.momentum", 0.0, "SGD's momentum.", fraction()};
inline const Option<double> kWeightDecay{"train.weight_decay", 0.0,
                                         "This times each weight is added to its gradient. Under adamw it shrinks the "
                                         "weight instead, and its default is 0.01.",
                                         at_least(0)};
inline const Option<double> kGradientClip{
    "train.clip", std::nullopt, "The longest that a step's whole gradient may be, as in PyTorch's `clip_grad_norm_`.",
    above(0)};
inline const Option<std::string> kRateSchedule{
    "train.schedule", std::nullopt,
    "How the rate [changes from round to round](fine-tuning.md#recipes) after the warm-up. By default it is constant.",
    one_of({"constant", "cosine", "step"})};
inline const Option<int64_t> kWarmup{"train.warmup", std::nullopt,
                                     "Rounds in which the rate rises in a straight line, before the schedule begins.",
                                     between(0, 1e6)};
inline const Option<int64_t> kScheduleRounds{"train.schedule_rounds", std::nullopt,
                                             "The rounds over which cosine falls, by default all after the warm-up. "
                                             "For step, the rounds between steps, by default a third of those.",
                                             between(1, 1e6)};
inline const Option<double> kStepFactor{"train.step_factor",
                                        std::nullopt,
                                        "What each step of that schedule multiplies the rate by. By default it is 0.1.",
                                        {.low = 0, .high = 1, .low_excluded = true}};
inline const Option<bool> kShuffle{"train.shuffle", true, "Shuffle the samples before each epoch."};
inline const Option<bool> kDropLast{"train.drop_last", false,
                                    "Leave out the last batch if it is short and not the only one. Otherwise it is "
                                    "kept, and a lone sample joins the batch before it."};
inline const Option<int64_t> kPretrainEpochs{
    "train.pretrain_epochs", 0,
    "Epochs that each client trains alone before round 1, with no robust or extra loss terms.", between(0, 1e6)};
inline const Choice<Augment> kAugment{
    "train.augment",
    {{"none", Augment::kNone}, {"crop", Augment::kCrop}, {"reflect", Augment::kReflect}},
    "Shift each training image by up to 4 pixels and flip half of them. crop fills the edge with black, and reflect, "
    "the "
    "default for the robust objective, with a mirror image."};
inline const Choice<Objective> kObjective{
    "train.objective",
    {{"plain", Objective::kPlain}, {"robust", Objective::kRobust}, {"symmetric", Objective::kSymmetric}},
    "The local loss, to which a method adds its own terms: cross-entropy; RAHFL's loss for corrupted images; or RHFL's "
    "symmetric cross-entropy for wrong labels."};

inline const Choice<bool> kBalanceClasses{
    "train.class_weights",
    {{"none", false}, {"balanced", true}},
    "balanced weights each sample's cross-entropy so that all of a client's classes count alike, however rare."};

inline const Choice<bool> kAugMix{"train.robust.augmentation",
                                  {{"augmix", true}, {"none", false}},
                                  "Two AugMix views and their Jensen-Shannon term, or cross-entropy alone."};
inline const Choice<Contrast> kContrast{
    "train.robust.contrast",
    {{"dcl", Contrast::kDcl}, {"supcon", Contrast::kSupCon}, {"none", Contrast::kNone}},
    "dcl contrasts the original and simple views, and adds the similarity term. supcon contrasts the original and an "
    "AugMix view."};
inline const Choice<bool> kExponentialSimilarity{
    "train.robust.similarity",
    {{"exp", true}, {"plain", false}},
    "Whether cosines are exponentiated before their softmax, as in the reference code."};
inline const Option<double> kJsdWeight{"train.robust.jsd_weight", 12.0, "μ, the weight of the Jensen-Shannon term.",
                                       at_least(0)};
inline const Option<double> kContrastiveWeight{"train.robust.contrastive_weight", 1.0,
                                               "The weight of the supervised contrastive term.", at_least(0)};
inline const Option<double> kSimilarityWeight{"train.robust.similarity_weight", 1.0,
                                              "γ, the weight of the similarity term.", at_least(0)};
inline const Option<Numbers> kStrength{
    "train.robust.strength", Numbers{1.0},
    "A factor on the weights of those three terms. A list is dealt to clients in turn.", at_least(0)};
inline const Option<double> kContrastiveTemperature{"train.robust.contrastive_temperature", 0.2, "τ.", above(0)};
inline const Option<double> kSimilarityTemperature{"train.robust.similarity_temperature", 0.2, "τ_d.", above(0)};

inline const Option<bool> kSafeguard{"train.safeguard", false,
                                     "Each client also trains a model alone, and predicts with that unless the method "
                                     "does better on its validation data. "
                                     "It doubles the training, and makes `split.validation_fraction` default to 0.2."};

inline Declarations of_training() {
  return {&kBatch,
          &kRate,
          &kEpochs,
          &kParticipation,
          &kOptimizer,
          &kMomentum,
          &kWeightDecay,
          &kGradientClip,
          &kRateSchedule,
          &kWarmup,
          &kScheduleRounds,
          &kStepFactor,
          &kShuffle,
          &kDropLast,
          &kPretrainEpochs,
          &kAugment,
          &kObjective,
          &kBalanceClasses,
          &kSafeguard,
          &kAugMix,
          &kContrast,
          &kExponentialSimilarity,
          &kJsdWeight,
          &kContrastiveWeight,
          &kSimilarityWeight,
          &kStrength,
          &kContrastiveTemperature,
          &kSimilarityTemperature};
}

}  // namespace options

/// Sets the defaults that depend on other training keys, and refuses keys that contradict each other.
void resolve_training(Config& config);

/// Records the schedule's length, so that a run that is made longer keeps its past.
void resolve_schedule(Config& config, int64_t rounds);
/// What to say if a run outlasts its schedule.
std::optional<std::string> schedule_warning(const Config& config, int64_t rounds);

/// For Method::private_epochs.
inline int64_t configured_epochs(const Config& config) { return config[options::kEpochs]; }

}  // namespace medley
