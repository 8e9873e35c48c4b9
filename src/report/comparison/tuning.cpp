#include "report/comparison/tuning.h"

#include "report/wording.h"

namespace medley::report {
namespace {

// The earlier candidate wins a tie.
Arm tuned_among(std::span<const Arm> candidates) {
  Arm tuned{.method = candidates.front().method, .role = Arm::Role::kTuned, .planned = candidates.front().planned};
  std::map<int64_t, std::pair<const Arm*, const Trial*>> best;
  for (const Arm& arm : candidates) {
    for (const Trial& trial : arm.trials) {
      if (trial.validation && (!best.contains(trial.seed) || trial.validation > best[trial.seed].second->validation))
        best[trial.seed] = {&arm, &trial};
    }
  }
  for (const auto& [seed, winner] : best) {
    if (tuned.trials.empty()) tuned.settings = winner.first->settings;
    tuned.trials.push_back(*winner.second);
  }
  return tuned;
}

}  // namespace

void add_tuned_arms(Group& group) {
  std::vector<Arm> all;
  for (auto first = group.arms.begin(); first != group.arms.end();) {
    const auto end = std::stable_partition(first, group.arms.end(),
                                           [method = first->method](const Arm& arm) { return arm.method == method; });
    if (end - first > 1) {
      for (Arm& arm : std::span(first, end)) arm.role = Arm::Role::kCandidate;
      if (Arm tuned = tuned_among({first, end}); !tuned.trials.empty()) all.push_back(std::move(tuned));
    }
    std::move(std::exchange(first, end), end, std::back_inserter(all));
  }
  group.arms = std::move(all);
}

std::optional<Table> chosen_settings(const Comparison& comparison) {
  const bool several = comparison.groups.size() > 1;
  Table table(several ? Names{"setting", "method", "chosen on validation data"}
                      : Names{"method", "chosen on validation data"});
  for (const Group& group : comparison.groups) {
    for (const Arm& arm : group.arms) {
      if (arm.role != Arm::Role::kTuned) continue;
      std::map<std::string, int64_t> times;
      for (const Trial& trial : arm.trials) ++times[in_words(trial.own)];
      Names choices;
      for (const auto& [setting, count] : times)
        choices.push_back(fmt::format("{} ({})", setting, count_of(count, "seed")));
      Names cells{arm.method, fmt::to_string(fmt::join(choices, "; "))};
      if (several) cells.insert(cells.begin(), in_words(group.shared));
      table.add(cells);
    }
  }
  return table.rows().size() > 1 ? std::optional(table) : std::nullopt;
}

}  // namespace medley::report
