#include "report/results.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/text.h"
#include "report/table.h"

namespace medley {
namespace {

std::string percent(const Json& accuracy) {
  return accuracy.is_null() ? "-" : fmt::format("{:.2f}", 100 * accuracy.get<double>());
}

double mean(const std::vector<double>& values) {
  return std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
}

double mean_round_seconds(const Json& summary) { return mean(summary.at("round_seconds").get<std::vector<double>>()); }

// The values that the runs have under a key or a path of keys, leaving out nulls.
std::vector<double> column(const std::vector<Json>& runs, const std::string& key) {
  const Json::json_pointer path('/' + key);
  std::vector<double> values;
  for (const Json& run : runs) {
    if (run.contains(path) && !run.at(path).is_null()) values.push_back(run.at(path));
  }
  return values;
}

// The mean, and with several values the sample standard deviation.
std::string percent_spread(const std::vector<double>& values) {
  if (values.empty()) return "-";
  const double centre = mean(values);
  if (values.size() == 1) return percent(centre);
  double squares = 0;
  for (const double value : values) squares += (value - centre) * (value - centre);
  return fmt::format("{} ± {}", percent(centre), percent(std::sqrt(squares / static_cast<double>(values.size() - 1))));
}

struct Figure {
  const char* key;
  const char* heading;
};

// The further columns for which any of these summaries has a value.
std::vector<Figure> figures_in(const std::vector<Json>& summaries) {
  std::vector<Figure> figures{{"corrupted_accuracy", ">corrupted %"},
                              {"global_accuracy", ">global %"},
                              {"validation_accuracy", ">validation %"}};
  std::erase_if(figures, [&](const Figure& figure) { return column(summaries, figure.key).empty(); });
  return figures;
}

// A row for each predictor of each method, where clients were tested on all classes as well as on their own.
std::string describe_predictors(const std::vector<std::vector<Json>>& methods) {
  if (!methods.front().front().contains("accuracies_by_frequency")) return "";
  Table table({"method", "predictor", ">local %", ">forgetting", ">global %", ">many %", ">medium %", ">few %"});
  for (const std::vector<Json>& runs : methods) {
    for (const auto& [name, accuracy] : runs.front().at("accuracies").items()) {
      std::vector<std::string> cells{runs.front().at("method"), name};
      for (const char* key : {"local_accuracies/", "forgetting_by_predictor/", "global_accuracies/"}) {
        cells.push_back(percent_spread(column(runs, key + name)));
      }
      for (const char* part : {"many", "medium", "few"}) {
        cells.push_back(percent_spread(column(runs, fmt::format("accuracies_by_frequency/{}/{}", name, part))));
      }
      table.add(cells);
    }
  }
  return '\n' + table.text();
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

}  // namespace

std::string describe_run(const Json& summary) {
  const std::vector<Figure> figures = figures_in({summary});
  std::vector<std::string> headings{">client", "model", ">train", ">test", ">accuracy %"};
  for (const Figure& figure : figures) headings.emplace_back(figure.heading);
  headings.emplace_back(">majority guess %");
  Table table(headings);
  const auto add = [&](std::string name, std::string model, int64_t train, int64_t test, const Json& scores) {
    std::vector cells{std::move(name), std::move(model), with_commas(train), with_commas(test),
                      percent(scores.at("accuracy"))};
    for (const Figure& figure : figures) cells.push_back(percent(scores.value(figure.key, Json())));
    cells.push_back(percent(scores.at("majority_accuracy")));
    table.add(cells);
  };
  int64_t train = 0;
  int64_t test = 0;
  for (const Json& client : summary.at("clients")) {
    add(client.at("id").dump(), client.at("model"), client.at("train_samples"), client.at("test_samples"), client);
    train += client.at("train_samples").get<int64_t>();
    test += client.at("test_samples").get<int64_t>();
  }
  add("all", "", train, test, summary);

  std::vector<std::string> predictors;
  for (const auto& [name, accuracy] : summary.at("accuracies").items()) {
    predictors.push_back(fmt::format("{} {}", name, percent(accuracy)));
  }
  return describe_corruptions(summary) + table.text() + describe_stages(summary) +
         describe_predictors({std::vector<Json>(1, summary)}) +
         fmt::format(
             "\n{} after round {}, accuracy % by predictor: {}\nA round: {:.2f} s, {} scalars up, {} "
             "down\nDigest: {}\n",
             summary.at("method").get<std::string>(), summary.at("rounds").get<int>(), fmt::join(predictors, ", "),
             mean_round_seconds(summary), with_commas(summary.at("scalars_up")),
             with_commas(summary.at("scalars_down")), summary.at("digest").get<std::string>());
}

std::string describe_comparison(const std::vector<Json>& summaries) {
  std::vector<std::vector<Json>> methods;
  for (const Json& summary : summaries) {
    auto runs =
        std::ranges::find_if(methods, [&](const auto& r) { return r.front().at("method") == summary.at("method"); });
    if (runs == methods.end()) runs = methods.emplace(methods.end());
    runs->push_back(summary);
  }
  const std::vector<Figure> figures = figures_in(summaries);
  std::vector<std::string> headings{"method", ">seeds", ">accuracy %"};
  for (const Figure& figure : figures) headings.emplace_back(figure.heading);
  headings.insert(headings.end(), {">scalars up", ">scalars down", ">s a round"});
  Table table(headings);
  for (const std::vector<Json>& runs : methods) {
    std::vector<double> seconds(runs.size());
    std::ranges::transform(runs, seconds.begin(), mean_round_seconds);
    std::vector<std::string> cells{runs.front().at("method"), std::to_string(runs.size()),
                                   percent_spread(column(runs, "accuracy"))};
    for (const Figure& figure : figures) cells.push_back(percent_spread(column(runs, figure.key)));
    cells.insert(cells.end(),
                 {with_commas(std::llround(mean(column(runs, "scalars_up")))),
                  with_commas(std::llround(mean(column(runs, "scalars_down")))), fmt::format("{:.2f}", mean(seconds))});
    table.add(cells);
  }
  table.add({"(majority guess)", std::to_string(methods.front().size()),
             percent_spread(column(methods.front(), "majority_accuracy"))});
  return table.text() + describe_predictors(methods) +
         "\nAccuracy is the last round's on test data: the mean over seeds ± their standard deviation.\n";
}

}  // namespace medley
