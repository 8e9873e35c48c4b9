#pragma once

#include <map>
#include <string>
#include <vector>

#include "medley/results.h"

namespace medley {

/// Follows whose numbers are still finite. It reads lines of metrics.jsonl, so a resumed run can catch up.
class DivergenceWatch {
 public:
  explicit DivergenceWatch(int clients) : clients_(clients) {}

  /// Takes in a round, and returns a warning for each client that has newly diverged. Throws Diverged once every
  /// client that has trained so far diverged at its latest turn.
  std::vector<std::string> observe(const RoundMetrics& line);

 private:
  int clients_;
  std::map<int, bool> diverged_;
};

}  // namespace medley
