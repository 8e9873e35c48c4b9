#include "federation/server/best_round.h"

#include "federation/plan/options.h"

namespace medley {

BestRoundWatch::BestRoundWatch(const Plan& plan)
    : by_(plan.config()[options::kBestBy]),
      patience_(plan.config()[options::kPatience]),
      passed_over_(plan.schedule.past().rounds) {
  const Schedule& schedule = plan.schedule;
  if (schedule.most_stages() <= schedule.passes()) return;
  const int last = static_cast<int>(plan.config()[options::kRounds]);
  for (int client = 0; client < plan.setup.clients; ++client) {
    while (passed_over_ < last && schedule.stage(client, passed_over_ + 1, 0) != schedule.stage(client, last, 0))
      ++passed_over_;
  }
}

std::optional<int> BestRoundWatch::round() const { return best_ ? std::optional(best_->round) : std::nullopt; }

void BestRoundWatch::observe(const RoundMetrics& line) {
  const SetScores& validation = line.scores.validation;
  const auto [by, score] =
      by_ == "accuracy" ? validation.headline() : std::pair(by_, value_of(validation.measures, by_));
  if (line.round <= passed_over_ || !score) return;
  if (!best_ || *score > best_->validation) best_ = BestRound{line.round, by, *score, line.scores.test};
  since_ = line.round - best_->round;
}

}  // namespace medley
