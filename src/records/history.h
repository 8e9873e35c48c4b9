#pragma once

#include <vector>

#include "core/files.h"
#include "medley/results.h"

namespace medley::report {

/// A line of metrics.jsonl.
struct LoggedRound {
  int64_t round = 0;
  double bytes = 0;    ///< Sent up and down in all the rounds so far.
  double seconds = 0;  ///< That they took.
  RoundMetrics line;
};

/// What a run has logged: totals over every round, and an evenly thinned few hundred lines, the last among them.
struct History {
  int64_t rounds = 0;
  double bytes_up = 0;
  double bytes_down = 0;
  double seconds = 0;
  std::vector<LoggedRound> played;
  std::vector<LoggedRound> evaluated;
};

/// Reads metrics.jsonl in one pass and in little memory. A missing file has no rounds, and a last line that is still
/// being written is left out.
History read_history(const fs::path& file);

}  // namespace medley::report
