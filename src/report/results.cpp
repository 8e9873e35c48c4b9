#include "report/results.h"

#include <algorithm>

#include "core/text.h"
#include "report/gain.h"
#include "report/measures.h"
#include "report/table.h"
#include "report/wording.h"

namespace medley {
namespace {

using report::Measure;
using report::number_at;
using report::percent_cell;

std::string percent(const Json& share) { return share.is_number() ? percent_cell(share.get<double>()) : "-"; }

std::string percent_over(const std::vector<const Json*>& summaries, const std::string& path) {
  std::vector<double> values;
  for (const Json* summary : summaries) {
    if (const std::optional value = number_at(*summary, path)) values.push_back(*value);
  }
  return percent_cell(report::estimate(values));
}

std::string describe_stages(const Json& summary) {
  if (!summary.contains("stage_matrices")) return "";
  const Json& matrix = summary.at("stage_matrices").front();
  std::vector<std::string> headings{"accuracy % after"};
  for (size_t stage = 1; stage <= matrix.size(); ++stage) headings.push_back(fmt::format(">on stage {}", stage));
  Table table(headings);
  for (const Json& row : matrix) {
    std::vector cells{fmt::format("stage {}", row.size())};
    for (const Json& accuracy : row) cells.push_back(percent(accuracy));
    table.add(cells);
  }
  return '\n' + table.text();
}

std::string describe_corruptions(const Json& summary) {
  if (!summary.contains("accuracies_by_corruption")) return "";
  Table table({"corruption", ">accuracy %"});
  for (const auto& [name, accuracy] : summary.at("accuracies_by_corruption").front().items())
    table.add({name, percent(accuracy)});
  return table.text() + '\n';
}

std::string describe_clients(const Json& summary) {
  std::vector<Measure> exams;
  std::ranges::copy_if(report::kOtherExams, std::back_inserter(exams),
                       [&](const Measure& exam) { return exam.in(summary).has_value(); });
  std::vector<std::string> headings{">client", "model", ">train", ">test", ">accuracy %"};
  for (const Measure& exam : exams) headings.push_back(fmt::format(">{} %", exam.words));
  const bool alone = report::accuracy_alone(summary).has_value();
  if (alone) headings.emplace_back(">alone %");
  headings.emplace_back(">majority guess %");
  Table table(headings);
  const auto add = [&](std::string name, std::string model, int64_t train, int64_t test, const Json& scores) {
    std::vector cells{std::move(name), std::move(model), with_commas(train), with_commas(test),
                      percent(scores.at("accuracy"))};
    for (const Measure& exam : exams) cells.push_back(percent_cell(exam.in(scores)));
    if (alone) cells.push_back(percent_cell(report::accuracy_alone(scores)));
    cells.push_back(percent(scores.at("majority_accuracy")));
    table.add(cells);
  };
  int64_t train = 0;
  int64_t test = 0;
  for (const Json& client : summary.at("clients")) {
    add(client.value("name", client.at("id").dump()), client.at("model"), client.at("train_samples"),
        client.at("test_samples"), client);
    train += client.at("train_samples").get<int64_t>();
    test += client.at("test_samples").get<int64_t>();
  }
  add("all", "", train, test, summary);
  return table.text();
}

std::string describe_measures(const Json& summary) {
  std::vector<std::string> scores;
  for (const Measure& measure : report::kFurtherMeasures) {
    const std::string words = printable(measure.words_for(summary.value("positive_class", "")));
    if (measure.in(summary)) scores.push_back(fmt::format("{} {}", words, percent_cell(measure.in(summary))));
  }
  std::string text = scores.empty() ? "" : fmt::format("Other measures, %: {}\n", fmt::join(scores, ", "));
  if (summary.value("stopped_early", false)) text += "Stopped early: validation data showed no further gain\n";
  if (const Json best = summary.value("best_round", Json()); !best.is_null()) {
    text += fmt::format("Best round by validation {}: {}, with test accuracy {}%\n", best.value("by", "data"),
                        best.at("round").get<int64_t>(), percent_cell(report::kAccuracy.in(best)));
  }
  return text;
}

}  // namespace

std::string describe_predictors(const std::vector<PredictorRows>& methods) {
  Table table({"method", "predictor", ">local %", ">forgetting", ">global %", ">many %", ">medium %", ">few %"});
  for (const auto& [label, runs] : methods) {
    if (!runs.front()->contains("accuracies_by_frequency")) continue;
    for (const auto& [name, accuracy] : runs.front()->at("accuracies").items()) {
      std::vector<std::string> cells{label, name};
      for (const char* key : {"local_accuracies/", "forgetting_by_predictor/", "global_accuracies/"}) {
        cells.push_back(percent_over(runs, key + name));
      }
      for (const char* part : {"many", "medium", "few"}) {
        cells.push_back(percent_over(runs, fmt::format("accuracies_by_frequency/{}/{}", name, part)));
      }
      table.add(cells);
    }
  }
  return table.rows().size() > 1 ? '\n' + table.text() : "";
}

std::string describe_run(const Json& summary) {
  const std::string method = summary.at("method");
  std::vector<std::string> predictors;
  for (const auto& [name, accuracy] : summary.at("accuracies").items()) {
    predictors.push_back(fmt::format("{} {}", name, percent(accuracy)));
  }
  const std::optional seconds = report::estimate(summary.at("round_seconds").get<std::vector<double>>());
  std::string gain;
  for (const std::string& sentence : report::describe_gain(summary)) gain += sentence + '\n';
  return describe_corruptions(summary) + describe_clients(summary) + describe_stages(summary) +
         describe_predictors({{method, {&summary}}}) +
         fmt::format("\n{} after round {}, accuracy % by predictor: {}\n", method, summary.at("rounds").get<int>(),
                     fmt::join(predictors, ", ")) +
         describe_measures(summary) + gain +
         fmt::format("A round: {:.2f} s, {} scalars up, {} down\nDigest: {}\n", seconds ? seconds->mean : 0.0,
                     with_commas(summary.at("scalars_up")), with_commas(summary.at("scalars_down")),
                     summary.at("digest").get<std::string>());
}

}  // namespace medley
