// The survey of a study that protects patients, as each site sends it and as the server reads it.
#pragma once

#include "data/fitting/histograms.h"
#include "privacy/allocation.h"

namespace medley::privacy {

class NoisySurvey {
 public:
  /// It stands for a survey with the shapes of `like`. The noise is shared out among `sharers`.
  NoisySurvey(const Config& config, Arrays like, const Reading& reading, int64_t sharers);

  /// What a site sends.
  Schema schema() const { return in_steps(fields_); }
  Release release() const { return release_for(config_, kSurveyShare); }
  /// A site's part, from its raw training rows.
  Arrays of(const View& raw, Entropy entropy) const;
  /// The survey that the total of so many sites' parts suggests.
  Arrays survey(const Arrays& total, int64_t sites) const;

 private:
  const Config& config_;
  SurveyHistograms histograms_;
  Schema fields_;
  GaussianNoise noise_;
};

}  // namespace medley::privacy
