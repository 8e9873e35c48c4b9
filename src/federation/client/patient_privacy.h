// A client's part in a run that protects patients: it pays for each release, trains by DP-SGD, and scores with noise.
#pragma once

#include "federation/plan/experiment.h"
#include "privacy/allocation.h"
#include "privacy/patient_budget.h"

namespace medley {

/// The runtime's step after the last round, in which sites add up the scores of the predictor that ε covers.
inline constexpr const char* kNoisyScores = "noisy_scores";

/// That step before any masks, if the run has it.
std::optional<Step> noisy_scores_step(const Plan& plan);
privacy::GaussianNoise noise_on_scores(const Plan& plan);

/// A simulated client's budget, in which the survey is spent already. With an empty path nothing is on disk.
privacy::PatientBudget simulated_budget(const Plan& plan, const fs::path& run, int client);

class PatientPrivacy {
 public:
  PatientPrivacy(const Experiment& experiment, int client, std::shared_ptr<privacy::PatientBudget> budget)
      : experiment_(experiment), client_(client), budget_(std::move(budget)) {}

  /// Pays for a step of the method, and under DP-SGD takes the samples out of its turn. False if the budget is spent.
  [[nodiscard]] bool admit(const Step& step, Turn& turn) const;
  /// The upload of kNoisyScores, or nothing if the budget is spent or the predictor does not exist.
  Tensors scores(const std::vector<Predictor>& predictors, int round) const;

 private:
  privacy::Entropy entropy(int round, std::string_view purpose) const;

  const Experiment& experiment_;
  int client_;
  std::shared_ptr<privacy::PatientBudget> budget_;
};

}  // namespace medley
