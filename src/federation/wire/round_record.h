#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "image/image.h"
#include "medley/array.h"
#include "task/task.h"

namespace medley {

/// Right answers out of so many.
struct Score {
  int64_t correct = 0;
  int64_t samples = 0;

  Score& operator+=(const Score& other) {
    correct += other.correct;
    samples += other.samples;
    return *this;
  }
  /// Nothing if there were no samples.
  std::optional<double> accuracy() const {
    if (samples == 0) return std::nullopt;
    return static_cast<double>(correct) / static_cast<double>(samples);
  }
};

/// One predictor's scores on the parts of one evaluation set. A predictor that does not exist yet has no samples.
using Parts = std::vector<Score>;

inline Score whole(const Parts& parts) {
  Score sum;
  for (const Score& part : parts) sum += part;
  return sum;
}

/// By evaluation set, and then by predictor, in the experiment's order of each.
using ScoresBySet = std::vector<std::vector<Parts>>;

/// The first two evaluation sets, on test and on validation data, have measures beside accuracy.
inline constexpr int64_t kMeasuredSets = 2;

/// How one client did, or several together.
struct EvaluationCounts {
  ScoresBySet scores;
  Score majority;  ///< Of guessing the commonest training class, on test data.
  /// Of the method's own predictor on the measured sets. For a task without accuracy, those of each other predictor on
  /// test data follow.
  std::vector<Statistics> statistics = std::vector<Statistics>(kMeasuredSets);
  /// For each of the protocol's baselines: the test samples that it got wrong and the method's own predictor right.
  std::vector<int64_t> wins;

  EvaluationCounts& operator+=(const EvaluationCounts& other) {
    for (size_t evaluation_set = 0; evaluation_set < scores.size(); ++evaluation_set) {
      for (size_t predictor = 0; predictor < scores[evaluation_set].size(); ++predictor) {
        Parts& sums = scores[evaluation_set][predictor];
        for (size_t part = 0; part < sums.size(); ++part) sums[part] += other.scores[evaluation_set][predictor][part];
      }
    }
    majority += other.majority;
    wins.resize(std::max(wins.size(), other.wins.size()));
    for (size_t i = 0; i < other.wins.size(); ++i) wins[i] += other.wins[i];
    statistics.resize(std::max(statistics.size(), other.statistics.size()));
    for (size_t evaluation_set = 0; evaluation_set < other.statistics.size(); ++evaluation_set)
      statistics[evaluation_set] += other.statistics[evaluation_set];
    return *this;
  }
};

struct Evaluation {
  EvaluationCounts total;  ///< Pooled over the clients, so that each sample counts once.
  std::map<int, EvaluationCounts> clients;
};

/// How a client stood on each of its stages so far, as it left one.
struct StageEnd {
  int client;
  int stage;
  std::vector<Parts> scores;  ///< By predictor, and then by stage.
};

/// What happened in one round.
struct RoundRecord {
  int round = 0;
  std::vector<int> participants;
  std::vector<LeftOut> left_out;
  bool empty = true;                     ///< No answer was usable.
  std::map<std::string, double> losses;  ///< Each term's mean over the clients.
  Arrays server;                         ///< What the server logged, in float64 or as bool.
  std::map<std::string, std::vector<Image>> pictures;
  std::set<std::string> warnings;
  Traffic traffic;
  Traffic evaluation_traffic;
  std::optional<Evaluation> evaluation;
  std::vector<StageEnd> stage_ends;
  double seconds = 0;
};

}  // namespace medley
