#include "federation/plan/evaluation_sets.h"

#include "data/scenario/scenario_options.h"

namespace medley {
namespace {

template <class PartOf>
EvaluationRows parted(const ScenarioData& scene, const Rows& rows, const PartOf& part_of_row) {
  std::vector<int64_t> parts(rows.size());
  std::ranges::transform(rows, parts.begin(), part_of_row);
  return {View(scene.data, rows), parts};
}

EvaluationRows undivided(const ScenarioData& scene, const Rows& rows) {
  return {View(scene.data, rows), std::vector<int64_t>(rows.size())};
}

EvaluationRows corrupted_copies(const ScenarioData& scene, const Rows& rows) {
  Rows copies;
  std::vector<int64_t> kinds;
  for (const int64_t row : rows) {
    copies.push_back(std::ranges::lower_bound(scene.corrupted_rows, row) - scene.corrupted_rows.begin());
    kinds.push_back(scene.corruption_kinds[copies.back()]);
  }
  return {View(scene.corrupted_test, copies), kinds};
}

}  // namespace

std::vector<EvaluationSet> evaluation_sets_for(const DataSummary& data_summary, const Schedule& schedule,
                                               const Config& config) {
  using Kind = EvaluationSet::Kind;
  std::vector<EvaluationSet> evaluation_sets{{Kind::kTest, "test"}, {Kind::kValidation, "validation"}};
  if (schedule.most_stages() > 1 && data_summary.own_tests) {
    evaluation_sets.front() = {Kind::kTest, "test", "stage", {}};
    for (int stage = 1; stage <= schedule.most_stages(); ++stage)
      evaluation_sets.front().parts.push_back(std::to_string(stage));
  }
  if (data_summary.corrupted_tests)
    evaluation_sets.push_back({Kind::kCorrupted, "corrupted", "corruption", config[options::kCorruptions]});
  if (!data_summary.rarity.empty() && (data_summary.own_tests || config[options::kImbalance] > 1))
    evaluation_sets.push_back({Kind::kGlobal, "global", "frequency", {"many", "medium", "few"}, data_summary.rarity});
  return evaluation_sets;
}

EvaluationRows evaluation_rows(const EvaluationSet& evaluation_set, const Split& split, const ScenarioData& scene,
                               int client, int stage) {
  if (evaluation_set.kind == EvaluationSet::Kind::kGlobal) {
    return parted(scene, split.common_test,
                  [&](int64_t row) { return evaluation_set.part_of_class[scene.data->labels[row]]; });
  }
  const Rows& all =
      evaluation_set.kind == EvaluationSet::Kind::kValidation ? split.validation_of(client) : split.test_of(client);
  const Rows rows = &all == &split.common_test ? all : split.in_stages(all, 0, stage);
  if (evaluation_set.kind == EvaluationSet::Kind::kCorrupted) return corrupted_copies(scene, rows);
  if (evaluation_set.parted_by.empty()) return undivided(scene, rows);
  return parted(scene, rows, [&](int64_t row) { return split.stage_of(row); });
}

}  // namespace medley
