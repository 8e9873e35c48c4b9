// How a study that protects patients divides its budget among all that leaves a site, and who adds the noise.
#pragma once

#include "methods/internals.h"
#include "privacy/accountant.h"
#include "privacy/discrete_gaussian.h"

namespace medley::privacy {

/// Gaussian releases add up in 1 / noise². These are shares of what the whole budget allows of that.
inline constexpr double kSurveyShare = 0.08;
inline constexpr double kScoresShare = 0.04;
inline constexpr double kSamplesShare = 0.01;  ///< DP-SGD's count of a site's patients.

/// The one release that takes this share. Throws InputError if the config has no budget.
Release release_for(const Config& config, double share);
/// One upload of a method's bounded sum.
Release release_for(const Setup& setup, const Upload& upload);
/// Whether the budget has a share for a survey.
bool may_survey(const SampleType& type, TaskKind task);

/// Among how many sites the noise of a sum is shared out: 1 without masks. The config has its threshold resolved.
int64_t sharers_in(const Config& config);
int64_t sharers_among(int64_t threshold, const Config& config);
/// A site's noise on an upload of that release.
GaussianNoise noise_on(const Schema& fields, const Release& release, int64_t sharers);
/// The fields as they travel with it: whole steps, under names that say so.
Schema in_steps(Schema fields);
inline constexpr std::string_view kNoisy = "noisy/";

/// So many epochs of DP-SGD.
Release training_for(const Config& config, int64_t epochs);
/// What a site releases beside its training under DP-SGD.
Releases beside_training(const Config& config, bool survey);

}  // namespace medley::privacy
