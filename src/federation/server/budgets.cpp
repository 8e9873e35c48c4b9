#include "federation/server/budgets.h"

#include <ranges>

#include "federation/client/patient_privacy.h"
#include "medley/errors.h"
#include "privacy/noisy_scores.h"
#include "privacy/options.h"
#include "privacy/spending.h"
#include "records/results.h"

namespace medley {
namespace {

Named<Figure> noisy_scores(const Plan& plan, Coordinator& coordinator, const Message& model) {
  const Cohort all = draw_cohort(plan, 0);
  const Sums sums = plan.config()[options::kSecureSum]
                        ? privacy::masked_sum(coordinator, wire::masked_noisy_scores(plan), all, model)
                        : coordinator.sum(kNoisyScores, all, model);
  if (sums.clients == 0) return {};
  const privacy::GaussianNoise noise = noise_on_scores(plan);
  return privacy::NoisyScores(plan.setup.task, plan.setup.classes)
      .measures(sums.total.fields().begin()->second * noise.step(), noise.deviation(sums.clients),
                plan.data_summary.target_scale);
}

int spent_clients(const Plan& plan, const fs::path& folder) {
  const Config& config = plan.config();
  const auto all = std::views::iota(0, plan.setup.clients);
  if (has_site_noise(config)) {
    const privacy::Spending spending(config, plan.setup.clients, folder / privacy::Spending::kFolder);
    return static_cast<int>(std::ranges::count_if(all, [&](int client) { return !spending.can_release(client); }));
  }
  if (!protects_patients(config) || !plan.method.private_epochs) return 0;
  const privacy::Release round = privacy::training_for(config, plan.method.private_epochs(config));
  return static_cast<int>(
      std::ranges::count_if(all, [&](int client) { return !simulated_budget(plan, folder, client).allows(round); }));
}

}  // namespace

int clients_with_a_budget(const Plan& plan) {
  const auto able = std::ranges::count_if(plan.data_summary.clients,
                                          [](const ClientSummary& client) { return client.train_samples >= 2; });
  return able > 0 ? static_cast<int>(able) : plan.setup.clients;
}

void require_budget_left(const Plan& plan, const std::filesystem::path& folder) {
  const Config& config = plan.config();
  if (spent_clients(plan, folder) < clients_with_a_budget(plan)) return;
  throw InputError("every client of {} has spent its privacy budget of ε = {}, so nothing more may be sent",
                   folder.string(), config[options::kEpsilon]);
}

PrivacySpent privacy_spent(const Plan& plan, Coordinator& coordinator, const Message& model, const fs::path& folder,
                           bool counts_are_here, double logged) {
  const Config& config = plan.config();
  PrivacySpent spent{logged, config[options::kDelta], config[options::kSeededNoise], privacy_unit(config)};
  if (has_site_noise(config)) {
    if (!counts_are_here) return spent;
    const privacy::Spending spending(config, plan.setup.clients, folder / privacy::Spending::kFolder);
    spent.epsilon = privacy::epsilon_of(spending.most_releases(), config[options::kNoise], spent.delta);
    return spent;
  }
  if (plan.covers(plan.covered_predictor())) spent.predictor = plan.covered_predictor();
  if (noisy_scores_step(plan)) spent.scores = noisy_scores(plan, coordinator, model);
  // They can be paid for only once, and a model whose budget is spent no longer changes.
  if (const std::optional<RunSummary> earlier = find_summary(folder);
      spent.scores.empty() && earlier && earlier->privacy)
    spent.scores = earlier->privacy->scores;
  // A site that has had to repeat a step may have spent all of its budget.
  spent.epsilon = counts_are_here ? 0 : config[options::kEpsilon];
  for (int client = 0; client < plan.setup.clients && counts_are_here; ++client)
    spent.epsilon = std::max(spent.epsilon, simulated_budget(plan, folder, client).epsilon());
  return spent;
}

}  // namespace medley
