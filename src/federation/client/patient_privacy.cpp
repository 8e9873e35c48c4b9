#include "federation/client/patient_privacy.h"

#include <cmath>

#include "federation/client/performance_sums.h"
#include "privacy/dp_sgd.h"
#include "privacy/masks.h"
#include "privacy/noisy_scores.h"

namespace medley {
namespace {

privacy::NoisyScores scores_for(const Plan& plan) { return {plan.setup.task, plan.setup.classes}; }

}  // namespace

std::optional<Step> noisy_scores_step(const Plan& plan) {
  if (!protects_patients(plan.config()) || !plan.data_summary.own_tests || !plan.covers(plan.covered_predictor()))
    return std::nullopt;
  return Step{.name = kNoisyScores,
              .down = plan.protocol.for_evaluation,
              .up = summed(privacy::in_steps({scores_for(plan).field()}))};
}

privacy::GaussianNoise noise_on_scores(const Plan& plan) {
  return privacy::noise_on({scores_for(plan).field()}, privacy::release_for(plan.config(), privacy::kScoresShare),
                           privacy::sharers_in(plan.config()));
}

privacy::PatientBudget simulated_budget(const Plan& plan, const fs::path& run, int client) {
  privacy::Releases survey;
  if (privacy::may_survey(plan.setup.type, plan.setup.task))
    survey.push_back(privacy::release_for(plan.config(), privacy::kSurveyShare));
  return {plan.config(), run.empty() ? run : privacy::PatientBudget::file_in(run, client), survey};
}

privacy::Entropy PatientPrivacy::entropy(int round, std::string_view purpose) const {
  return {experiment_.config(), Stream(experiment_.setup.seed, client_, round, purpose)};
}

bool PatientPrivacy::admit(const Step& step, Turn& turn) const {
  using namespace privacy;
  const Config& config = experiment_.config();
  if (step.up.times > 0) return budget_->spend(release_for(experiment_.setup, step.up));
  if (!experiment_.method.private_epochs) return true;

  const View data = std::exchange(turn.data, {});
  turn.held_out = {};
  turn.can_train = true;
  if (step_behind(step.name) != step.name) return true;
  const Release counting = release_for(config, kSamplesShare);
  const std::optional<double> patients = budget_->noisy_count(counting, [&] {
    Entropy own = entropy(0, "count");
    const Tensor exact = scalar_of(Patients(data, config).count);
    return std::max({GaussianNoise(counting.noise, 1).added_to(exact, own).item<double>(), counting.noise, 1.0});
  });
  if (!patients || !budget_->allows(training_for(config, experiment_.method.private_epochs(config)))) return false;
  turn.samples = std::llround(*patients);
  turn.train_privately = [&config, data, budget = budget_, patients = *patients,
                          own = entropy(turn.round, fmt::format("dp-sgd/{}", turn.exchange))](
                             Model& model, const TrainSettings& settings) mutable {
    const Release steps = training_for(config, settings.epochs);
    if (!budget->spend(steps)) throw RunError("the method trains for longer than its privacy budget allows");
    train_with_noise(model, data, settings, config, steps, patients, own);
  };
  return true;
}

Tensors PatientPrivacy::scores(const std::vector<Predictor>& predictors, int round) const {
  const Config& config = experiment_.config();
  const auto covered = std::ranges::find(predictors, experiment_.covered_predictor(), &Predictor::name);
  if (covered == predictors.end() || covered->rule() == nullptr ||
      !budget_->spend(privacy::release_for(config, privacy::kScoresShare)))
    return {};
  const View test(experiment_.scene.data, experiment_.split.shares[client_].test);
  const Tensor sums =
      scores_for(experiment_)
          .sums(all_scores(*covered, test, experiment_.setup.classes), test, Patients(test, config).weights);
  privacy::Entropy own = entropy(round, "scores");
  return {{privacy::in_steps({scores_for(experiment_).field()}).front().name,
           noise_on_scores(experiment_).in_steps(sums, own)}};
}

}  // namespace medley
