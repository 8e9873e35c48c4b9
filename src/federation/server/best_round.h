#pragma once

#include <optional>
#include <string>

#include "core/versioned.h"
#include "federation/plan/plan.h"

namespace medley {

/// Follows the best round on validation data, the earliest winning a tie. It reads lines of metrics.jsonl, so a resumed
/// run can catch up. Rounds of earlier stages, and those that `medley extend` brought along, were validated on other
/// data, and do not count.
class BestRoundWatch {
 public:
  explicit BestRoundWatch(const Plan& plan);

  void observe(const RoundMetrics& line);
  /// Nothing without validation data.
  std::optional<int> round() const;
  /// Whether the run's patience is spent.
  bool time_to_stop() const { return patience_ > 0 && best_ && since_ >= patience_; }
  const std::optional<BestRound>& best() const { return best_; }

 private:
  std::string by_;
  int64_t patience_;
  int passed_over_;
  std::optional<BestRound> best_;
  int since_ = 0;  // rounds from the best to the latest evaluation
};

}  // namespace medley
