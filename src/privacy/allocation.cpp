#include "privacy/allocation.h"

#include <cmath>

#include "privacy/options.h"

namespace medley::privacy {

Release release_for(const Config& config, double share) {
  if (!config.given(options::kEpsilon)) config.refuse(options::kPrivacyUnit, "it needs a budget: give privacy.epsilon");
  return {.noise = noise_for(Release(), {}, config[options::kEpsilon], config[options::kDelta]) / std::sqrt(share)};
}

Release release_for(const Setup& setup, const Upload& upload) {
  const double for_method = 1 - kScoresShare - (may_survey(setup.type, setup.task) ? kSurveyShare : 0);
  return release_for(setup.config, for_method * upload.budget_share / static_cast<double>(upload.times));
}

bool may_survey(const SampleType& type, TaskKind task) {
  return type.modality != Modality::kImage || task == TaskKind::kRegression;
}

int64_t sharers_in(const Config& config) {
  return config[options::kSecureSum] ? sharers_among(config[options::kThreshold], config) : 1;
}

int64_t sharers_among(int64_t threshold, const Config& config) {
  const int64_t colluding = config.given(options::kColluding) ? config[options::kColluding] : 1;
  return std::max<int64_t>(threshold - colluding, 1);
}

GaussianNoise noise_on(const Schema& fields, const Release& release, int64_t sharers) {
  int64_t values = 0;
  for (const Field& field : fields) values += field.most_scalars();
  return {release.noise, values, sharers};
}

Schema in_steps(Schema fields) {
  for (Field& field : fields) {
    field.name.insert(0, kNoisy);
    field.dtype = DType::kInt64;
  }
  return fields;
}

Release training_for(const Config& config, int64_t epochs) {
  const double sampling = config.given(options::kSampling) ? config[options::kSampling] : 0.05;
  return {.noise = config.given(options::kNoise) ? config[options::kNoise] : 0,
          .sampling = sampling,
          .times = epochs * std::llround(1 / sampling)};
}

Releases beside_training(const Config& config, bool survey) {
  Releases all{release_for(config, kSamplesShare), release_for(config, kScoresShare)};
  if (survey) all.push_back(release_for(config, kSurveyShare));
  return all;
}

}  // namespace medley::privacy
