#include "report/run/run_text.h"

#include <algorithm>
#include <functional>

#include "core/text.h"
#include "report/measures.h"
#include "report/run/gain.h"
#include "report/run/other_tasks.h"
#include "report/run/sample_counts.h"
#include "report/table.h"
#include "report/wording.h"

namespace medley {
namespace {

using report::Measure;
using report::percent_cell;

std::string percent_over(const std::vector<const RunSummary*>& summaries,
                         const std::function<Figure(const RunSummary&)>& figure) {
  std::vector<double> values;
  for (const RunSummary* summary : summaries) {
    if (const Figure value = figure(*summary)) values.push_back(*value);
  }
  return percent_cell(estimate(values));
}

std::string describe_stages(const RunSummary& summary) {
  if (summary.stage_matrices.empty()) return "";
  const StageMatrix& matrix = summary.stage_matrices.front().second;
  std::vector<std::string> headings{"accuracy % after"};
  for (size_t stage = 1; stage <= matrix.size(); ++stage) headings.push_back(fmt::format(">on stage {}", stage));
  Table table(headings);
  for (const std::vector<Figure>& row : matrix) {
    std::vector cells{fmt::format("stage {}", row.size())};
    for (const Figure& accuracy : row) cells.push_back(percent_cell(accuracy));
    table.add(cells);
  }
  return '\n' + table.text();
}

std::string describe_corruptions(const Scores& scores) {
  if (scores.by_corruption.empty()) return "";
  Table table({"corruption", ">accuracy %"});
  for (const auto& [name, accuracy] : scores.by_corruption.front().second) table.add({name, percent_cell(accuracy)});
  return table.text() + '\n';
}

std::string describe_clients(const RunSummary& summary) {
  std::vector<Measure> others;
  std::ranges::copy_if(report::kOtherSets, std::back_inserter(others),
                       [&](const Measure& other) { return other.in(summary.scores).has_value(); });
  std::vector<std::string> headings{">client", "model", ">train", ">test", ">accuracy %"};
  for (const Measure& other : others) headings.push_back(fmt::format(">{} %", other.words));
  const bool alone = report::accuracy_alone(summary.scores).has_value();
  if (alone) headings.emplace_back(">alone %");
  headings.emplace_back(">majority guess %");
  Table table(headings);
  const report::SampleCounts counts(summary);
  const auto add = [&](const ClientResult& row) {
    std::vector cells{row.name, row.model, counts.train_cell(row), counts.test_cell(row),
                      percent_cell(row.scores.test.accuracy)};
    for (const Measure& other : others) cells.push_back(percent_cell(other.in(row.scores)));
    if (alone) cells.push_back(percent_cell(report::accuracy_alone(row.scores)));
    cells.push_back(percent_cell(row.majority_accuracy));
    table.add(cells);
  };
  std::ranges::for_each(summary.clients, add);
  add(counts.all());
  return table.text();
}

std::string describe_measures(const RunSummary& summary) {
  std::vector<std::string> scores;
  for (const Measure& measure : report::kFurtherMeasures) {
    if (const Figure score = measure.in(summary.scores))
      scores.push_back(fmt::format("{} {}", printable(measure.words_for(summary.positive_class)), percent_cell(score)));
  }
  std::string text = scores.empty() ? "" : fmt::format("Other measures, %: {}\n", fmt::join(scores, ", "));
  if (summary.stopped_early) text += "Stopped early: validation data showed no further gain\n";
  if (const std::optional<BestRound>& best = summary.best_round) {
    text += fmt::format("Best round by validation {}: {}, with test accuracy {}%\n",
                        best->by.empty() ? "data" : best->by, best->round, percent_cell(best->test.accuracy));
  }
  return text;
}

}  // namespace

std::string describe_predictors(const std::vector<PredictorRows>& methods) {
  Table table({"method", "predictor", ">local %", ">forgetting", ">global %", ">many %", ">medium %", ">few %"});
  for (const auto& [label, runs] : methods) {
    if (runs.front()->scores.by_frequency.empty()) continue;
    for (const auto& [name, accuracy] : runs.front()->scores.test.by_predictor) {
      std::vector<std::string> cells{
          label, name,
          percent_over(runs, [&](const RunSummary& run) { return value_of(run.scores.local.by_predictor, name); }),
          percent_over(runs, [&](const RunSummary& run) { return value_of(run.forgetting_by_predictor, name); }),
          percent_over(runs, [&](const RunSummary& run) { return value_of(run.scores.global.by_predictor, name); })};
      for (const char* part : {"many", "medium", "few"}) {
        cells.push_back(percent_over(
            runs, [&](const RunSummary& run) { return value_of(value_of(run.scores.by_frequency, name), part); }));
      }
      table.add(cells);
    }
  }
  return table.rows().size() > 1 ? '\n' + table.text() : "";
}

std::string describe_run(const RunSummary& summary) {
  const std::string last_lines =
      fmt::format("A round: {:.2f} s, {} scalars up, {} down\nDigest: {}\n",
                  estimate(summary.round_seconds).value_or(Estimate()).mean, with_commas(summary.traffic.scalars_up),
                  with_commas(summary.traffic.scalars_down), summary.digest);
  if (summary.task != "classification") return report::describe_measures_by_client(summary) + last_lines;
  std::vector<std::string> predictors;
  predictors.reserve(summary.scores.test.by_predictor.size());
  for (const auto& [name, accuracy] : summary.scores.test.by_predictor)
    predictors.push_back(fmt::format("{} {}", name, percent_cell(accuracy)));
  std::string gain;
  for (const std::string& sentence : report::describe_gain(summary)) gain += sentence + '\n';
  return describe_corruptions(summary.scores) + describe_clients(summary) + describe_stages(summary) +
         describe_predictors({{summary.method, {&summary}}}) +
         fmt::format("\n{} after round {}, accuracy % by predictor: {}\n", summary.method, summary.rounds,
                     fmt::join(predictors, ", ")) +
         describe_measures(summary) + gain + last_lines;
}

}  // namespace medley
