#pragma once

#include "data/privacy_unit.h"
#include "medley/config.h"

namespace medley {
namespace options {

inline const Option<double> kEpsilon{
    "privacy.epsilon",
    std::nullopt,
    "Each site's budget ε, which turns on differential privacy. A site uploads nothing more once it is spent.",
    {.low = 0, .high = 1e9, .low_excluded = true}};
inline const Option<double> kDelta{
    "privacy.delta",
    1e-5,
    "The δ that goes with ε. Keep it well below one over the number of sites, records or groups.",
    {.low = 1e-12, .high = 1, .high_excluded = true}};
inline const Option<double> kClip{"privacy.clip",
                                  1.0,
                                  "The Euclidean length to which a whole upload, or under DP-SGD each sample's "
                                  "gradient, is shortened before noise is added.",
                                  {.low = 0, .high = 1e6, .low_excluded = true}};
inline const Option<double> kNoise{
    "privacy.noise", std::nullopt,
    "The noise's standard deviation, as a multiple of the clip. By default, the least with which the budget lasts for "
    "`privacy.releases` uploads, or under DP-SGD for all rounds. Without a budget, ε is only reported.",
    between(1e-4, 1e6)};
inline const Option<int64_t> kReleases{
    "privacy.releases", std::nullopt,
    "The uploads that the budget should last for. By default one for each round; some methods send more.",
    between(1, 1e9)};
inline const Choice<bool> kNoiseAtServer{
    "privacy.noise_at",
    {{"site", false}, {"server", true}},
    "Who adds the noise. A site that does so need trust nobody. The server adds it once to each sum, which costs less "
    "accuracy, and must be trusted to."};
inline const Option<bool> kSeededNoise{"privacy.seeded", false,
                                       "Draw noise and keys from the seed, so that a simulation repeats. That protects "
                                       "nothing, and real sites refuse it."};
inline const Option<bool> kSecureSum{"privacy.secure_aggregation", false,
                                     "Mask each upload so that the server learns only their sum."};
inline const Option<int64_t> kThreshold{"privacy.threshold", std::nullopt,
                                        "The fewest sites that must stay to the end of a masked sum, and so the fewest "
                                        "that it can be over. By default, more "
                                        "than two thirds of those in a round.",
                                        at_least(2)};
inline const Option<int64_t> kColluding{
    "privacy.colluding", std::nullopt,
    "For records and groups under masks: how many sites may share what they know with the server. The rest of "
    "`privacy.threshold` share the noise out. By default 1.",
    at_least(0)};
inline const Option<double> kSampling{
    "privacy.sampling_rate", std::nullopt,
    "DP-SGD: each patient's chance to be in a step, which takes the place of `train.batch`. By default 0.05.",
    between(1e-4, 1)};

inline Declarations of_privacy() {
  return {&kPrivacyUnit, &kColluding, &kSampling,      &kEpsilon,     &kDelta,     &kClip,
          &kNoise,       &kReleases,  &kNoiseAtServer, &kSeededNoise, &kSecureSum, &kThreshold};
}

}  // namespace options

/// Whether a resolved config asks for differential privacy.
inline bool has_noise(const Config& config) { return config.given(options::kNoise) || protects_patients(config); }
/// Whether that is for whole sites.
inline bool has_site_noise(const Config& config) { return has_noise(config) && !protects_patients(config); }

}  // namespace medley
