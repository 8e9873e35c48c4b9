#include "runtime/exams.h"

#include "data/scenario_options.h"

namespace medley {
namespace {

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

std::vector<Exam> exams_for(const Split& split, const Scene& scene, const Config& config) {
  using Kind = Exam::Kind;
  std::vector<Exam> exams{{Kind::kTest, "test"}, {Kind::kValidation, "validation"}};
  if (scene.corrupted_test)
    exams.push_back({Kind::kCorrupted, "corrupted", "corruption", config[options::kCorruptions]});
  if (!split.common_test.empty() && &split.test_of(0) != &split.common_test) exams.push_back({Kind::kGlobal, "global"});
  return exams;
}

Paper paper_for(const Exam& exam, const Split& split, const Scene& scene, int client) {
  switch (exam.kind) {
    case Exam::Kind::kTest:
      return undivided(scene, split.test_of(client));
    case Exam::Kind::kValidation:
      return undivided(scene, split.validation_of(client));
    case Exam::Kind::kCorrupted:
      return corrupted_copies(scene, split.test_of(client));
    default:
      return undivided(scene, split.common_test);
  }
}

}  // namespace medley
