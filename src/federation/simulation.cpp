#include "federation/simulation.h"

#include <ATen/ops/cat.h>

#include "federation/client/local_clients.h"
#include "federation/client/performance_sums.h"
#include "federation/coefficients.h"
#include "federation/ranks.h"
#include "federation/trained.h"
#include "task/concordance.h"

namespace medley {
namespace {

// Over all pairs of test rows, whoever holds them, which only a simulation can compare.
Figure pooled_c_index(const Experiment& experiment, const RunFolder& folder) {
  const Manifest last = last_checkpoint(experiment, folder);
  std::vector<Tensor> risks;
  std::vector<Tensor> targets;
  for (int client = 0; client < experiment.setup.clients; ++client) {
    const Trained trained = trained_predictors(experiment, folder, last, client);
    const auto own = std::ranges::find(trained.predictors, experiment.protocol.predictors.front(), &Predictor::name);
    if (own == trained.predictors.end()) return std::nullopt;
    const View test = experiment.rows_of(experiment.evaluation_sets.front(), client, 0).data;
    risks.push_back(all_scores(*own, test, 1).cpu());
    targets.push_back(to_host_tensor(test.targets()));
  }
  if (!at::cat(risks).isfinite().all().item<bool>()) return std::nullopt;
  const Concordance pairs = Concordance::of(at::cat(risks), at::cat(targets));
  return pairs.comparable > 0 ? Figure(pairs.concordant / pairs.comparable) : std::nullopt;
}

}  // namespace

RunSummary simulate(const Experiment& experiment, const RunFolder& folder, const HostOptions& options,
                    Observer& observer) {
  const std::unique_ptr<ClientPool> pool =
      options.world != nullptr
          ? clients_on_ranks(*options.world, experiment, folder, options)
          : std::make_unique<LocalClients>(experiment, folder.checkpoints(), budget_for(experiment, options));
  return drive(experiment, folder, *pool, observer, [&](const Message& last, RunSummary& summary) {
    write_coefficients(experiment, experiment.corpus, last, folder.path(), observer);
    if (experiment.setup.task == TaskKind::kSurvival && experiment.data_summary.own_tests)
      summary.scores.test.measures.emplace_back("pooled_c_index", pooled_c_index(experiment, folder));
  });
}

}  // namespace medley
