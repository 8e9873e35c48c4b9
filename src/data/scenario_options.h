#pragma once

#include "core/options.h"
#include "image/corruptions.h"

namespace medley {

enum class LabelNoise : uint8_t { kSymmetric, kPair };

namespace options {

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
  return {&kCorruptionRate,           &kCorruptions,          &kMinSeverity,    &kTopSeverity,
          &kValidationCorruptionRate, &kPublicCorruptionRate, &kLabelNoiseRate, &kLabelNoise};
}

}  // namespace options
}  // namespace medley
