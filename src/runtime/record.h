#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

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

/// A score for each of the protocol's predictors. One that does not exist yet has no samples.
struct Scores {
  std::vector<Score> test;
  std::vector<Score> validation;
};

struct Evaluation {
  Scores total;  ///< Pooled over the clients, so that each sample counts once.
  std::map<int, Scores> clients;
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

/// What happened in one round.
struct RoundRecord {
  int round = 0;
  std::vector<int> participants;
  std::vector<LeftOut> left_out;
  bool empty = true;                     ///< No answer was usable.
  std::map<std::string, double> losses;  ///< Each term's mean over the clients.
  std::map<std::string, double> server;  ///< What the server logged.
  Traffic traffic;
  Traffic evaluation_traffic;
  std::optional<Evaluation> evaluation;
  double seconds = 0;
};

}  // namespace medley
