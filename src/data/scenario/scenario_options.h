#pragma once

#include "image/corruptions.h"
#include "medley/config.h"

namespace medley {

enum class LabelNoise : uint8_t { kSymmetric, kPair };
enum class Order : uint8_t { kSequential, kCyclic };

namespace options {

inline const Option<double> kImbalance{
    "scenario.imbalance", 1.0, "A long tail: the first class keeps this many times the training samples of the last.",
    between(1, 1e6)};
inline const Option<Numbers> kStages{
    "scenario.stages", Numbers{1.0},
    "The tasks that a client meets one after another. A list is dealt to clients in turn.", between(1, 1000)};
inline const Option<int64_t> kClassesPerTask{"scenario.classes_per_task", std::nullopt,
                                             "By default 4 of 10 classes, and a fifth of them from 20 up.",
                                             at_least(1)};
inline const Choice<Order> kSchedule{
    "scenario.schedule",
    {{"sequential", Order::kSequential}, {"cyclic", Order::kCyclic}},
    "Each stage gets an equal part of the rounds and never returns, or every round goes through all stages."};
inline const Option<int64_t> kStagedRounds{
    "scenario.staged_rounds", std::nullopt,
    "The rounds over which sequential stages are spread; by default all. Any later ones belong to the last stage.",
    between(1, 1e6)};
inline const Option<Numbers> kCorruptionRate{
    "scenario.corruption_rate", std::nullopt,
    "The share of a client's training and validation images that are corrupted. A list is dealt to clients in turn. "
    "If it is set, even to 0, test images are scored both clean and corrupted.",
    between(0, 1)};
inline const Option<Names> kCorruptions{"scenario.corruptions", corruption_names(),
                                        "Each corrupted image gets one of these, at random.",
                                        one_of(corruption_names())};
inline const Option<int64_t> kMinSeverity{"scenario.min_severity", 1, "The lowest severity that is drawn.",
                                          between(1, kMaxSeverity)};
inline const Option<int64_t> kTopSeverity{"scenario.max_severity", 4, "The highest. RAHFL's figures never use 5.",
                                          between(1, kMaxSeverity)};
inline const Option<double> kValidationCorruptionRate{
    "scenario.validation_corruption_rate", std::nullopt,
    "The rate for the common validation set: by default 1 if there is a `corruption_rate`, and else 0.", between(0, 1)};
inline const Option<double> kPublicCorruptionRate{
    "scenario.public_corruption_rate", 0.0, "The rate for the public set. For aughfl it defaults to 1.", between(0, 1)};
inline const Option<Numbers> kLabelNoiseRate{
    "scenario.label_noise_rate", Numbers{0.0},
    "The share of a client's training and validation labels that are made wrong. A list is dealt to clients in turn.",
    between(0, 1)};
inline const Choice<LabelNoise> kLabelNoise{"scenario.label_noise",
                                            {{"symmetric", LabelNoise::kSymmetric}, {"pair", LabelNoise::kPair}},
                                            "A wrong label is any other class, or always the next one."};

inline Declarations of_scenario() {
  return {&kImbalance,
          &kStages,
          &kClassesPerTask,
          &kSchedule,
          &kStagedRounds,
          &kCorruptionRate,
          &kCorruptions,
          &kMinSeverity,
          &kTopSeverity,
          &kValidationCorruptionRate,
          &kPublicCorruptionRate,
          &kLabelNoiseRate,
          &kLabelNoise};
}

}  // namespace options
}  // namespace medley
