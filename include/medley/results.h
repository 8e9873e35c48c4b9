// What a run records, as the structs that write and read its files. docs/formats.md says what each figure means.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "medley/array.h"
#include "medley/config.h"

namespace medley {

/// A number that may not be known, such as the accuracy on no samples. Shares run from 0 to 1.
using Figure = std::optional<double>;

/// Values by name, in the order in which they were added.
template <class T>
using Named = std::vector<std::pair<std::string, T>>;

/// The value of this name, or else an empty one.
template <class T>
T value_of(const Named<T>& values, std::string_view name) {
  const auto found = std::ranges::find(values, name, &std::pair<std::string, T>::first);
  return found == values.end() ? T() : found->second;
}

/// How the models did on one evaluation set.
struct SetScores {
  Figure accuracy;             ///< Of the method's own predictor. Only classification has one.
  Named<Figure> by_predictor;  ///< The accuracy of each, that one first.
  Named<Figure> measures;      ///< The task's other measures, such as "auc".

  Named<Named<Figure>> measures_by_predictor;  ///< On test data, for any task but classification.

  /// The accuracy, or else the task's first measure, with its name. More is better.
  std::pair<std::string, Figure> headline() const {
    return accuracy || measures.empty() ? std::pair<std::string, Figure>("accuracy", accuracy) : measures.front();
  }
  bool empty() const { return !accuracy && by_predictor.empty() && measures.empty(); }
};

/// The scores of one client, or of all with each sample counting once. A set that a run lacks is empty.
struct Scores {
  SetScores test;
  SetScores validation;
  SetScores corrupted;  ///< On corrupted copies of the test images.
  SetScores global;     ///< On the common test set.
  SetScores local;      ///< The plain mean over clients of their test accuracy.
  /// Accuracies by predictor, and then by part of a set.
  Named<Named<Figure>> by_stage;
  Named<Named<Figure>> by_corruption;
  Named<Named<Figure>> by_frequency;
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
  int client = 0;
  bool diverged = false;  ///< If not, the reason says what else kept it out.
  std::string reason;
};

/// A client's accuracy on each of its stages so far, by predictor, as it left one. Stages count from 1.
struct StageScores {
  int client = 0;
  int stage = 0;
  Named<std::vector<Figure>> accuracies;
};

/// One line of metrics.jsonl.
struct RoundMetrics {
  int round = 0;
  double seconds = 0;
  Scores scores;  ///< Empty unless the round was evaluated.
  std::optional<Traffic> evaluation_traffic;
  std::vector<StageScores> stage_ends;
  Named<Figure> losses;  ///< Each term's mean over the clients.
  Named<Array> server;   ///< What the server logged, as float64 or int64.
  Traffic traffic;
  bool empty = true;  ///< No answer was usable.
  std::vector<int> participants;
  std::vector<LeftOut> left_out;

  /// A single number that the server logged.
  Figure logged(std::string_view name) const;
};

/// The test samples on which only the method's own predictor was right, and those on which only a baseline was.
struct PairedCounts {
  int64_t won = 0;
  int64_t lost = 0;
};

struct ClientResult {
  int id = 0;
  std::string name;
  std::string model;
  int64_t train_samples = 0;
  int64_t validation_samples = 0;
  int64_t test_samples = 0;
  Scores scores;
  Figure majority_accuracy;  ///< Of always guessing its commonest training class.
  Named<PairedCounts> paired;
};

/// The round that was best on validation data.
struct BestRound {
  int round = 0;
  std::string by;  ///< The measure.
  double validation = 0;
  SetScores test;
};

/// Means over those of the last ten rounds that were evaluated.
struct LastRounds {
  Scores scores;
  int rounds = 0;
};

/// The predictions that were made with about the same confidence.
struct ReliabilityBin {
  double confidence = 0;
  double accuracy = 0;
  int64_t samples = 0;
};

struct PrivacySpent {
  double epsilon = 0;
  double delta = 0;
  bool seeded = false;        ///< The noise followed from the seed, so it protects nothing.
  std::string unit = "site";  ///< What ε protects, as `privacy.unit` names it.
  std::string predictor;      ///< For records and groups: the one that the guarantee covers.
  Named<Figure> scores;       ///< Its scores on the sites' test rows, as they may be released: from sums with noise.
};

/// Row m holds the accuracies on the stages 0 … m at the end of stage m.
using StageMatrix = std::vector<std::vector<Figure>>;

/// summary.json.
struct RunSummary {
  std::string task = "classification";
  std::string method;
  int64_t seed = 0;
  int rounds = 0;
  Scores scores;               ///< After the last round.
  std::string positive_class;  ///< What sensitivity is about. If empty, that is a mean over the classes.
  LastRounds last_rounds;
  Figure forgetting;
  Named<Figure> forgetting_by_predictor;
  Named<StageMatrix> stage_matrices;
  std::vector<std::array<int64_t, 3>> confusion;  ///< The true class, the predicted one, and the test samples.
  std::vector<ReliabilityBin> reliability;
  Figure majority_accuracy;
  /// Over all clients, even those that keep their own scores. 0 in an earlier release's run.
  int64_t test_samples = 0;
  /// Over all clients, if some keep their own numbers to themselves and so have 0 below. Otherwise these are 0.
  int64_t train_samples = 0;
  int64_t validation_samples = 0;
  std::optional<BestRound> best_round;
  bool stopped_early = false;
  std::string digest;  ///< The hash of every party's final state.
  std::string executor;
  std::string device;
  std::string isa;
  std::vector<double> round_seconds;
  Traffic traffic;  ///< Of the last round.
  std::vector<ClientResult> clients;
  std::optional<PrivacySpent> privacy;
};

/// A figure with its 95% interval and its standard error, where it has them.
struct Interval {
  double value = 0;
  Figure low;
  Figure high;
  Figure error;
};

struct CurvePoint {
  double x = 0;
  double y = 0;
  Figure low;
  Figure high;
  Figure samples;    ///< Behind the point, or still at risk.
  Figure threshold;  ///< The risk from which the outcome is predicted.
};

using Curve = std::vector<CurvePoint>;

/// How one output did on some test samples.
struct PerformanceRow {
  static constexpr const char* kAll = "all";
  static constexpr const char* kSubgroup = "subgroup";
  static constexpr const char* kSite = "site";

  std::string scope = kAll;
  std::string name;    ///< Of the subgroup or the site.
  std::string output;  ///< The positive class, a label, or the target's column.
  int64_t samples = 0;
  std::optional<int64_t> events;
  Named<Interval> measures;
  Named<Curve> curves;  ///< Only on all samples.
};

/// performance/performance.json. docs/clinical.md defines its measures and curves.
struct Performance {
  std::string task;
  std::string predictor;
  int round = 0;
  Names notes;    ///< How the figures were made, and how exact they are.
  Names caveats;  ///< What a reader must know before trusting them.
  std::vector<PerformanceRow> rows;

  /// For each output that has one.
  Numbers thresholds() const;
};

struct Coefficient {
  std::string term;
  std::optional<Interval> estimate;  ///< In the columns' own units. Nothing if the data does not give one.
  Figure p;
  Figure hazards_p;  ///< Against the hypothesis that its hazard ratio is the same at all times.
};

/// performance/coefficients.json.
struct Coefficients {
  std::string task;
  Names notes;
  std::vector<Coefficient> rows;
};

/// How an exported model did on labelled data.
struct ModelEvaluation {
  std::string task;
  int64_t samples = 0;
  SetScores scores;
  std::optional<Performance> performance;  ///< Nothing for several classes of which none is the positive one.

  std::string json() const;
};

/// Within a folder of results: those two records, and each figure and table as a file.
inline constexpr const char* kPerformanceFolder = "performance";

/// Nothing if the folder has none. They throw InputError if the file is damaged.
std::optional<Performance> find_performance(const fs::path& folder);
std::optional<Coefficients> find_coefficients(const fs::path& folder);

/// Its measures with their intervals, for a terminal.
std::string describe_performance(const Performance& performance);

/// The page in the folder of a run or a comparison.
inline constexpr const char* kReportFile = "report.html";

/// Whether a run was started in the folder.
bool holds_run(const fs::path& folder);

/// These need no lock, and read what any earlier release wrote. They throw InputError if a file is missing or damaged.
RunSummary read_summary(const fs::path& run_folder);
/// A last line that is still being written is left out.
std::vector<RoundMetrics> read_metrics(const fs::path& run_folder);

/// "accuracy 84.21%" or "C-index 0.731". Empty if it is not known.
std::string describe_headline(const SetScores& scores);

/// A row for each client and then the totals, for a terminal.
std::string describe_run(const RunSummary& summary);

/// The mean of some independent trials, and how well they pin it down.
struct Estimate {
  int trials = 0;
  double mean = 0;
  double deviation = 0;  ///< The sample standard deviation. Like `margin`, it is 0 for a single trial.
  double margin = 0;     ///< Half the width of the mean's 95% interval, by Student's t.

  double low() const { return mean - margin; }
  double high() const { return mean + margin; }
  /// Whether the interval leaves out zero. One trial has no interval.
  bool clear() const { return trials > 1 && (low() > 0 || high() < 0); }
};

/// Told what a run is doing, from one thread at a time, which need not be the caller's.
class Observer {
 public:
  virtual ~Observer() = default;

  virtual void note(const std::string& /*text*/) {}
  virtual void warning(const std::string& /*text*/) {}
  /// A run begins or goes on in this folder. A comparison has many.
  virtual void run_started(const fs::path& /*folder*/) {}
  /// `done` of `rounds` rounds are behind us. Within a round it is an estimate.
  virtual void progress(double /*done*/, int /*rounds*/) {}
  virtual void round_ended(const RoundMetrics& /*metrics*/, int /*rounds*/) {}
  virtual void run_ended() {}
  /// `total` is 0 if the server does not say.
  virtual void downloaded(const std::string& /*file*/, int64_t /*bytes*/, int64_t /*total*/) {}
};

}  // namespace medley
