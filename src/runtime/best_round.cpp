#include "runtime/best_round.h"

#include "runtime/options.h"

namespace medley {

BestRound::BestRound(const Plan& plan)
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

std::optional<int> BestRound::round() const {
  return best_.is_null() ? std::nullopt : std::optional(best_.at("round").get<int>());
}

void BestRound::observe(const Json& line) {
  const int number = line.at("round");
  const Json::json_pointer key(by_ == "accuracy" ? "/validation_accuracy" : "/validation_measures/" + by_);
  if (number <= passed_over_ || !line.contains(key) || !line.at(key).is_number()) return;
  if (best_.is_null() || line.at(key) > best_.at("validation")) {
    best_ = {{"round", number},
             {"by", by_},
             {"validation", line.at(key)},
             {"accuracy", line.at("accuracy")},
             {"measures", line.value("measures", Json())}};
  }
  since_ = number - best_.at("round").get<int>();
}

}  // namespace medley
