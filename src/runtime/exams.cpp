#include "runtime/exams.h"

#include "data/scenario_options.h"

namespace medley {
namespace {

template <class PartOf>
Paper parted(const Scene& scene, const Rows& rows, const PartOf& part_of_row) {
  std::vector<int64_t> parts(rows.size());
  std::ranges::transform(rows, parts.begin(), part_of_row);
  return {View(scene.data, rows), parts};
}

Paper undivided(const Scene& scene, const Rows& rows) {
  return {View(scene.data, rows), std::vector<int64_t>(rows.size())};
}

Paper corrupted_copies(const Scene& scene, const Rows& rows) {
  Rows copies;
  std::vector<int64_t> kinds;
  for (const int64_t row : rows) {
    copies.push_back(std::ranges::lower_bound(scene.corrupted_rows, row) - scene.corrupted_rows.begin());
    kinds.push_back(scene.corruption_kinds[copies.back()]);
  }
  return {View(scene.corrupted_test, copies), kinds};
}

}  // namespace

std::vector<Exam> exams_for(const Census& census, const Schedule& schedule, const Config& config) {
  using Kind = Exam::Kind;
  std::vector<Exam> exams{{Kind::kTest, "test"}, {Kind::kValidation, "validation"}};
  if (schedule.most_stages() > 1 && census.own_tests) {
    exams.front() = {Kind::kTest, "test", "stage", {}};
    for (int stage = 1; stage <= schedule.most_stages(); ++stage) exams.front().parts.push_back(std::to_string(stage));
  }
  if (census.corrupted_tests)
    exams.push_back({Kind::kCorrupted, "corrupted", "corruption", config[options::kCorruptions]});
  if (!census.rarity.empty() && (census.own_tests || config[options::kImbalance] > 1))
    exams.push_back({Kind::kGlobal, "global", "frequency", {"many", "medium", "few"}, census.rarity});
  return exams;
}

Paper paper_for(const Exam& exam, const Split& split, const Scene& scene, int client, int stage) {
  if (exam.kind == Exam::Kind::kGlobal) {
    return parted(scene, split.common_test, [&](int64_t row) { return exam.part_of_class[scene.data->labels[row]]; });
  }
  const Rows& all = exam.kind == Exam::Kind::kValidation ? split.validation_of(client) : split.test_of(client);
  const Rows rows = &all == &split.common_test ? all : split.in_stages(all, 0, stage);
  if (exam.kind == Exam::Kind::kCorrupted) return corrupted_copies(scene, rows);
  if (exam.parted_by.empty()) return undivided(scene, rows);
  return parted(scene, rows, [&](int64_t row) { return split.stage_of(row); });
}

}  // namespace medley
