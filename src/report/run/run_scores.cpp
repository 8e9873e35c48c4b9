// The sections about how well a run's models predict.
#include <algorithm>
#include <cmath>
#include <span>

#include "report/curves.h"
#include "report/measures.h"
#include "report/run/gain.h"
#include "report/run/run_sections.h"
#include "report/wording.h"

namespace medley::report {
namespace {

Html predictors_card(const std::vector<LoggedRound>& evaluated) {
  LineChart chart{.x_title = "round"};
  if (evaluated.empty()) return {};
  for (const auto& [name, accuracy] : evaluated.back().line.scores.test.by_predictor) {
    const auto figure = [&](const RoundMetrics& line) { return value_of(line.scores.test.by_predictor, name); };
    chart.series.push_back({name, static_cast<int>(chart.series.size() % kPalette), by_round(evaluated, figure)});
  }
  if (chart.series.size() < 2) return {};
  return card("By predictor", draw(chart), "The ways in which a client can classify. The first is the method's own.");
}

Html client_accuracy_cards(const RunFiles& run) {
  constexpr size_t kMostShown = 24;
  std::vector<Bar> bars;
  std::vector<double> accuracies;
  for (const ClientResult& client : run.summary.clients) {
    const std::optional accuracy = client.scores.test.accuracy;
    if (!accuracy) continue;
    const std::optional guess = client.majority_accuracy;
    accuracies.push_back(*accuracy);
    bars.push_back({.label = fmt::format("{} · {}", run.info.client_label(client.id), client.model),
                    .value = *accuracy,
                    .text = percent(accuracy),
                    .colour = accuracy > guess ? 0 : kLoss,
                    .mark = guess});
  }
  const char* caption = "The upright line is the client's majority guess. A red bar does not pass it.";
  if (bars.size() <= kMostShown) return card("Test accuracy", draw(bars, {0, 1}), caption);
  std::ranges::stable_sort(bars, {}, &Bar::value);
  bars.resize(kMostShown);
  return card(fmt::format("The {} lowest test accuracies", kMostShown), draw(bars, {0, 1}), caption) +
         card("All clients", draw(LineChart{.x_title = "clients, from the lowest accuracy to the highest",
                                            .x = Scale::kShares,
                                            .series = {{.points = in_order(accuracies)}}}));
}

Html gain_card(const RunFiles& run) {
  constexpr size_t kMostShown = 100;
  std::vector<std::pair<double, std::vector<std::string>>> rows;
  for (const ClientResult& client : run.summary.clients) {
    const std::optional joined = client.scores.test.accuracy;
    const std::optional alone = accuracy_alone(client.scores);
    if (!joined || !alone) continue;
    rows.push_back({*joined - *alone,
                    {run.info.client_label(client.id), percent_cell(alone), percent_cell(joined),
                     fmt::format("{:+.1f}", 100 * (*joined - *alone))}});
  }
  if (rows.empty()) return {};
  std::ranges::stable_sort(rows, {}, [](const auto& row) { return row.first; });
  Table table({"client", ">alone %", ">joined %", ">gain"});
  for (const auto& [gain, cells] : std::span(rows).first(std::min(kMostShown, rows.size()))) table.add(cells);
  return card("What each would have had alone", as_html(table),
              fmt::format("Test accuracy, from the smallest gain up.{}",
                          rows.size() > kMostShown ? " summary.json has the other clients." : ""));
}

Html measures_card(const RunSummary& summary) {
  const std::optional<BestRound>& best = summary.best_round;
  std::vector<std::string> headings{"%", ">test"};
  const bool validated = summary.scores.validation.accuracy.has_value();
  if (validated) headings.emplace_back(">validation");
  if (best) headings.push_back(fmt::format(">test, round {}", best->round));
  Table table(headings);
  const auto add = [&](const Measure& measure) {
    if (!measure.in(summary.scores)) return;
    std::vector<std::string> cells{measure.words_for(summary.positive_class), percent_cell(measure.in(summary.scores))};
    if (validated) cells.push_back(percent_cell(measure.in(summary.scores.validation)));
    if (best) cells.push_back(percent_cell(measure.in(best->test)));
    table.add(cells);
  };
  add(kAccuracy);
  std::ranges::for_each(kFurtherMeasures, add);
  if (table.rows().size() <= 2) return {};
  return card("After the last round", as_html(table),
              "Balanced accuracy and macro F1 weigh every class alike, however rare. Calibration error is the gap "
              "between confidence and accuracy, so lower is better.");
}

}  // namespace

Section learning_section(const RunFiles& run) {
  const std::vector<LoggedRound>& evaluated = run.history.evaluated;
  const std::vector<Level> guess{{"majority guess", kGrey, run.summary.majority_accuracy}};
  LineChart rounds{.x_title = "round", .series = {{"test", 0, by_round(evaluated, kAccuracy)}}, .levels = guess};
  for (const Measure& other : kOtherSets) {
    rounds.series.push_back({other.words, static_cast<int>(rounds.series.size()), by_round(evaluated, other)});
  }
  Html cards = card("Accuracy by round", draw(rounds));
  if (run.setting("method.name") != "local") {
    cards += card("Accuracy against traffic", draw(LineChart{.x_title = "bytes sent so far, up and down",
                                                             .x = Scale::kBytes,
                                                             .series = {{"test", 0, by_bytes(evaluated, kAccuracy)}},
                                                             .levels = guess}));
  }
  return {"Learning", side_by_side(cards + predictors_card(evaluated))};
}

Section clients_section(const RunFiles& run) {
  return {"Clients", side_by_side((run.finished() ? client_accuracy_cards(run) + gain_card(run) : Html()) +
                                  class_mix_card(run.info))};
}

Section classes_section(const RunFiles& run) {
  const Confusion confusion = run.confusion();
  return {"Classes",
          side_by_side(confusion_card("Confusion matrix", confusion, run.info) + mistakes_card(confusion, run.info))};
}

Section measures_section(const RunFiles& run) {
  if (!run.finished()) return {};
  return {"Other measures", side_by_side(measures_card(run.summary) +
                                         calibration_card({{"test", 0, reliability_curve(run.summary.reliability)}}))};
}

}  // namespace medley::report
