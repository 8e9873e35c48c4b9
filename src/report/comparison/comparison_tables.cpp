#include "report/comparison/comparison_tables.h"

#include <algorithm>
#include <cmath>

#include "core/text.h"
#include "report/comparison/paper_table.h"
#include "report/comparison/tuning.h"
#include "report/run/run_text.h"
#include "report/table_formats.h"
#include "report/wording.h"

namespace medley::report {
namespace {

using Cells = std::vector<std::string>;

constexpr const char* kGuess = "(majority guess)";

Cells operator+(Cells first, const Cells& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Cells varied_keys(const Comparison& comparison) {
  Cells keys;
  for (const auto& [key, value] : comparison.groups.front().shared) keys.push_back(key);
  return keys;
}

Cells varied_values(const Group& group) {
  Cells values;
  for (const auto& [key, value] : group.shared) values.push_back(value);
  return values;
}

bool any_arm_has(const Comparison& comparison, const Measure& measure) {
  return std::ranges::any_of(comparison.groups, [&](const Group& group) {
    return std::ranges::any_of(group.arms, [&](const Arm& arm) { return arm.figure(measure).has_value(); });
  });
}

// The majority guess is known only by its accuracy, which is the same in every round.
bool ranks_by_accuracy(const Basis& basis) { return std::string_view(basis.measure.name) == kAccuracy.name; }

// Validation is of the round whose test score is shown.
std::optional<Estimate> shown_figure(const Arm& arm, const Measure& measure, const Basis& basis) {
  if (!basis.best_round || measure.set != &Scores::validation) return arm.figure(measure);
  return arm.over_trials(&Trial::validation);
}

// "validation", or "corrupted, last round".
std::string heading_for(const Measure& measure, const Comparison& comparison) {
  if (!comparison.basis.best_round) return measure.words;
  if (measure.set != &Scores::validation) return fmt::format("{}, last round", measure.words);
  const std::vector<Trial>& trials = comparison.groups.front().fullest().trials;
  const std::string by = trials.empty() ? "" : trials.front().summary.best_round.value_or(BestRound()).by;
  return by.empty() || by == kAccuracy.name ? measure.words : "validation " + words_for_measure(by);
}

std::string seeds_of(const Arm& arm) {
  const auto finished = static_cast<int>(arm.trials.size());
  return finished == arm.planned ? std::to_string(finished) : fmt::format("{} of {}", finished, arm.planned);
}

Cells cost_cells(const Arm& arm) {
  const auto whole = [](const std::optional<Estimate>& figure, std::string (*spell)(int64_t)) {
    return figure ? spell(std::llround(figure->mean)) : "-";
  };
  const std::optional seconds = arm.round_seconds();
  return {whole(arm.figure(&Traffic::scalars_up), with_commas), whole(arm.figure(&Traffic::scalars_down), with_commas),
          whole(arm.traffic(), human_bytes), seconds ? fmt::format("{:.2f}", seconds->mean) : "-"};
}

std::string plain(double number) { return fmt::format("{:.12g}", number); }
std::string plain_mean(const std::optional<Estimate>& figure) { return figure ? plain(figure->mean) : ""; }

// The mean and the two ends of its interval.
Cells plain_interval(const std::optional<Estimate>& figure) {
  if (!figure || figure->trials < 2) return {plain_mean(figure), "", ""};
  return {plain(figure->mean), plain(figure->low()), plain(figure->high())};
}

Cells plain_score(const Basis& basis, const std::optional<Estimate>& score) {
  return Cells{basis.measure.name, basis.best_round ? "best" : "last", std::to_string(score ? score->trials : 0)} +
         plain_interval(score) + Cells{score && score->trials > 1 ? plain(score->deviation) : ""};
}

std::string for_terminal(const Comparison& comparison) {
  std::vector<PredictorRows> predictors;
  for (const Group& group : comparison.groups) {
    for (const Arm& arm : group.arms) {
      if (arm.trials.empty() || std::ranges::count(group.contenders(), &arm) == 0) continue;
      PredictorRows& rows = predictors.emplace_back(arm.label());
      if (!group.shared.empty()) rows.label += ", " + in_words(group.shared);
      for (const Trial& trial : arm.trials) rows.summaries.push_back(&trial.summary);
    }
  }
  std::string text =
      results_table(comparison).text() + describe_predictors(predictors) + '\n' + results_caption(comparison) + '\n';
  for (const std::string& note : comparison.caveats() + comparison.unlike_defaults()) text += printable(note) + '\n';
  if (const std::optional<Table> chosen = chosen_settings(comparison)) text += '\n' + chosen->text();
  if (comparison.groups.size() == 1 && comparison.basis.baseline == kBaseline) return text;
  return fmt::format("{}\n{}Stars mark a difference from {} by a paired test.\n", text, paper_table(comparison).text(),
                     printable(comparison.basis.baseline));
}

// The caption and the caveats, each on a line of its own.
Cells remarks(const Comparison& comparison) {
  Cells lines = Cells{results_caption(comparison)} + comparison.caveats();
  for (std::string& line : lines) {
    std::ranges::replace(line, '\n', ' ');
    line = printable(line);
  }
  return lines;
}

}  // namespace

Table results_table(const Comparison& comparison) {
  const Basis& basis = comparison.basis;
  std::vector<Measure> further;
  if (!ranks_by_accuracy(basis) && comparison.classifies) further.push_back(kAccuracy);
  for (const Measure& other : kOtherSets) {
    if (any_arm_has(comparison, other) && std::string_view(other.name) != basis.measure.name) further.push_back(other);
  }
  Cells headings =
      varied_keys(comparison) + Cells{"method", ">seeds", fmt::format(">{} %", basis.words()), ">vs local"};
  for (const Measure& measure : further) headings.push_back(fmt::format(">{} %", heading_for(measure, comparison)));
  Table table(headings + Cells{">scalars up", ">scalars down", ">sent in all", ">s a round"});
  for (const Group& group : comparison.groups) {
    for (const Arm& arm : group.arms) {
      Cells cells{arm.label(), seeds_of(arm), percent_cell(arm.score()),
                  arm.is_baseline() ? "" : difference_cell(group.from_baseline(arm))};
      for (const Measure& measure : further) cells.push_back(percent_cell(shown_figure(arm, measure, basis)));
      table.add(varied_values(group) + cells + cost_cells(arm));
    }
    if (!comparison.classifies) continue;
    table.add(varied_values(group) + Cells{kGuess, seeds_of(group.fullest())} +
              Cells(ranks_by_accuracy(basis) ? 0 : 2) + Cells{percent_cell(group.majority_guess())});
  }
  return table;
}

std::string results_caption(const Comparison& comparison) {
  return fmt::format(
      "Scores are on test data, {}: the mean ± the standard deviation over seeds.\n"
      "\"vs local\" is the difference from training alone, paired by seed. Scalars are one round's.",
      comparison.basis.best_round ? "at the round that was best on validation data" : "after the last round");
}

Table results_data(const Comparison& comparison) {
  std::vector<Measure> further{kAccuracy};
  further.insert(further.end(), kFurtherMeasures.begin(), kFurtherMeasures.end());
  further.insert(further.end(), kOtherSets.begin(), kOtherSets.end());
  Cells headings = varied_keys(comparison) +
                   Cells{"method", "measure", "round", "seeds", "mean", "low", "high", "deviation"} +
                   Cells{"pairs", "difference", "difference_low", "difference_high"} +
                   Cells{"scalars_up", "scalars_down", "bytes_in_all", "round_seconds"};
  for (const Measure& measure : further) headings.emplace_back(measure.name);
  Table table(headings);
  for (const Group& group : comparison.groups) {
    for (const Arm& arm : group.arms) {
      const std::optional gap = group.from_baseline(arm);
      Cells cells = varied_values(group) + Cells{arm.label()} + plain_score(comparison.basis, arm.score()) +
                    Cells{gap ? std::to_string(gap->trials) : ""} + plain_interval(gap) +
                    Cells{plain_mean(arm.figure(&Traffic::scalars_up)), plain_mean(arm.figure(&Traffic::scalars_down)),
                          plain_mean(arm.traffic()), plain_mean(arm.round_seconds())};
      for (const Measure& measure : further) cells.push_back(plain_mean(shown_figure(arm, measure, comparison.basis)));
      table.add(cells);
    }
    if (comparison.classifies)
      table.add(varied_values(group) + Cells{kGuess} + plain_score(Basis(), group.majority_guess()));
  }
  return table;
}

Table clients_data(const Comparison& comparison) {
  Table table(varied_keys(comparison) + Cells{"method", "client", "name", "measure", "mean", "pairs", "difference",
                                              "difference_low", "difference_high"});
  for (const Group& group : comparison.groups) {
    for (const Arm& arm : group.arms) {
      std::map<int64_t, std::vector<double>> scores;
      for (const Trial& trial : arm.trials) {
        for (const auto& [client, score] : trial.client_scores) scores[client].push_back(score);
      }
      std::map<int64_t, Estimate> gaps;
      if (group.baseline() != nullptr && !arm.is_baseline()) gaps = client_differences(arm, *group.baseline());
      for (const auto& [client, values] : scores) {
        Cells cells = varied_values(group) + Cells{arm.label(), std::to_string(client), group.info.client_name(client),
                                                   comparison.basis.measure.name, plain_mean(estimate(values))};
        if (gaps.contains(client))
          cells = cells + Cells{std::to_string(gaps[client].trials)} + plain_interval(gaps[client]);
        table.add(cells);
      }
    }
  }
  return table;
}

std::vector<std::string> format_names() { return {"table", "csv", "markdown", "latex", "paper"}; }

std::string results_as(const Comparison& comparison, const std::string& format) {
  if (format == "table") return for_terminal(comparison);
  if (format == "csv") return as_csv(results_data(comparison));
  if (format == "paper") return as_latex(paper_table(comparison), printable(paper_caption(comparison)));
  const bool latex = format == "latex";
  std::string text = latex ? as_latex(results_table(comparison)) : as_markdown(results_table(comparison));
  for (const std::string& line : remarks(comparison)) {
    text += latex ? fmt::format("% {}\n", line) : fmt::format("\n{}\n", markdown_text(line));
  }
  return text;
}

}  // namespace medley::report
