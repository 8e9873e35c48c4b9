#include "task/task.h"

#include "task/summed_task.h"

namespace medley {

Statistics& Statistics::operator+=(const Statistics& other) {
  sums.resize(std::max(sums.size(), other.sums.size()));
  for (size_t i = 0; i < other.sums.size(); ++i) sums[i] += other.sums[i];
  for (const auto& [cell, count] : other.counts) counts[cell] += count;
  return *this;
}

const Task& task_for(TaskKind kind) {
  switch (kind) {
    case TaskKind::kClassification:
      return classification_task();
    case TaskKind::kMultilabel:
      return multilabel_task();
    case TaskKind::kRegression:
      return regression_task();
    case TaskKind::kSurvival:
      return survival_task();
  }
  throw RunError("there is no task {}", static_cast<int>(kind));
}

}  // namespace medley
