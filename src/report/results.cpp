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

// The values that the runs have under a key, leaving out nulls.
std::vector<double> column(const std::vector<Json>& runs, const char* key) {
  std::vector<double> values;
  for (const Json& run : runs) {
    if (!run.at(key).is_null()) values.push_back(run.at(key));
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

}  // namespace

std::string describe_run(const Json& summary) {
  const bool validated = !summary.at("validation_accuracy").is_null();
  std::vector<std::string> headings{">client", "model", ">train", ">test", ">accuracy %", ">majority guess %"};
  if (validated) headings.emplace_back(">validation %");
  Table table(headings);
  const auto add = [&](std::string name, std::string model, int64_t train, int64_t test, const Json& scores) {
    table.add({std::move(name), std::move(model), with_commas(train), with_commas(test), percent(scores.at("accuracy")),
               percent(scores.at("majority_accuracy")), percent(scores.at("validation_accuracy"))});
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
  return table.text() + fmt::format(
                            "\n{} after round {}, accuracy % by predictor: {}\nA round: {:.2f} s, {} scalars up, {} "
                            "down\nDigest: {}\n",
                            summary.at("method").get<std::string>(), summary.at("rounds").get<int>(),
                            fmt::join(predictors, ", "), mean_round_seconds(summary),
                            with_commas(summary.at("scalars_up")), with_commas(summary.at("scalars_down")),
                            summary.at("digest").get<std::string>());
}

std::string describe_comparison(const std::vector<Json>& summaries) {
  std::vector<std::vector<Json>> methods;
  for (const Json& summary : summaries) {
    auto runs =
        std::ranges::find_if(methods, [&](const auto& r) { return r.front().at("method") == summary.at("method"); });
    if (runs == methods.end()) runs = methods.emplace(methods.end());
    runs->push_back(summary);
  }
  const bool validated = !column(summaries, "validation_accuracy").empty();
  std::vector<std::string> headings{"method", ">seeds", ">accuracy %", ">scalars up", ">scalars down", ">s a round"};
  if (validated) headings.emplace_back(">validation %");
  Table table(headings);
  for (const std::vector<Json>& runs : methods) {
    std::vector<double> seconds(runs.size());
    std::ranges::transform(runs, seconds.begin(), mean_round_seconds);
    table.add({runs.front().at("method"), std::to_string(runs.size()), percent_spread(column(runs, "accuracy")),
               with_commas(std::llround(mean(column(runs, "scalars_up")))),
               with_commas(std::llround(mean(column(runs, "scalars_down")))), fmt::format("{:.2f}", mean(seconds)),
               percent_spread(column(runs, "validation_accuracy"))});
  }
  table.add({"(majority guess)", std::to_string(methods.front().size()),
             percent_spread(column(methods.front(), "majority_accuracy"))});
  return table.text() +
         "\nAccuracy is the last round's on test data: the mean over seeds ± their standard deviation.\n";
}

}  // namespace medley
