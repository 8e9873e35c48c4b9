#pragma once

#include <vector>

#include "core/files.h"
#include "medley/results.h"

namespace medley {

/// A run's metrics as an event file for TensorBoard, in the run's folder under tensorboard/. Every number of a line
/// becomes a scalar, tagged with its path of keys, at the step of its round.
class EventLog {
 public:
  /// Replaces what earlier processes logged by `lines_so_far`, so that a round that is played again shows once.
  EventLog(const fs::path& run_folder, const std::vector<RoundMetrics>& lines_so_far);

  void add(const RoundMetrics& line);

 private:
  fs::path file_;
};

}  // namespace medley
