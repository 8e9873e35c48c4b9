// The results of a comparison, as far as its runs have come.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/statistics.h"
#include "records/comparison_listing.h"
#include "report/measures.h"
#include "report/run/run_files.h"

namespace medley::report {

/// What the methods are ranked by.
struct Basis {
  Measure measure = kAccuracy;
  bool best_round = false;           ///< The round that validation data picks, instead of the last.
  std::string positive;              ///< The class that sensitivity is about, once the runs have been read.
  std::string baseline = kBaseline;  ///< The method that the paper's table tests the others against.

  /// "balanced accuracy at the best round".
  std::string words() const;
};

/// The measures that a basis can have.
std::vector<std::string> rankable_names();
/// Throws InputError if there is no such measure.
Measure measure_named(const std::string& name);

/// As much of a finished run as a comparison needs.
struct Trial {
  int64_t seed = 0;
  std::string data;  ///< Equal for runs that had the same samples, split alike.
  std::optional<double> score;
  std::optional<double> validation;  ///< On validation data, after the round that `score` is of. More is better.
  Varied own;
  std::map<int64_t, double> client_scores;  ///< After the last round.
  RunSummary summary;                       ///< Without its long lists.
  History totals;                           ///< Without its lines.
  std::vector<Point> by_round;
  std::vector<Point> by_bytes;
  std::vector<Point> by_seconds;
  Confusion confusion;
};

/// One method with one choice of its own varied keys: a row of the table.
struct Arm {
  enum class Role : uint8_t {
    kOnly,       ///< The method has one setting.
    kCandidate,  ///< One of several.
    kTuned,      ///< For each seed, the candidate's trial that was best on validation data.
  };

  std::string method;
  Varied own;
  Role role = Role::kOnly;
  int planned = 0;
  std::vector<Trial> trials;
  std::map<std::string, std::string> settings;  ///< Of its first trial.

  bool is_baseline() const { return method == kBaseline && role != Role::kCandidate; }
  /// "fedre", "fedre (server_rate = 0.1)" or "fedre (tuned)".
  std::string label() const;
  std::optional<Estimate> over_trials(const std::function<std::optional<double>(const Trial&)>& figure) const;
  std::optional<Estimate> score() const { return over_trials(&Trial::score); }
  /// Of a number in the summaries.
  std::optional<Estimate> figure(const Measure& measure) const;
  std::optional<Estimate> figure(Figure RunSummary::* member) const;
  std::optional<Estimate> figure(int64_t Traffic::* of_a_round) const;
  /// Bytes up and down in a whole run.
  std::optional<Estimate> traffic() const;
  std::optional<Estimate> round_seconds() const;
  /// Over all trials.
  Confusion confusion() const;
  std::vector<ReliabilityBin> reliability() const;
};

/// The mean of an arm's curves, as far as all of its seeds have come, with a band from their least to their greatest.
std::vector<Point> mean_curve(const Arm& arm, std::vector<Point> Trial::* curve);

/// By how much one arm's score exceeds another's, over the seeds that both have finished on the same split.
std::optional<Estimate> difference(const Arm& arm, const Arm& other);
/// The same for each client.
std::map<int64_t, Estimate> client_differences(const Arm& arm, const Arm& other);

/// The arms that share the values of the varied keys, and so their splits. The baseline comes first.
struct Group {
  Varied shared;
  std::vector<Arm> arms;
  RunInfo info;  ///< Of the first run that has started, whose seed is `info_seed`.
  int64_t info_seed = 0;

  /// Null if the folder is from a release that did not always include it.
  const Arm* baseline() const { return arms.front().is_baseline() ? &arms.front() : nullptr; }
  /// The paired difference from the baseline. Nothing for the baseline itself.
  std::optional<Estimate> from_baseline(const Arm& arm) const;
  /// One arm for each method, but all candidates of a method that could not be tuned.
  std::vector<const Arm*> contenders() const;
  /// The arm whose trials give the majority guess, which is the same for all: the one with the most.
  const Arm& fullest() const;
  std::optional<Estimate> majority_guess() const { return fullest().figure(&RunSummary::majority_accuracy); }
};

struct RunState {
  enum class Kind : uint8_t { kWaiting, kStarted, kFailed, kFinished };

  ListedRun listed;
  Kind kind = Kind::kWaiting;
  std::string detail;  ///< How far it is, why it failed, or its score.
};

struct Comparison {
  fs::path folder;
  Basis basis;
  std::string data_name;
  std::vector<Group> groups;
  std::vector<RunState> runs;
  std::vector<std::string> leaks;  ///< Those of the first run that has any.
  bool classifies = true;          ///< If not, there is no accuracy and no majority guess.

  std::vector<std::string> methods() const;
  int64_t count(RunState::Kind kind) const;
  /// Whether no run is left to wait for.
  bool ended() const { return count(RunState::Kind::kWaiting) + count(RunState::Kind::kStarted) == 0; }
  /// What a reader must know before trusting the table: runs that are missing, splits that differ.
  std::vector<std::string> caveats() const;
  /// A sentence for each method that trains otherwise than the baseline, since a gain may come from that and not from
  /// what is exchanged.
  std::vector<std::string> unlike_defaults() const;
};

/// Throws InputError unless it is one of the methods.
void require_baseline(const std::string& name, const std::vector<std::string>& methods);

/// Reads the runs one at a time, and takes a damaged one as failed. Throws InputError if the folder lists none.
Comparison read_comparison(const fs::path& folder, const Basis& basis);

}  // namespace medley::report
