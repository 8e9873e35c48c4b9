#include "report/run/other_tasks.h"

#include "core/text.h"
#include "report/curves.h"
#include "report/run/sample_counts.h"
#include "report/wording.h"

namespace medley::report {
namespace {

std::string figure_cell(Figure value) { return value ? in_words({*value}) : "–"; }

Figure headline_alone(const SetScores& scores) {
  const Named<Figure> measures = value_of(scores.measures_by_predictor, "alone");
  return measures.empty() ? std::nullopt : measures.front().second;
}

Table clients_table(const RunSummary& summary) {
  constexpr size_t kMostShown = 100;
  const SetScores& overall = summary.scores.test;
  const bool alone = headline_alone(overall).has_value();
  Names headings{"client", ">train", ">test"};
  for (const auto& [name, value] : overall.measures) headings.push_back('>' + words_for_measure(name));
  if (alone) headings.push_back(fmt::format(">{} alone", words_for_measure(overall.headline().first)));
  Table table(headings);
  const SampleCounts counts(summary);
  const auto add = [&](const ClientResult& client) {
    Names cells{client.name, counts.train_cell(client), counts.test_cell(client)};
    for (const auto& [name, value] : overall.measures)
      cells.push_back(figure_cell(value_of(client.scores.test.measures, name)));
    if (alone) cells.push_back(figure_cell(headline_alone(client.scores.test)));
    table.add(cells);
  };
  for (const ClientResult& client : summary.clients) {
    if (table.rows().size() <= kMostShown) add(client);
  }
  if (summary.clients.size() > kMostShown)
    table.add({fmt::format("{} more", with_commas(std::ssize(summary.clients) - kMostShown))});
  add(counts.all());
  return table;
}

Table predictors_table(const SetScores& scores) {
  Names headings{"predictor"};
  for (const auto& [name, value] : scores.measures_by_predictor.front().second)
    headings.push_back('>' + words_for_measure(name));
  Table table(headings);
  for (const auto& [predictor, measures] : scores.measures_by_predictor) {
    Names cells{predictor};
    for (const auto& [name, value] : measures) cells.push_back(figure_cell(value));
    table.add(cells);
  }
  return table;
}

Names sentences_on_joining(const RunSummary& summary) {
  const auto [name, joined] = summary.scores.test.headline();
  const Figure alone = headline_alone(summary.scores.test);
  if (!joined || !alone) return {};
  int64_t compared = 0;
  int64_t worse = 0;
  for (const ClientResult& client : summary.clients) {
    const Figure with = client.scores.test.headline().second;
    const Figure without = headline_alone(client.scores.test);
    compared += with && without ? 1 : 0;
    worse += with && without && *with < *without ? 1 : 0;
  }
  Names sentences{fmt::format("{} is {} with joining, and {} for the same learner on each client's own rows.",
                              capitalised(words_for_measure(name)), figure_cell(joined), figure_cell(alone))};
  if (compared > 0)
    sentences.push_back(
        fmt::format("It is lower with joining for {} of {}.", with_commas(worse), count_of(compared, "client")));
  return sentences;
}

}  // namespace

std::string describe_measures_by_client(const RunSummary& summary) {
  const SetScores& test = summary.scores.test;
  std::string text = clients_table(summary).text();
  if (test.measures_by_predictor.size() > 1) text += '\n' + predictors_table(test).text();
  text += fmt::format("\n{} after round {}: {}\n", summary.method, summary.rounds,
                      test.headline().second ? describe_headline(test)
                                             : "there is no score. Either nothing was tested, or a model has diverged");
  for (const std::string& sentence : sentences_on_joining(summary)) text += sentence + '\n';
  return text;
}

Verdict verdict_on_measures(const RunFiles& run) {
  const SetScores& test = run.summary.scores.test;
  const auto [name, value] = test.headline();
  const std::string method = run.setting("method.name");
  if (!value)
    return {.headline = fmt::format("{} ran for {}, and has no score on test data.", method,
                                    count_of(run.history.rounds, "round"))};
  Verdict verdict{.headline = fmt::format("{} reached {} on {}.", method, describe_headline(test),
                                          count_of(run.summary.test_samples, "test sample")),
                  .reasons = sentences_on_joining(run.summary)};
  if ((name == "r2" && *value <= 0) || (name == "c_index" && *value <= 0.5)) {
    verdict.tone = Verdict::Tone::kBad;
    verdict.headline +=
        name == "r2" ? " That is no better than predicting the mean." : " That is no better than chance.";
  }
  if (const Figure pooled = value_of(test.measures, "pooled_c_index")) {
    verdict.reasons.push_back(fmt::format(
        "That C-index compares patients within each client. Over all pairs, it is {}.", figure_cell(pooled)));
  }
  return verdict;
}

Section measures_by_round_section(const RunFiles& run) {
  const std::vector<LoggedRound>& evaluated = run.history.evaluated;
  if (evaluated.empty()) return {};
  const auto on = [&](SetScores Scores::* set) {
    return by_round(evaluated, [&](const RoundMetrics& line) { return (line.scores.*set).headline().second; });
  };
  const std::string words = capitalised(words_for_measure(evaluated.back().line.scores.test.headline().first));
  Html cards =
      card(words + " by round",
           draw(LineChart{.x_title = "round",
                          .y = Scale::kNumbers,
                          .series = {{"test", 0, on(&Scores::test)}, {"validation", 1, on(&Scores::validation)}}}));
  if (!run.finished()) return {"Learning", cards};
  const SetScores& test = run.summary.scores.test;
  if (test.measures_by_predictor.size() > 1)
    cards += card("By predictor", as_html(predictors_table(test)), "On test data. The first is the method's own.");
  return {"Learning", side_by_side(cards) + folded("By client", as_html(clients_table(run.summary)))};
}

}  // namespace medley::report
