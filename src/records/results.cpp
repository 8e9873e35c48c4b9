#include "records/results.h"

#include <cmath>

#include "core/files.h"
#include "records/fields.h"
#include "records/run_info.h"

namespace medley {
namespace {

constexpr int kResultsFormat = 1;

void set_fields(Fields& f, const std::string& prefix, SetScores& set) {
  f.when(!set.empty(), prefix + "accuracy", set.accuracy);
  f.when(!set.by_predictor.empty(), prefix + "accuracies", set.by_predictor);
  f.when(!set.measures.empty(), prefix + "measures", set.measures);
  f.when(!set.measures_by_predictor.empty(), prefix + "measures_by_predictor", set.measures_by_predictor);
}

template <class T>
Json with_format(const T& record) {
  Json json{{"format", kResultsFormat}};
  json.update(Fields::written(record));
  return json;
}

}  // namespace

// Fields finds these by the namespace of their records.
// NOLINTBEGIN(misc-use-anonymous-namespace)
static void fields(Fields& f, Scores& scores) {
  set_fields(f, "", scores.test);
  set_fields(f, "validation_", scores.validation);
  set_fields(f, "corrupted_", scores.corrupted);
  set_fields(f, "global_", scores.global);
  set_fields(f, "local_", scores.local);
  f.when(!scores.by_stage.empty(), "accuracies_by_stage", scores.by_stage);
  f.when(!scores.by_corruption.empty(), "accuracies_by_corruption", scores.by_corruption);
  f.when(!scores.by_frequency.empty(), "accuracies_by_frequency", scores.by_frequency);
}

static void fields(Fields& f, Traffic& traffic) {
  f("scalars_up", traffic.scalars_up)("scalars_down", traffic.scalars_down);
  f("bytes_up", traffic.bytes_up)("bytes_down", traffic.bytes_down);
}

static void fields(Fields& f, LeftOut& entry) {
  f("client", entry.client)("diverged", entry.diverged)("reason", entry.reason);
}

static void fields(Fields& f, StageScores& end) {
  f("client", end.client)("stage", end.stage)("accuracies", end.accuracies);
}

static void fields(Fields& f, RoundMetrics& line) {
  f("round", line.round)("seconds", line.seconds);
  fields(f, line.scores);
  f.when(line.evaluation_traffic.has_value(), "evaluation_traffic", line.evaluation_traffic);
  f.when(!line.stage_ends.empty(), "stage_ends", line.stage_ends);
  f("losses", line.losses)("server", line.server);
  fields(f, line.traffic);
  f("empty", line.empty)("participants", line.participants)("left_out", line.left_out);
}

static void fields(Fields& f, PairedCounts& pair) { f("won", pair.won)("lost", pair.lost); }

static void fields(Fields& f, ClientResult& client) {
  f("id", client.id)("name", client.name)("model", client.model)("train_samples", client.train_samples);
  f("validation_samples", client.validation_samples)("test_samples", client.test_samples);
  fields(f, client.scores);
  f("majority_accuracy", client.majority_accuracy).when(!client.paired.empty(), "paired", client.paired);
}

static void fields(Fields& f, BestRound& best) {
  f("round", best.round)("by", best.by)("validation", best.validation);
  f("accuracy", best.test.accuracy)("measures", best.test.measures);
}

static void fields(Fields& f, ReliabilityBin& bin) {
  f("confidence", bin.confidence)("accuracy", bin.accuracy)("samples", bin.samples);
}

static void fields(Fields& f, PrivacySpent& spent) {
  f("epsilon", spent.epsilon)("delta", spent.delta)("seeded", spent.seeded)("unit", spent.unit);
  f.when(!spent.predictor.empty(), "predictor", spent.predictor).when(!spent.scores.empty(), "scores", spent.scores);
}

static void fields(Fields& f, LastRounds& last) {
  fields(f, last.scores);
  f("rounds", last.rounds);
}

static void fields(Fields& f, RunSummary& summary) {
  const bool staged = !summary.forgetting_by_predictor.empty();
  f("task", summary.task)("method", summary.method)("seed", summary.seed).required("rounds", summary.rounds);
  fields(f, summary.scores);
  f.when(!summary.positive_class.empty(), "positive_class", summary.positive_class)("last_rounds", summary.last_rounds);
  f.when(staged, "forgetting", summary.forgetting)
      .when(staged, "forgetting_by_predictor", summary.forgetting_by_predictor);
  f.when(!summary.stage_matrices.empty(), "stage_matrices", summary.stage_matrices);
  f("confusion", summary.confusion)("reliability", summary.reliability)("majority_accuracy", summary.majority_accuracy);
  f("test_samples", summary.test_samples)("best_round", summary.best_round)("stopped_early", summary.stopped_early)(
      "digest", summary.digest);
  f.when(summary.train_samples > 0, "train_samples", summary.train_samples);
  f.when(summary.train_samples > 0, "validation_samples", summary.validation_samples);
  f("executor", summary.executor)("device", summary.device)("isa", summary.isa)("round_seconds", summary.round_seconds);
  fields(f, summary.traffic);
  f.required("clients", summary.clients).when(summary.privacy.has_value(), "privacy", summary.privacy);
}
// NOLINTEND(misc-use-anonymous-namespace)

Figure RoundMetrics::logged(std::string_view name) const {
  const Array array = value_of(server, name);
  if (!array.shape().empty()) return std::nullopt;
  const double value =
      array.dtype() == DType::kInt64 ? static_cast<double>(array.values<int64_t>()[0]) : array.values<double>()[0];
  return std::isfinite(value) ? Figure(value) : std::nullopt;
}

Json to_json(const RoundMetrics& metrics) { return with_format(metrics); }

Json to_json(const RunSummary& summary) { return with_format(summary); }

std::vector<RoundMetrics> parse_metrics(std::string_view text, const fs::path& file, int64_t first_line) {
  std::vector<RoundMetrics> lines;
  for (size_t end = text.find('\n'); end != std::string_view::npos;
       text.remove_prefix(end + 1), end = text.find('\n')) {
    try {
      if (end > 0) lines.push_back(Fields::read<RoundMetrics>(Json::parse(text.substr(0, end))));
    } catch (const Json::exception&) {
      throw InputError("{}:{}: the line is damaged", file.string(), first_line + std::ssize(lines));
    }
  }
  return lines;
}

std::vector<RoundMetrics> read_metrics(const fs::path& run_folder) {
  constexpr int64_t kMaxBytes = int64_t{8} << 30U;
  return parse_metrics(read_file(run_folder / kMetricsFile, kMaxBytes), run_folder / kMetricsFile);
}

RunSummary read_summary(const fs::path& run_folder) {
  RunSummary summary;
  read_versioned(run_folder / kSummaryFile, kResultsFormat,
                 [&](const Json& json) { summary = Fields::read<RunSummary>(json); });
  // Earlier releases did not write down that the positive class is the second of two, nor the first the clients' names.
  if (summary.positive_class.empty() && fs::exists(run_folder / kRunInfoFile)) {
    if (const Names classes = read_run_info(run_folder).class_names; classes.size() == 2)
      summary.positive_class = classes.back();
  }
  for (ClientResult& client : summary.clients) {
    if (client.name.empty()) client.name = std::to_string(client.id);
  }
  return summary;
}

std::optional<RunSummary> find_summary(const fs::path& run_folder) {
  return fs::exists(run_folder / kSummaryFile) ? std::optional(read_summary(run_folder)) : std::nullopt;
}

}  // namespace medley
