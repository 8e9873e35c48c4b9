#include "federation/server/profile_summary.h"

#include <algorithm>
#include <numeric>

namespace medley {
namespace {

constexpr int kFormat = 1;

// In the order of profile::Activity and of profile::Direction.
constexpr auto kPhases =
    std::to_array({"server", "batches", "planning", "forward", "loss", "backward", "optimiser", "inference", "method",
                   "evaluation", "messages", "clients", "checkpoint", "idle"});
constexpr std::array kDirections{"forward", "backward", "inference"};
static_assert(kPhases.size() == profile::kActivities);

double sum_of(std::span<const double> values) { return std::accumulate(values.begin(), values.end(), 0.0); }

Json layer_entries(std::vector<profile::LayerTotals> layers) {
  std::ranges::stable_sort(layers, std::greater{}, [](const auto& layer) { return sum_of(layer.seconds); });
  Json entries = Json::array();
  for (const profile::LayerTotals& layer : layers) {
    Json& entry = entries.emplace_back(Json{{"network", layer.network}, {"layer", layer.layer}});
    for (size_t i = 0; i < kDirections.size(); ++i)
      entry[kDirections[i]] = {{"seconds", layer.seconds[i]}, {"flops", layer.flops[i]}};
  }
  return entries;
}

}  // namespace

Json summarise_profile(const Plan& plan, const PlayedRounds& played, int workers, profile::Totals totals) {
  double& idle = totals.seconds[static_cast<size_t>(profile::Activity::kIdle)];
  idle = std::max(0.0, workers * played.seconds - (sum_of(totals.seconds) - idle));
  Json phases = Json::object();
  for (size_t i = 0; i < kPhases.size(); ++i) phases[kPhases[i]] = totals.seconds[i];
  return {{"format", kFormat},
          {"executor", plan.executor_name()},
          {"workers", workers},
          {"first_round", played.first_round},
          {"rounds", played.rounds},
          {"seconds_to_first_step", totals.seconds_to_first_step ? Json(*totals.seconds_to_first_step) : Json()},
          {"round_seconds", played.seconds},
          {"checkpoint_seconds", played.checkpoint_seconds},
          {"phases", phases},
          {"layers", layer_entries(std::move(totals.layers))}};
}

}  // namespace medley
