#include "federation/server/metrics.h"

#include "federation/client/evaluation.h"
#include "federation/plan/options.h"
#include "federation/server/best_round.h"
#include "federation/server/forgetting.h"
#include "kernels/isa.h"

namespace medley {
namespace {

// In the order of EvaluationSet::Kind.
constexpr std::array kSets{&Scores::test, &Scores::validation, &Scores::corrupted, &Scores::global, &Scores::local};
constexpr std::array kParts{&Scores::by_stage, &Scores::by_stage, &Scores::by_corruption, &Scores::by_frequency};

// For a task that has no accuracy.
Scores measures_of(const EvaluationCounts& counted, const Plan& plan) {
  const Target target = plan.target();
  const auto of_set = [&](size_t index) { return plan.task().measures(counted.statistics[index], target); };
  Scores scores{.test = {.measures = of_set(0)}, .validation = {.measures = of_set(1)}};
  const Names& predictors = plan.protocol.predictors;
  for (size_t i = 0; i < predictors.size(); ++i)
    scores.test.measures_by_predictor.emplace_back(predictors[i], of_set(i == 0 ? 0 : kMeasuredSets + i - 1));
  return scores;
}

// For the whole federation, with the plain mean over clients beside the pooled figure.
Scores overall_scores(const Evaluation& evaluation, const Plan& plan) {
  Scores scores = scores_of(evaluation.total, plan);
  if (!plan.classifies()) return scores;
  for (size_t i = 0; i < plan.protocol.predictors.size(); ++i) {
    std::vector<Figure> accuracies;
    accuracies.reserve(evaluation.clients.size());
    for (const auto& [client, counted] : evaluation.clients)
      accuracies.push_back(whole(counted.scores.front()[i]).accuracy());
    scores.local.by_predictor.emplace_back(plan.protocol.predictors[i], mean_of(accuracies));
  }
  scores.local.accuracy = scores.local.by_predictor.front().second;
  return scores;
}

StageScores stage_scores(const StageEnd& end, const Names& predictors) {
  StageScores scores{.client = end.client, .stage = end.stage + 1};
  for (size_t i = 0; i < predictors.size(); ++i) {
    std::vector<Figure> accuracies(end.stage + 1);
    std::ranges::transform(std::span(end.scores[i]).first(end.stage + 1), accuracies.begin(), &Score::accuracy);
    scores.accuracies.emplace_back(predictors[i], std::move(accuracies));
  }
  return scores;
}

// The rows of finished stages come from the lines of the rounds, and the last from the final evaluation.
void add_forgetting(const Plan& plan, const std::vector<RoundMetrics>& lines, const Evaluation& last,
                    RunSummary& summary) {
  const Names& predictors = plan.protocol.predictors;
  std::vector<StageScores> ends;
  for (const RoundMetrics& line : std::span(lines).subspan(plan.schedule.past().rounds))
    std::ranges::copy(line.stage_ends, std::back_inserter(ends));
  for (const auto& [client, counted] : last.clients) {
    const int stage = plan.schedule.stage(client, static_cast<int>(lines.size()), plan.schedule.passes() - 1);
    ends.push_back(stage_scores({client, stage, counted.scores.front()}, predictors));
  }
  for (const std::string& predictor : predictors) {
    std::vector<StageMatrix> clients(plan.setup.clients);
    for (const StageScores& end : ends) {
      StageMatrix& matrix = clients.at(end.client);
      matrix.resize(std::max(end.stage, 1));
      matrix.back() = value_of(end.accuracies, predictor);
    }
    summary.forgetting_by_predictor.emplace_back(predictor, forgetting(clients));
    if (StageMatrix mean = mean_of(clients); !mean.empty())
      summary.stage_matrices.emplace_back(predictor, std::move(mean));
  }
  summary.forgetting = summary.forgetting_by_predictor.front().second;
}

// Replaces each figure by its mean over `others`, leaving out those that lack it.
void average(Figure& figure, const std::vector<Figure>& others) { figure = mean_of(others); }

template <class Whole, class Member, class Get>
void average_member(Member& member, const std::vector<Whole>& others, const Get& get);

template <class T>
void average(Named<T>& values, const std::vector<Named<T>>& others) {
  for (auto& [name, value] : values)
    average_member(value, others, [&](const Named<T>& other) { return value_of(other, name); });
}

void average(SetScores& set, const std::vector<SetScores>& others) {
  if (set.empty()) return;
  average_member(set.accuracy, others, &SetScores::accuracy);
  average_member(set.by_predictor, others, &SetScores::by_predictor);
  average_member(set.measures, others, &SetScores::measures);
  average_member(set.measures_by_predictor, others, &SetScores::measures_by_predictor);
}

template <class Whole, class Member, class Get>
void average_member(Member& member, const std::vector<Whole>& others, const Get& get) {
  std::vector<Member> pool(others.size());
  std::ranges::transform(others, pool.begin(), get);
  average(member, pool);
}

LastRounds last_rounds(const Plan& plan, const std::vector<RoundMetrics>& lines, Scores like) {
  std::vector<Scores> evaluated;
  for (const RoundMetrics& line :
       std::span(lines).last(std::min<size_t>(10, lines.size() - plan.schedule.past().rounds))) {
    if (!line.scores.test.empty()) evaluated.push_back(line.scores);
  }
  if (evaluated.empty()) return {};
  for (const auto set : kSets) average_member(like.*set, evaluated, set);
  for (const auto parts : kParts) average_member(like.*parts, evaluated, parts);
  return {.scores = std::move(like), .rounds = static_cast<int>(evaluated.size())};
}

Named<PairedCounts> paired_counts(const EvaluationCounts& counted, const Protocol& protocol) {
  Named<PairedCounts> pairs;
  const Score own = whole(counted.scores.front().front());
  for (size_t i = 0; i < counted.wins.size(); ++i) {
    const std::string& name = protocol.baselines[i];
    const Score other =
        whole(counted.scores.front()[std::ranges::find(protocol.predictors, name) - protocol.predictors.begin()]);
    if (own.samples == 0 || other.samples != own.samples) continue;
    pairs.emplace_back(
        name, PairedCounts{counted.wins[i], std::max<int64_t>(counted.wins[i] + other.correct - own.correct, 0)});
  }
  return pairs;
}

std::vector<ClientResult> client_results(const Plan& plan, const Evaluation& last) {
  const EvaluationCounts absent = no_counts(plan);
  std::vector<ClientResult> results;
  for (int client = 0; client < plan.setup.clients; ++client) {
    const ClientSummary& client_summary = plan.data_summary.clients[client];
    const EvaluationCounts& counted = last.clients.contains(client) ? last.clients.at(client) : absent;
    results.push_back({.id = client,
                       .name = client_summary.name,
                       .model = plan.setup.network_of(client).name(),
                       .train_samples = client_summary.train_samples,
                       .validation_samples = client_summary.validation_samples,
                       .test_samples = counted.majority.samples,
                       .scores = scores_of(counted, plan),
                       .majority_accuracy = plan.classifies() ? counted.majority.accuracy() : std::nullopt,
                       .paired = paired_counts(counted, plan.protocol)});
  }
  return results;
}

}  // namespace

Scores scores_of(const EvaluationCounts& counted, const Plan& plan) {
  if (!plan.classifies()) return measures_of(counted, plan);
  const Names& predictors = plan.protocol.predictors;
  Scores scores;
  const Target target{.positive = plan.positive};
  for (size_t index = 0; index < counted.scores.size(); ++index) {
    const EvaluationSet& evaluation_set = plan.evaluation_sets[index];
    SetScores& set = scores.*kSets[static_cast<size_t>(evaluation_set.kind)];
    for (size_t i = 0; i < predictors.size(); ++i) {
      const Parts& parts = counted.scores[index][i];
      set.by_predictor.emplace_back(predictors[i], whole(parts).accuracy());
      if (evaluation_set.parted_by.empty()) continue;
      Named<Figure> by_part;
      for (size_t part = 0; part < parts.size(); ++part)
        by_part.emplace_back(evaluation_set.parts[part], parts[part].accuracy());
      (scores.*kParts[static_cast<size_t>(evaluation_set.kind)]).emplace_back(predictors[i], std::move(by_part));
    }
    const std::string& global = plan.protocol.global_predictor;
    set.accuracy =
        value_of(set.by_predictor,
                 evaluation_set.kind == EvaluationSet::Kind::kGlobal && !global.empty() ? global : predictors.front());
    if (index < counted.statistics.size()) set.measures = plan.task().measures(counted.statistics[index], target);
  }
  return scores;
}

RoundMetrics metrics_line(const RoundRecord& record, const Plan& plan) {
  RoundMetrics line{.round = record.round,
                    .seconds = record.seconds,
                    .losses = {record.losses.begin(), record.losses.end()},
                    .traffic = record.traffic,
                    .empty = record.empty,
                    .participants = record.participants,
                    .left_out = record.left_out};
  if (record.evaluation) {
    line.scores = overall_scores(*record.evaluation, plan);
    line.evaluation_traffic = record.evaluation_traffic;
  }
  if (plan.evaluation_sets.front().parted_by == "stage") {
    for (const StageEnd& end : record.stage_ends)
      line.stage_ends.push_back(stage_scores(end, plan.protocol.predictors));
  }
  for (const auto& [name, array] : record.server) {
    const Tensor values = to_host_tensor(array);
    line.server.emplace_back(name, to_array(values.to(values.is_floating_point() ? at::kDouble : at::kLong)));
  }
  return line;
}

RunSummary summarise(const Plan& plan, const std::vector<RoundMetrics>& lines, const Evaluation& last,
                     const std::string& digest) {
  BestRoundWatch best(plan);
  for (const RoundMetrics& line : lines) best.observe(line);
  RunSummary summary{.task = std::string(plan.task().name()),
                     .method = plan.method.name,
                     .seed = plan.setup.seed,
                     .rounds = static_cast<int>(lines.size()),
                     .scores = overall_scores(last, plan),
                     .positive_class = plan.positive ? plan.data_summary.class_names[*plan.positive] : "",
                     .majority_accuracy = plan.classifies() ? last.total.majority.accuracy() : std::nullopt,
                     .test_samples = last.total.majority.samples,
                     .best_round = best.best(),
                     .stopped_early = std::ssize(lines) < plan.config()[options::kRounds],
                     .digest = digest,
                     .executor = plan.executor_name(),
                     .device = on_gpu() ? "cuda" : "cpu",
                     .isa = std::string(kernels::name_of(kernels::active_isa())),
                     .traffic = lines.back().traffic,
                     .clients = client_results(plan, last)};
  summary.train_samples = plan.data_summary.pooled.value_or(ClientSummary()).train_samples;
  summary.validation_samples = plan.data_summary.pooled.value_or(ClientSummary()).validation_samples;
  summary.last_rounds = last_rounds(plan, lines, summary.scores);
  if (plan.evaluation_sets.front().parted_by == "stage") add_forgetting(plan, lines, last, summary);
  plan.task().describe(last.total.statistics.front(), summary);
  for (const RoundMetrics& line : lines) summary.round_seconds.push_back(line.seconds);
  return summary;
}

}  // namespace medley
