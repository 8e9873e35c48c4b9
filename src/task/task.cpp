#include "task/task.h"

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
  }
  throw RunError("there is no task {}", static_cast<int>(kind));
}

}  // namespace medley
