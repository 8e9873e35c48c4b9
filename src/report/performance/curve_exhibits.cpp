#include <algorithm>
#include <cmath>

#include "core/statistics.h"
#include "core/text.h"
#include "report/figures/plots.h"
#include "report/measures.h"
#include "report/performance/exhibits.h"

namespace medley::report {
namespace {

constexpr std::pair<double, double> kUnitRange{0, 1};

Trace guide(std::string name, CurvePoint from, CurvePoint to) {
  return {std::move(name), {from, to}, Trace::Style::kGuide};
}

// The points of some curves, each under its name in a column of this heading.
Table points_table(const std::string& heading, const Named<Curve>& curves, const std::string& x, const std::string& y) {
  const CurvePoint like = curves.front().second.empty() ? CurvePoint() : curves.front().second.back();
  Named<Figure CurvePoint::*> further{{">low", &CurvePoint::low},
                                      {">high", &CurvePoint::high},
                                      {">samples", &CurvePoint::samples},
                                      {">threshold", &CurvePoint::threshold}};
  std::erase_if(further, [&](const auto& column) { return !(like.*column.second); });
  Names headings{heading, '>' + x, '>' + y};
  for (const auto& [name, member] : further) headings.push_back(name);
  Table table(headings);
  for (const auto& [name, curve] : curves) {
    for (const CurvePoint& point : curve) {
      Names cells{name, full_cell(point.x), full_cell(point.y)};
      for (const auto& [unused, member] : further) cells.push_back(full_cell(point.*member));
      table.add(cells);
    }
  }
  return table;
}

class RiskExhibits {
 public:
  explicit RiskExhibits(std::vector<PerformanceRow> rows) : rows_(std::move(rows)), one_(rows_.size() == 1) {}

  Exhibits all() const { return {roc(), precision_recall(), calibration(), decision_curve()}; }

 private:
  static constexpr size_t kMostDrawn = 7;

  Named<Curve> curves_named(const char* name) const {
    Named<Curve> curves;
    for (const PerformanceRow& row : rows_) curves.emplace_back(row.output, value_of(row.curves, name));
    return curves;
  }

  // Each output's curve, named with one of its measures.
  std::vector<Trace> traces(const char* curve, const char* measure, Trace::Style style = Trace::Style::kLine) const {
    std::vector<Trace> all;
    for (const PerformanceRow& row : std::span(rows_).first(std::min(rows_.size(), kMostDrawn))) {
      const bool known = std::ranges::count(row.measures, measure, &std::pair<std::string, Interval>::first) > 0;
      const std::string figure =
          known ? fmt::format("{} {}", words_for_measure(measure), in_words(value_of(row.measures, measure)))
                : "the model";
      all.push_back({one_ ? figure : row.output, value_of(row.curves, curve), style});
    }
    return all;
  }

  std::string with_limit(const std::string& caption) const {
    return rows_.size() > kMostDrawn
               ? fmt::format("{} The first {} labels are drawn, and the table has all.", caption, kMostDrawn)
               : caption;
  }
  double prevalence() const {
    return static_cast<double>(rows_[0].events.value_or(0)) / static_cast<double>(rows_[0].samples);
  }

  Exhibit roc() const {
    Plot plot{"1 − specificity", "sensitivity", traces("roc", "auc"), kUnitRange, kUnitRange};
    plot.traces.push_back(guide("", {0, 0}, {1, 1}));
    const auto measure = [&](const char* name) { return value_of(rows_[0].measures, name).value; };
    if (one_)
      plot.traces.push_back({fmt::format("threshold {:.3f}", measure("threshold")),
                             {{1 - measure("specificity"), measure("sensitivity")}},
                             Trace::Style::kWhiskers});
    return {"roc", "ROC curve", with_limit("The dashed line is chance."), as_svg(plot),
            points_table("output", curves_named("roc"), "false_positive_rate", "sensitivity")};
  }

  Exhibit precision_recall() const {
    Plot plot{"recall (sensitivity)", "precision (positive predictive value)",
              traces("precision_recall", "average_precision"), kUnitRange, kUnitRange};
    if (one_) plot.traces.push_back(guide("prevalence", {0, prevalence()}, {1, prevalence()}));
    return {"precision_recall", "Precision and recall", with_limit("Each point is one threshold."), as_svg(plot),
            points_table("output", curves_named("precision_recall"), "recall", "precision")};
  }

  Exhibit calibration() const {
    Plot plot{"predicted risk", "observed share",
              traces("calibration", "calibration_slope", one_ ? Trace::Style::kWhiskers : Trace::Style::kLine)};
    double top = 0.01;
    for (const Trace& trace : plot.traces) {
      for (const CurvePoint& point : trace.points) top = std::max({top, point.x, point.high.value_or(0)});
    }
    top = std::min(1.0, 1.05 * top);
    plot.x = plot.y = std::pair(0.0, top);
    plot.traces.push_back(guide("ideal", {0, 0}, {top, top}));
    return {"calibration", "Calibration",
            with_limit(
                "Samples are grouped by their predicted risk. A slope below 1 means that the risks are too extreme."),
            as_svg(plot), points_table("output", curves_named("calibration"), "predicted", "observed")};
  }

  Exhibit decision_curve() const {
    Plot plot{"threshold risk", "net benefit", traces("net_benefit", ""), kUnitRange};
    double top = 0.01;
    Table table({"output", ">threshold", ">net_benefit", ">treat_all"});
    for (const PerformanceRow& row : rows_) {
      const Curve model = value_of(row.curves, "net_benefit");
      const Curve everybody = value_of(row.curves, "treat_all");
      for (size_t i = 0; i < std::min(model.size(), everybody.size()); ++i) {
        table.add({row.output, full_cell(model[i].x), full_cell(model[i].y), full_cell(everybody[i].y)});
        top = std::max({top, model[i].y, everybody[i].y});
      }
    }
    plot.y = std::pair(-top / 8, 1.05 * top);
    if (one_) plot.traces.push_back({"treat all", value_of(rows_[0].curves, "treat_all")});
    plot.traces.push_back(guide("treat none", {0, 0}, {1, 0}));
    return {"decision_curve", "Decision curve",
            with_limit(
                "The model is worth acting on at the thresholds where it lies above treating all and treating none."),
            as_svg(plot), table};
  }

  std::vector<PerformanceRow> rows_;
  bool one_;
};

Exhibits residual_exhibits(const PerformanceRow& row) {
  const Curve residuals = value_of(row.curves, "residuals");
  const Curve histogram = value_of(row.curves, "histogram");
  if (residuals.empty() || histogram.empty()) return {};
  const Plot by_prediction{"predicted " + row.output,
                           "residual (observed − predicted)",
                           {{"mean ± one standard deviation", residuals, Trace::Style::kWhiskers},
                            guide("", {residuals.front().x, 0}, {residuals.back().x, 0})}};
  const Plot counts{.x_title = "residual (observed − predicted)",
                    .y_title = "test samples",
                    .traces = {{"", histogram, Trace::Style::kBars}},
                    .y = std::pair(0.0, 1.05 * std::ranges::max(histogram, {}, &CurvePoint::y).y)};
  return {{"residuals", "Residuals by prediction",
           "A trend means that the model is biased there, and a widening that its errors grow.", as_svg(by_prediction),
           points_table("output", {{row.output, residuals}}, "predicted", "mean_residual")},
          {"residual_histogram", "Distribution of the residuals", "The outer bars take in all that lies beyond.",
           as_svg(counts), points_table("output", {{row.output, histogram}}, "residual", "samples")}};
}

Exhibits survival_exhibits(const PerformanceRow& row) {
  Plot plot{.x_title = "time", .y_title = "share without an event", .y = kUnitRange};
  double longest = 0;
  for (const auto& [name, curve] : row.curves) {
    plot.traces.push_back({name + " risk", curve, Trace::Style::kSteps});
    for (const CurvePoint& point : curve) longest = std::max(longest, point.x);
  }
  if (longest <= 0) return {};
  plot.x = std::pair(0.0, longest);
  const double step = round_step_above(longest / 6);
  Names headings{"at risk at time"};
  for (int i = 0; i * step <= longest; ++i) headings.push_back(fmt::format(">{:g}", i * step));
  Table at_risk(headings);
  for (const auto& [name, curve] : row.curves) {
    Names cells{name + " risk"};
    for (int i = 0; i * step <= longest; ++i) {
      const auto next = std::ranges::lower_bound(curve, i * step * (1 - 1e-12), {}, &CurvePoint::x);
      cells.push_back(with_commas(next == curve.end() ? 0 : std::llround(next->samples.value_or(0))));
    }
    at_risk.add(cells);
  }
  return {{"kaplan_meier", "Kaplan-Meier curves by risk group",
           "The groups are thirds of the predicted risk, and the bands are 95% intervals.", as_svg(plot),
           points_table("risk_group", row.curves, "time", "survival"), at_risk}};
}

}  // namespace

Exhibits curve_exhibits(const Performance& performance) {
  std::vector<PerformanceRow> rows;
  std::ranges::copy_if(performance.rows, std::back_inserter(rows),
                       [](const PerformanceRow& row) { return !row.curves.empty(); });
  if (rows.empty()) return {};
  if (performance.task == "regression") return residual_exhibits(rows.front());
  if (performance.task == "survival") return survival_exhibits(rows.front());
  return RiskExhibits(std::move(rows)).all();
}

}  // namespace medley::report
