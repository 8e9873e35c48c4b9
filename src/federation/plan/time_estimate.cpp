#include "federation/plan/time_estimate.h"

#include <chrono>
#include <numeric>

#include "federation/plan/options.h"
#include "federation/server/round_loop.h"

namespace medley {
namespace {

using Clock = std::chrono::steady_clock;

// Seconds for a sample.
struct Pace {
  double training = 0;
  double inference = 0;
};

View repeated(const View& data, int64_t size) {
  std::vector<int64_t> positions(size);
  for (int64_t i = 0; i < size; ++i) positions[i] = i % data.size();
  return data.part(positions);
}

Pace pace_of(Model model, const View& data, TrainSettings settings) {
  constexpr int64_t kMostBatch =
      16;  // Larger ones cost about as much for each sample, and would keep the user waiting.
  constexpr int64_t kFlopsToTime = 2'000'000'000;
  settings.batch = std::min(settings.batch, kMostBatch);
  settings.epochs = 1;
  const int64_t steps = std::clamp<int64_t>(kFlopsToTime / (settings.batch * model.graph().flops() + 1), 2, 12);
  const View sample = repeated(data, steps * settings.batch);

  std::vector<Clock::time_point> ticks;
  train(model, sample, settings, Stream(0, 0, 0, "pace"), [&](const Batch& /*batch*/, const Output& /*output*/) {
    wait_for_device();
    ticks.push_back(Clock::now());
    return std::vector<Term>();
  });
  std::chrono::duration<double> step(0);  // the quickest, since the first ones pay for setting up
  for (size_t i = 1; i < ticks.size(); ++i) {
    if (i == 1 || ticks[i] - ticks[i - 1] < step) step = ticks[i] - ticks[i - 1];
  }
  const Clock::time_point began = Clock::now();
  for_each_output(model, sample, [](const Output& /*output*/, const Tensor& /*labels*/) { wait_for_device(); });
  const std::chrono::duration<double> pass = Clock::now() - began;
  return {.training = step.count() / static_cast<double>(settings.batch),
          .inference = pass.count() / static_cast<double>(sample.size())};
}

}  // namespace

double estimate_round_seconds(const Experiment& experiment, int workers) {
  const Setup& setup = experiment.setup;
  const Config& config = setup.config;
  adopt_numerics(config);
  const double drawn = static_cast<double>(experiment.cohort_size()) / setup.clients;
  const double evaluated = (config[options::kEvaluateClients] == Evaluated::kAll ? 1 : drawn) /
                           static_cast<double>(config[options::kEvaluateEvery]);
  const auto epochs = static_cast<double>(config[options::kEpochs] * experiment.schedule.passes());

  std::vector<std::optional<Pace>> paces(setup.networks.size());
  double all = 0;
  double longest = 0;
  for (int client = 0; client < setup.clients; ++client) {
    const View data = experiment.training_data(client);
    if (data.size() == 0) continue;
    std::optional<Pace>& pace = paces[client % paces.size()];
    if (!pace) pace = pace_of(setup.initial_model(client), data, TrainSettings::from(config));
    const double training =
        pace->training * epochs * static_cast<double>(data.size()) / experiment.schedule.stages(client);
    all += drawn * training;
    longest = std::max(longest, drawn * training);
    for (const EvaluationSet& evaluation_set : experiment.evaluation_sets) {
      all += evaluated * pace->inference *
             static_cast<double>(
                 experiment.rows_of(evaluation_set, client, experiment.schedule.stages(client) - 1).data.size());
    }
  }
  return std::max(all / workers, longest);
}

}  // namespace medley
