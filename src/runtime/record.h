#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "core/array.h"
#include "image/image.h"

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

struct Evaluation {
  Scores total;  ///< Pooled over the clients, so that each sample counts once.
  std::map<int, Scores> clients;

  /// The method's own predictor on test data.
  std::optional<double> accuracy() const { return whole(total.front().front()).accuracy(); }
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
  bool diverged;  ///< If not, it was skipped for lack of data.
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
