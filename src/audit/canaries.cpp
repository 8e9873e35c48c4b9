#include "audit/canaries.h"

#include <cmath>
#include <numeric>
#include <set>

#include "core/statistics.h"
#include "data/reading.h"
#include "federation/client/performance_sums.h"
#include "federation/simulation.h"
#include "federation/trained.h"
#include "medley/run.h"
#include "privacy/options.h"
#include "train/batches.h"

namespace medley::audit {
namespace {

constexpr int64_t kFewestCanaries = 20;
constexpr double kConfidence = 0.95;
// The shares of the canaries that are guessed at: those with the highest and the lowest scores.
constexpr std::array kGuessed{1.0, 0.5, 0.2, 0.05};

struct Canary {
  int64_t row;
  int client;
  bool planted;
  double score = 0;
};

// Test rows, and at most one of each group.
std::vector<Canary> drawn_canaries(const Experiment& experiment, int64_t most, Stream& stream) {
  std::set<int64_t> tests(experiment.split.common_test.begin(), experiment.split.common_test.end());
  for (const Share& share : experiment.split.shares) tests.insert(share.test.begin(), share.test.end());
  Rows rows(tests.begin(), tests.end());
  stream.shuffle(rows);
  const std::vector<int64_t>& groups = experiment.corpus.data->groups;
  std::set<int64_t> seen;
  std::vector<Canary> canaries;
  for (const int64_t row : rows) {
    if (std::ssize(canaries) == most || !seen.insert(groups.empty() ? row : groups[row]).second) continue;
    canaries.push_back({row, static_cast<int>(std::ssize(canaries) % experiment.setup.clients), stream.below(2) == 1});
  }
  if (std::ssize(canaries) < kFewestCanaries) {
    throw InputError("an audit needs {} canaries or more, which are made of test rows, and there are {}",
                     kFewestCanaries, canaries.size());
  }
  return canaries;
}

// A wrong target gives a row the greatest gradient that it can have.
Dataset with_wrong_targets(Dataset data, const std::vector<Canary>& canaries, const TargetScale& scale,
                           Stream& stream) {
  data.targets = to_array(to_host_tensor(data.targets).clone());
  const int64_t width = data.targets.count() / data.size();
  for (const Canary& canary : canaries) {
    int64_t& label = data.labels[canary.row];
    if (data.task == TaskKind::kClassification) label = (label + 1 + stream.below(data.classes - 1)) % data.classes;
    for (int64_t at = canary.row * width; at < (canary.row + 1) * width; ++at) {
      double& target = data.targets.values<double>()[at];
      const double side = stream.below(2) == 1 ? 1 : -1;
      target = data.task == TaskKind::kMultilabel ? (1 + side) / 2 : scale.mean + 4 * side * scale.deviation;
    }
  }
  return data;
}

// It keeps the run's survey, so that both models see the same inputs.
Experiment with_canaries(const Experiment& experiment, const Methods& methods, const std::vector<Canary>& canaries,
                         Stream& stream) {
  Corpus corpus = experiment.corpus;
  Preparation preparation = *corpus.preparation;
  preparation.fits.clear();
  corpus.preparation = std::make_shared<Preparation>(std::move(preparation));
  corpus.public_data = experiment.fit.public_data;
  corpus.data = std::make_shared<Dataset>(
      with_wrong_targets(*experiment.fit.data, canaries, experiment.data_summary.target_scale, stream));
  Split split = experiment.split;
  for (const Canary& canary : canaries) {
    if (canary.planted) split.shares[canary.client].train.push_back(canary.row);
  }
  Config config = experiment.config();
  config.unset(options::kSeededNoise);  // The same noise twice would cancel.
  return prepare(std::move(config), methods, std::move(corpus), std::move(split), {}, experiment.fit.total);
}

Tensor scores_in(const Experiment& experiment, const RunFolder& folder, int client, const Rows& rows) {
  const Trained trained = trained_predictors(experiment, folder, client);
  const auto found = std::ranges::find(trained.predictors, experiment.covered_predictor(), &Predictor::name);
  if (found == trained.predictors.end())
    throw InputError("the run has no {} predictor yet", experiment.covered_predictor());
  return all_scores(*found, {experiment.corpus.data, rows}, experiment.setup.classes).to(at::kFloat);
}

// A canary's score is how far its outputs have moved down its own loss, from the first run to the second.
void score(const Experiment& first, const RunFolder& its_folder, const Experiment& second, const RunFolder& folder,
           std::vector<Canary>& canaries) {
  for (int client = 0; client < std::min<int64_t>(first.setup.clients, std::ssize(canaries)); ++client) {
    Rows rows;
    for (size_t i = client; i < canaries.size(); i += first.setup.clients) rows.push_back(canaries[i].row);
    Rows positions(rows.size());
    std::iota(positions.begin(), positions.end(), 0);
    const Tensor before = scores_in(first, its_folder, client, rows).detach().requires_grad_();
    first.task().loss(before, read_batch({second.corpus.data, rows}, positions)).value.backward();
    const Tensor downhill = -before.grad() / before.grad().norm(2, 1, true).clamp_min(1e-30);
    const Tensor moved = ((scores_in(second, folder, client, rows) - before.detach()) * downhill).sum(1).nan_to_num(0);
    for (const int64_t i : positions) canaries[client + i * first.setup.clients].score = moved[i].item<double>();
  }
}

}  // namespace

// Under (ε, δ), the right guesses are at most binomial with the chance e^ε / (1 + e^ε), but for a term in δ.
double epsilon_ruled_out(int64_t canaries, int64_t guesses, int64_t right, double delta, double confidence) {
  const auto p_value = [&](double epsilon) {
    const double chance = 1 / (1 + std::exp(-epsilon));
    const double at_least = binomial_tail(guesses, right, chance);
    double steepest = 0;
    for (int64_t fewer = 1; fewer <= right; ++fewer)
      steepest =
          std::max(steepest, (binomial_tail(guesses, right - fewer, chance) - at_least) / static_cast<double>(fewer));
    return at_least + 2 * static_cast<double>(canaries) * delta * steepest;
  };
  double low = 0;
  double high = 20;
  while (high - low > 1e-4) (p_value((low + high) / 2) < 1 - confidence ? low : high) = (low + high) / 2;
  return low;
}

Json audit_with_canaries(const Experiment& experiment, const RunFolder& folder, const Methods& methods, int64_t most,
                         int workers) {
  if (!experiment.covers(experiment.covered_predictor()))
    throw InputError("this run pools nothing, so it has no model with a guarantee to audit");
  Stream stream(experiment.setup.seed, kServer, 0, "audit/canaries");
  std::vector<Canary> canaries = drawn_canaries(experiment, most, stream);
  const Experiment second = with_canaries(experiment, methods, canaries, stream);
  const fs::path scratch = folder.path() / "audit" / "canaries";
  fs::remove_all(scratch);
  {
    const RunFolder again = RunFolder::create(scratch, second);
    Observer nobody;
    simulate(second, again, {.workers = workers}, nobody);
    score(experiment, folder, second, again, canaries);
  }
  fs::remove_all(scratch);

  std::ranges::stable_sort(canaries, {}, &Canary::score);
  const int64_t count = std::ssize(canaries);
  const PrivacySpent claim = find_summary(folder.path()).value_or(RunSummary()).privacy.value_or(PrivacySpent());
  const auto bound = [&](int64_t guesses, int64_t right) {
    return epsilon_ruled_out(count, guesses, right, claim.delta, 1 - (1 - kConfidence) / kGuessed.size());
  };
  Json best{{"lower_bound", -1.0}};
  for (const double share : kGuessed) {
    const int64_t each = part_of(count / 2, share);
    const int64_t right = std::ranges::count(std::span(canaries).first(each), false, &Canary::planted) +
                          std::ranges::count(std::span(canaries).last(each), true, &Canary::planted);
    if (const double found = bound(2 * each, right); found > best["lower_bound"].get<double>())
      best = {{"lower_bound", found}, {"guesses", 2 * each}, {"right", right}};
  }
  best.update({{"canaries", count},
               {"confidence", kConfidence},
               {"claim", claim.epsilon},
               {"most_possible", bound(count / 2 * 2, count / 2 * 2)}});
  return best;
}

}  // namespace medley::audit
