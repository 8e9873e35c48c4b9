#pragma once

#include <vector>

#include "medley/config.h"

namespace medley {

/// The number of stages of each client. Throws InputError if scenario.stages does not fit them.
std::vector<int> stage_counts(const Config& config, int64_t clients);

/// What a run that `medley extend` began has inherited.
struct Past {
  int rounds = 0;
  int stages = 0;
};

/// Which of its stages each client is in, and when. A round is one pass, or under the cyclic schedule one for each
/// stage. Stages and passes count from 0, and rounds from 1.
class Schedule {
 public:
  Schedule() = default;
  /// For a run that ends at `last_round`. It records the default of scenario.staged_rounds in the config.
  Schedule(Config& config, int clients, int64_t last_round, const Past& past);

  const Past& past() const { return past_; }
  int stages(int client) const { return counts_[client]; }
  int most_stages() const { return most_; }
  int passes() const { return cyclic_ ? most_ : 1; }

  int stage(int client, int round, int pass) const;
  /// Whether a client goes on to a later stage after this pass.
  bool moves_on(int client, int round, int pass) const;

 private:
  std::vector<int> counts_;
  int most_ = 1;
  bool cyclic_ = false;
  int64_t span_ = 1;
  Past past_;
};

}  // namespace medley
