#include "data/scenario/schedule.h"

#include <cmath>

#include "data/scenario/scenario_options.h"
#include "medley/errors.h"

namespace medley {

std::vector<int> stage_counts(const Config& config, int64_t clients) {
  const Numbers& given = config[options::kStages];
  if (std::ssize(given) > clients)
    config.refuse(options::kStages, fmt::format("these are {} counts for {} clients", given.size(), clients));
  if (std::ranges::any_of(given, [](double count) { return count != std::floor(count); })) {
    config.refuse(options::kStages, "stages come in whole numbers");
  }
  std::vector<int> counts(clients);
  for (int64_t client = 0; client < clients; ++client) counts[client] = static_cast<int>(given[client % given.size()]);
  return counts;
}

Schedule::Schedule(Config& config, int clients, int64_t last_round, const Past& past)
    : counts_(stage_counts(config, clients)),
      most_(std::ranges::max(counts_)),
      cyclic_(config[options::kSchedule] == Order::kCyclic),
      past_(past) {
  if (most_ == 1 || cyclic_) return;
  config.set_default(options::kStagedRounds, std::max<int64_t>(last_round - past.rounds, 1));
  span_ = config[options::kStagedRounds];
  if (most_ > span_) {
    config.refuse(
        options::kStages,
        fmt::format("every stage needs a round, and there are only {}. Use more rounds or fewer stages", span_));
  }
}

int Schedule::stage(int client, int round, int pass) const {
  if (cyclic_) return std::min(pass, most_ - 1) * counts_[client] / most_;
  return static_cast<int>(std::clamp<int64_t>(round - 1 - past_.rounds, 0, span_ - 1) * counts_[client] / span_);
}

bool Schedule::moves_on(int client, int round, int pass) const {
  return stage(client, round + 1, pass + 1) > stage(client, round, pass);
}

}  // namespace medley
