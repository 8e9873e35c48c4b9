#include "report/comparison/comparison.h"

#include <algorithm>
#include <set>

#include "core/files.h"
#include "core/text.h"
#include "medley/errors.h"
#include "report/comparison/tuning.h"
#include "report/curves.h"
#include "report/wording.h"

namespace medley::report {
namespace {

using Kind = RunState::Kind;

std::vector<Measure> rankable_measures() {
  std::vector<Measure> all{kAccuracy};
  all.insert(all.end(), kFurtherMeasures.begin(), kFurtherMeasures.end());
  all.insert(all.end(), kOtherTasksMeasures.begin(), kOtherTasksMeasures.end());
  all.push_back({"corrupted_accuracy", "accuracy on corrupted data", &Scores::corrupted});
  all.push_back({"global_accuracy", "accuracy on the common test set", &Scores::global});
  return all;
}

// By the basis's measure, if validation data has that.
Figure validation_score(const RunSummary& summary, const Basis& basis) {
  if (basis.best_round) return summary.best_round ? Figure(summary.best_round->validation) : std::nullopt;
  const Figure own = basis.measure.in(summary.scores.validation);
  return own ? basis.measure.gain(*own) : summary.scores.validation.headline().second;
}

Trial trial_of(const RunFiles& run, const ListedRun& listed, const Basis& basis) {
  const History& history = run.history;
  const std::optional<BestRound>& best = run.summary.best_round;
  Trial trial{.seed = listed.seed,
              .data = run.info.data_sha256 + run.info.split_sha256,
              .score = basis.measure.in(basis.best_round ? Scores{.test = best ? best->test : SetScores()}
                                                         : run.summary.scores),
              .validation = validation_score(run.summary, basis),
              .own = listed.own,
              .summary = {.scores = run.summary.scores,
                          .forgetting_by_predictor = run.summary.forgetting_by_predictor,
                          .majority_accuracy = run.summary.majority_accuracy,
                          .traffic = run.summary.traffic},
              .totals = {history.rounds, history.bytes_up, history.bytes_down, history.seconds},
              .by_round = by_round(history.evaluated, basis.measure),
              .by_bytes = by_bytes(history.evaluated, basis.measure),
              .by_seconds = by_seconds(history.evaluated, basis.measure)};
  trial.summary.rounds = run.summary.rounds;
  trial.summary.stopped_early = run.summary.stopped_early;
  trial.summary.best_round = best;
  trial.summary.privacy = run.summary.privacy;
  trial.summary.reliability = run.summary.reliability;
  trial.confusion = run.confusion();
  for (const ClientResult& client : run.summary.clients) {
    if (const Figure score = basis.measure.in(client.scores)) trial.client_scores[client.id] = *score;
  }
  return trial;
}

// Bins are matched by where their confidence lies, since a summary leaves out its empty ones.
void pool(std::vector<ReliabilityBin>& pooled, const std::vector<ReliabilityBin>& more) {
  constexpr int kBins = 15;
  pooled.resize(kBins);
  for (const ReliabilityBin& bin : more) {
    if (bin.samples <= 0) continue;
    ReliabilityBin& into = pooled[std::clamp(static_cast<int>(bin.confidence * kBins), 0, kBins - 1)];
    into.samples += bin.samples;
    const double share = static_cast<double>(bin.samples) / static_cast<double>(into.samples);
    into.confidence += (bin.confidence - into.confidence) * share;
    into.accuracy += (bin.accuracy - into.accuracy) * share;
  }
}

Arm& arm_in(Group& group, const ListedRun& run) {
  const auto found =
      std::ranges::find_if(group.arms, [&](const Arm& arm) { return arm.method == run.method && arm.own == run.own; });
  if (found != group.arms.end()) return *found;
  const auto after_baseline = std::ranges::find_if(group.arms, [](const Arm& arm) { return arm.method != kBaseline; });
  return *group.arms.insert(run.method == kBaseline ? after_baseline : group.arms.end(), {run.method, run.own});
}

RunState take_in(const ListedRun& listed, Comparison& comparison, Group& group, Arm& arm) {
  RunState state{.listed = listed};
  if (const fs::path folder = comparison.folder / listed.folder; holds_run(folder)) {
    RunFiles run = read_run(folder);
    state = {listed, Kind::kStarted, fmt::format("{} of {} rounds", run.history.rounds, run.setting("rounds"))};
    if (comparison.data_name.empty()) comparison.data_name = run.data_name();
    if (comparison.leaks.empty()) comparison.leaks = run.leaks();
    if (group.info.clients.empty()) {
      group.info = run.info;
      group.info_seed = listed.seed;
    }
    if (run.finished()) {
      comparison.classifies = run.classifies();
      if (Measure& measure = comparison.basis.measure;
          !run.classifies() && std::string_view(measure.name) == kAccuracy.name)
        measure = measure_named(run.summary.scores.test.headline().first);
      Trial trial = trial_of(run, listed, comparison.basis);
      const std::string& positive = run.summary.positive_class;
      const bool agrees = comparison.basis.positive.empty() || comparison.basis.positive == positive;
      comparison.basis.positive = agrees ? positive : "each run's positive class";
      if (arm.trials.empty()) arm.settings = run.settings;
      return {listed, Kind::kFinished, percent(arm.trials.emplace_back(std::move(trial)).score)};
    }
  }
  constexpr int64_t kMaxNoteBytes = int64_t{1} << 20U;
  if (const fs::path note = failure_note(comparison.folder, listed); fs::exists(note)) {
    return {listed, Kind::kFailed, read_file(note, kMaxNoteBytes)};
  }
  return state;
}

// Calls `use` with each pair of trials of one seed.
template <class Use>
void for_each_pair(const Arm& arm, const Arm& other, const Use& use) {
  for (const Trial& trial : arm.trials) {
    const auto partner = std::ranges::find(other.trials, trial.seed, &Trial::seed);
    if (partner != other.trials.end()) use(trial, *partner);
  }
}

}  // namespace

std::string Basis::words() const { return measure.words_for(positive) + (best_round ? " at the best round" : ""); }

std::vector<std::string> rankable_names() {
  std::vector<std::string> names;
  for (const Measure& measure : rankable_measures()) names.emplace_back(measure.name);
  return names;
}

Measure measure_named(const std::string& name) {
  for (const Measure& known : rankable_measures()) {
    if (known.name == name) return known;
  }
  throw InputError("there is no measure \"{}\"; {}", name, suggest(name, rankable_names()));
}

std::string Arm::label() const {
  if (role == Role::kTuned) return method + " (tuned)";
  Varied brief = own;
  for (auto& [key, value] : brief) key.erase(0, key.rfind('.') + 1);
  return own.empty() ? method : fmt::format("{} ({})", method, in_words(brief));
}

std::optional<Estimate> Arm::over_trials(const std::function<std::optional<double>(const Trial&)>& figure) const {
  std::vector<double> values;
  for (const Trial& trial : trials) {
    if (const std::optional value = figure(trial)) values.push_back(*value);
  }
  return estimate(values);
}

std::optional<Estimate> Arm::figure(const Measure& measure) const {
  return over_trials([&](const Trial& trial) { return measure.in(trial.summary.scores); });
}

std::optional<Estimate> Arm::figure(Figure RunSummary::* member) const {
  return over_trials([&](const Trial& trial) { return trial.summary.*member; });
}

std::optional<Estimate> Arm::figure(int64_t Traffic::* of_a_round) const {
  return over_trials([&](const Trial& trial) { return static_cast<double>(trial.summary.traffic.*of_a_round); });
}

std::optional<Estimate> Arm::traffic() const {
  return over_trials([](const Trial& trial) { return trial.totals.bytes_up + trial.totals.bytes_down; });
}

std::optional<Estimate> Arm::round_seconds() const {
  return over_trials(
      [](const Trial& trial) { return trial.totals.seconds / static_cast<double>(trial.totals.rounds); });
}

Confusion Arm::confusion() const {
  Confusion all;
  for (const Trial& trial : trials) {
    for (const auto& [classes, count] : trial.confusion) all[classes] += count;
  }
  return all;
}

std::vector<ReliabilityBin> Arm::reliability() const {
  std::vector<ReliabilityBin> all;
  for (const Trial& trial : trials) pool(all, trial.summary.reliability);
  return all;
}

std::vector<Point> mean_curve(const Arm& arm, std::vector<Point> Trial::* curve) {
  std::map<double, std::vector<Point>> rounds;
  for (const Trial& trial : arm.trials) {
    for (size_t i = 0; i < trial.by_round.size(); ++i) rounds[trial.by_round[i].x].push_back((trial.*curve)[i]);
  }
  std::vector<Point> means;
  for (const auto& [round, points] : rounds) {
    if (points.size() < arm.trials.size()) continue;
    Point& mean = means.emplace_back();
    for (const Point& point : points) {
      mean.x += point.x / static_cast<double>(points.size());
      mean.y += point.y / static_cast<double>(points.size());
    }
    const auto [least, greatest] = std::ranges::minmax(points, {}, &Point::y);
    mean.below = mean.y - least.y;
    mean.above = greatest.y - mean.y;
  }
  return means;
}

std::optional<Estimate> difference(const Arm& arm, const Arm& other) {
  std::vector<double> differences;
  for_each_pair(arm, other, [&](const Trial& a, const Trial& b) {
    if (a.data == b.data && a.score && b.score) differences.push_back(*a.score - *b.score);
  });
  return estimate(differences);
}

std::map<int64_t, Estimate> client_differences(const Arm& arm, const Arm& other) {
  std::map<int64_t, std::vector<double>> differences;
  for_each_pair(arm, other, [&](const Trial& a, const Trial& b) {
    if (a.data != b.data) return;
    for (const auto& [client, score] : a.client_scores) {
      if (b.client_scores.contains(client)) differences[client].push_back(score - b.client_scores.at(client));
    }
  });
  std::map<int64_t, Estimate> estimates;
  for (const auto& [client, values] : differences) estimates[client] = estimate(values).value_or(Estimate());
  return estimates;
}

std::optional<Estimate> Group::from_baseline(const Arm& arm) const {
  return baseline() == nullptr || arm.is_baseline() ? std::nullopt : difference(arm, *baseline());
}

std::vector<const Arm*> Group::contenders() const {
  std::vector<const Arm*> all;
  for (const Arm& arm : arms) {
    const auto replaces = [&](const Arm& other) {
      return other.method == arm.method && other.role == Arm::Role::kTuned;
    };
    if (arm.role != Arm::Role::kCandidate || std::ranges::none_of(arms, replaces)) all.push_back(&arm);
  }
  return all;
}

std::vector<std::string> Comparison::methods() const {
  std::vector<std::string> names;
  for (const Arm& arm : groups.front().arms) {
    if (std::ranges::count(names, arm.method) == 0) names.push_back(arm.method);
  }
  return names;
}

const Arm& Group::fullest() const {
  return *std::ranges::max_element(arms, {}, [](const Arm& arm) { return arm.trials.size(); });
}

int64_t Comparison::count(Kind kind) const { return std::ranges::count(runs, kind, &RunState::kind); }

std::vector<std::string> Comparison::caveats() const {
  std::vector<std::string> notes = leaks;
  if (!ended()) {
    notes.push_back(
        fmt::format("So far {} of {} runs have finished.", with_commas(count(Kind::kFinished)), runs.size()));
  }
  std::vector<std::string> failed;
  for (const RunState& run : runs) {
    if (run.kind == Kind::kFailed) failed.push_back(run.listed.folder);
  }
  if (!failed.empty()) {
    notes.push_back(fmt::format("{} failed, and leaving out failures may flatter a method: {}.",
                                count_of(std::ssize(failed), "run"), list_of(failed)));
  }
  bool scored = false;
  bool unlike = false;
  bool uneven = false;
  std::set<std::string> untuned;
  for (const Group& group : groups) {
    for (const Arm* arm : group.contenders()) {
      if (arm->role == Arm::Role::kCandidate && !arm->trials.empty()) untuned.insert(arm->method);
    }
    std::set<int> lengths;
    for (const Arm& arm : group.arms) {
      for (const Trial& trial : arm.trials) {
        if (!trial.summary.stopped_early && value_of(trial.own, "rounds").empty()) lengths.insert(trial.summary.rounds);
      }
      uneven |= lengths.size() > 1;
      scored |= arm.score().has_value();
      for_each_pair(arm, group.fullest(), [&](const Trial& a, const Trial& b) { unlike |= a.data != b.data; });
    }
  }
  if (unlike) notes.emplace_back("Some runs of one seed had different data or splits. Those are not paired.");
  if (uneven)
    notes.emplace_back("Some runs have had more rounds than others. Repeat the command to bring all to its end.");
  if (!untuned.empty()) {
    notes.push_back(
        fmt::format("No setting of {} is chosen, since there is no validation data, and the best on test data "
                    "would flatter it. Set split.validation_fraction, say to 0.1.",
                    list_of({untuned.begin(), untuned.end()})));
  }
  if (!scored && count(Kind::kFinished) > 0) {
    notes.push_back(fmt::format("No run has recorded its {}.{}", basis.words(),
                                basis.best_round ? " A best round needs split.validation_fraction." : ""));
  }
  return notes;
}

std::vector<std::string> Comparison::unlike_defaults() const {
  std::map<std::string, std::set<std::string>> keys;
  for (const Group& group : groups) {
    const std::map<std::string, std::string>& alone = group.arms.front().settings;
    for (const Arm& arm : group.arms) {
      if (group.baseline() == nullptr || arm.trials.empty()) continue;
      for (const auto& [key, value] : arm.settings) {
        const bool trains = key.starts_with("train.") || key.starts_with("model.");
        if (trains && alone.contains(key) && alone.at(key) != value && value_of(arm.trials.front().own, key).empty())
          keys[arm.method].insert(key);
      }
    }
  }
  std::vector<std::string> sentences;
  sentences.reserve(keys.size());
  for (const auto& [method, own] : keys) {
    sentences.push_back(fmt::format("{} also has its own default for {}, which may explain some of the difference.",
                                    method, list_of({own.begin(), own.end()})));
  }
  return sentences;
}

void require_baseline(const std::string& name, const std::vector<std::string>& methods) {
  if (std::ranges::count(methods, name) == 0)
    throw InputError("the baseline \"{}\" is not among the methods compared; {}", name, suggest(name, methods));
}

Comparison read_comparison(const fs::path& folder, const Basis& basis) {
  Comparison comparison{.folder = folder, .basis = basis};
  for (const ListedRun& listed : read_listing(folder)) {
    auto group = std::ranges::find(comparison.groups, listed.shared, &Group::shared);
    if (group == comparison.groups.end()) group = comparison.groups.insert(group, {.shared = listed.shared});
    Arm& arm = arm_in(*group, listed);
    ++arm.planned;
    try {
      comparison.runs.push_back(take_in(listed, comparison, *group, arm));
    } catch (const InputError& error) {
      comparison.runs.push_back({listed, Kind::kFailed, error.what()});
    }
  }
  if (comparison.runs.empty()) throw InputError("{} lists no runs", folder.string());
  for (Group& group : comparison.groups) add_tuned_arms(group);
  if (basis.baseline != kBaseline) require_baseline(basis.baseline, comparison.methods());
  return comparison;
}

}  // namespace medley::report
