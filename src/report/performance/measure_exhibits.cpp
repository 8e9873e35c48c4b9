#include <algorithm>
#include <cmath>

#include "core/text.h"
#include "report/figures/plots.h"
#include "report/measures.h"
#include "report/performance/exhibits.h"
#include "report/wording.h"

namespace medley {
namespace report {
namespace {

using PerformanceRows = std::vector<PerformanceRow>;
constexpr size_t kMostRowsShown = 80;

PerformanceRows rows_in_scope(const Performance& performance, std::string_view scope) {
  PerformanceRows rows;
  std::ranges::copy_if(performance.rows, std::back_inserter(rows),
                       [&](const PerformanceRow& row) { return row.scope == scope; });
  return rows;
}

Table long_table(const PerformanceRows& rows) {
  Table table({"name", "output", ">samples", ">events", "measure", ">value", ">low", ">high"});
  for (const PerformanceRow& row : rows) {
    const std::string events = row.events ? std::to_string(*row.events) : "";
    for (const auto& [measure, interval] : row.measures) {
      table.add({row.name.empty() ? row.scope : row.name, row.output, std::to_string(row.samples), events, measure,
                 full_cell(interval.value), full_cell(interval.low), full_cell(interval.high)});
    }
  }
  return table;
}

std::optional<Interval> measure_in(const PerformanceRow& row, std::string_view name) {
  const auto found = std::ranges::find(row.measures, name, &std::pair<std::string, Interval>::first);
  return found == row.measures.end() ? std::nullopt : std::optional(found->second);
}

std::string label_for(const PerformanceRow& row, bool with_output) {
  if (row.name.empty()) return with_output ? row.output : "all";
  return with_output ? fmt::format("{} [{}]", row.name, row.output) : row.name;
}

// A row for each, and a column for each of the chief measures.
Table wide_table(const PerformanceRows& rows, const std::string& heading, bool with_output) {
  Names measures{"accuracy",
                 "auc",
                 "c_index",
                 "r2",
                 "rmse",
                 "mae",
                 "mean_residual",
                 "sensitivity",
                 "specificity",
                 "calibration_slope",
                 "calibration_intercept"};
  std::erase_if(measures, [&](const std::string& name) {
    return std::ranges::none_of(rows, [&](const PerformanceRow& row) { return measure_in(row, name).has_value(); });
  });
  const bool events = std::ranges::any_of(rows, [](const PerformanceRow& row) { return row.events.has_value(); });
  Names headings{heading, ">samples"};
  if (events) headings.emplace_back(">events");
  for (const std::string& name : measures) headings.push_back('>' + words_for_measure(name));
  Table table(headings);
  for (const PerformanceRow& row : std::span(rows).first(std::min(rows.size(), kMostRowsShown))) {
    Names cells{label_for(row, with_output), with_commas(row.samples)};
    if (events) cells.push_back(with_commas(row.events.value_or(0)));
    for (const std::string& name : measures) {
      const std::optional<Interval> found = measure_in(row, name);
      cells.push_back(found ? in_words(*found) : "–");
    }
    table.add(cells);
  }
  return table;
}

Table overall_table(const PerformanceRows& overall) {
  if (overall.size() != 1) return wide_table(overall, "label", true);
  Table table({"measure", ">value (95% interval)"});
  table.add({"test samples", with_commas(overall[0].samples)});
  if (const std::optional<int64_t> events = overall[0].events) table.add({"events", with_commas(*events)});
  for (const auto& [name, interval] : overall[0].measures) table.add({words_for_measure(name), in_words(interval)});
  return table;
}

std::string overall_caption(const Performance& performance, size_t outputs) {
  if (performance.thresholds().empty() || performance.round == 0) return "";
  return fmt::format(
      "This AUC ranks the samples of all sites together, so their different prevalences count too. Sensitivity and "
      "specificity are at the threshold.{}",
      outputs > 1 ? " The file has each label's threshold, predictive values and Brier score." : "");
}

void add_breakdown(const Performance& performance, const std::string& scope, Exhibits& all) {
  const PerformanceRows overall = rows_in_scope(performance, PerformanceRow::kAll);
  const PerformanceRows rows = rows_in_scope(performance, scope);
  if (rows.empty() || overall.empty()) return;
  const bool several = overall.size() > 1;
  Exhibit exhibit{.name = scope + 's',
                  .title = "By " + scope,
                  .caption = rows.size() > kMostRowsShown
                                 ? fmt::format("The first {} rows are shown, and the file has all.", kMostRowsShown)
                                 : "",
                  .numbers = long_table(rows),
                  .shown = wide_table(rows, scope, several),
                  .wide = true};
  for (const char* name : {"auc", "c_index", "rmse", "accuracy"}) {
    const std::optional<Interval> whole = measure_in(overall[0], name);
    if (several || !whole || !exhibit.figure.empty()) continue;
    ForestPlot plot{.x_title = words_for_measure(name) + " (95% interval)", .reference = whole->value};
    for (const PerformanceRow& row : std::span(rows).first(std::min(rows.size(), kMostRowsShown))) {
      if (const std::optional<Interval> own = measure_in(row, name)) plot.rows.emplace_back(row.name, *own);
    }
    plot.rows.emplace_back(overall[0].name.empty() ? "all" : overall[0].name, *whole);
    exhibit.figure = as_svg(plot);
  }
  all.push_back(std::move(exhibit));
}

std::string p_in_words(Figure p) {
  if (!p) return "–";
  return *p < 0.001 ? "<0.001" : fmt::format("{:.3f}", *p);
}

}  // namespace

std::string full_cell(Figure value) { return value ? fmt::format("{:.10g}", *value) : ""; }

Exhibits measure_exhibits(const Performance& performance) {
  const PerformanceRows overall = rows_in_scope(performance, PerformanceRow::kAll);
  if (overall.empty()) return {};
  Exhibits all{{.name = "measures",
                .title = overall.size() == 1 ? "Measures for " + overall[0].output : "Measures for each label",
                .caption = overall_caption(performance, overall.size()),
                .numbers = long_table(overall),
                .shown = overall_table(overall),
                .wide = overall.size() > 1}};
  add_breakdown(performance, PerformanceRow::kSubgroup, all);
  add_breakdown(performance, PerformanceRow::kSite, all);
  return all;
}

Exhibits coefficient_exhibits(const Coefficients& coefficients) {
  const bool cox = coefficients.task == "survival";
  const bool ratios = coefficients.task != "regression";
  const std::string ratio = cox ? "hazard ratio" : "odds ratio";
  const std::string what = ratios ? ratio : "coefficient";
  std::string column = what;
  std::ranges::replace(column, ' ', '_');
  Names headings{"term", '>' + column, ">low", ">high", ">p"};
  Names words{"term", fmt::format(">{} (95% interval)", what), ">p"};
  if (cox) {
    headings.emplace_back(">proportional_hazards_p");
    words.emplace_back(">p against proportional hazards");
  }
  Table numbers(headings);
  Table shown(words);
  ForestPlot plot{.x_title = what + " (95% interval)", .reference = ratios ? 1 : 0, .logarithmic = ratios};
  for (const Coefficient& row : coefficients.rows) {
    Interval found = row.estimate.value_or(Interval());
    if (ratios) found = {std::exp(found.value), std::exp(found.low.value_or(0)), std::exp(found.high.value_or(0))};
    Names cells{row.term, "", "", "", full_cell(row.p), full_cell(row.hazards_p)};
    if (row.estimate)
      std::ranges::copy(Names{full_cell(found.value), full_cell(found.low), full_cell(found.high)}, cells.begin() + 1);
    cells.resize(headings.size());
    numbers.add(cells);
    if (shown.rows().size() > kMostRowsShown) continue;
    cells = {row.term, row.estimate ? in_words(found) : "–", p_in_words(row.p), p_in_words(row.hazards_p)};
    cells.resize(words.size());
    shown.add(cells);
    if (row.estimate) plot.rows.emplace_back(row.term, found);
  }
  std::string caption = fmt::to_string(fmt::join(coefficients.notes, " "));
  if (coefficients.rows.size() > kMostRowsShown)
    caption += fmt::format(" The first {} terms are shown, and the file has all.", kMostRowsShown);
  return {{.name = column + 's',
           .title = capitalised(what) + 's',
           .caption = caption,
           .figure = as_svg(plot),
           .numbers = numbers,
           .shown = shown,
           .wide = true}};
}

}  // namespace report

std::string describe_performance(const Performance& performance) {
  std::string text;
  for (const report::Exhibit& exhibit : report::measure_exhibits(performance)) {
    // A run has a table of its clients already.
    if (exhibit.shown && (exhibit.name != "sites" || performance.round == 0))
      text += fmt::format("\n{}\n{}{}", printable(exhibit.title), exhibit.shown->text(),
                          exhibit.caption.empty() ? "" : exhibit.caption + '\n');
  }
  for (const std::string& caveat : performance.caveats) text += caveat + '\n';
  return text;
}

}  // namespace medley
