#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "core/array.h"
#include "image/image.h"
#include "runtime/measures.h"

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

/// One predictor's scores on the parts of one exam. A predictor that does not exist yet has no samples.
using Parts = std::vector<Score>;

inline Score whole(const Parts& parts) {
  Score sum;
  for (const Score& part : parts) sum += part;
  return sum;
}

/// By exam, and then by predictor, in the experiment's order of each.
using Scores = std::vector<std::vector<Parts>>;

/// The first two exams, on test and on validation data, have measures beside accuracy.
inline constexpr int64_t kMeasuredExams = 2;
using Tallies = std::array<Tally, kMeasuredExams>;

/// How one client did, or several together.
struct Marks {
  Scores scores;
  Score majority;   ///< Of guessing the commonest training class, on test data.
  Tallies tallies;  ///< Of the method's own predictor.
  /// For each of the protocol's baselines: the test samples that it got wrong and the method's own predictor right.
  std::vector<int64_t> wins;

  Marks& operator+=(const Marks& other) {
    for (size_t exam = 0; exam < scores.size(); ++exam) {
      for (size_t predictor = 0; predictor < scores[exam].size(); ++predictor) {
        Parts& sums = scores[exam][predictor];
        for (size_t part = 0; part < sums.size(); ++part) sums[part] += other.scores[exam][predictor][part];
      }
    }
    majority += other.majority;
    wins.resize(std::max(wins.size(), other.wins.size()));
    for (size_t i = 0; i < other.wins.size(); ++i) wins[i] += other.wins[i];
    for (size_t exam = 0; exam < tallies.size(); ++exam) tallies[exam] += other.tallies[exam];
    return *this;
  }
};

struct Evaluation {
  Marks total;  ///< Pooled over the clients, so that each sample counts once.
  std::map<int, Marks> clients;

  /// The method's own predictor on test data.
  std::optional<double> accuracy() const { return whole(total.scores.front().front()).accuracy(); }
};

/// Scalars count a method's payload. Bytes count all that was sent, headers and loss reports included.
struct Traffic {
  int64_t scalars_up = 0;
  int64_t scalars_down = 0;
  int64_t bytes_up = 0;
  int64_t bytes_down = 0;
};

/// A client that was asked in a round, and whose answer was not used.
struct LeftOut {
  int client;
  bool diverged;  ///< If not, the reason says what else kept it out.
  std::string reason;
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
