#include "privacy/noisy_survey.h"

#include "data/privacy_unit.h"

namespace medley::privacy {

NoisySurvey::NoisySurvey(const Config& config, Arrays like, const Reading& reading, int64_t sharers)
    : config_(config),
      histograms_(std::move(like), reading),
      fields_{counts("histograms", {histograms_.size()})},
      noise_(noise_on(fields_, release(), sharers)) {}

Arrays NoisySurvey::of(const View& raw, Entropy entropy) const {
  const Array exact = histograms_.of(raw, Patients(raw, config_).weights);
  return {{schema().front().name, to_array(noise_.in_steps(to_tensor(exact), entropy))}};
}

Arrays NoisySurvey::survey(const Arrays& total, int64_t sites) const {
  const Array values = to_array(to_host_tensor(total.at(schema().front().name)).to(at::kDouble) * noise_.step());
  return histograms_.survey(values.values<double>(), noise_.deviation(sites));
}

}  // namespace medley::privacy
