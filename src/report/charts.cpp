#include "report/charts.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/statistics.h"
#include "core/text.h"

namespace medley::report {
namespace {

// The least and the greatest of some values.
struct Extent {
  double low = std::numeric_limits<double>::infinity();
  double high = -std::numeric_limits<double>::infinity();

  void cover(double value) {
    low = std::min(low, value);
    high = std::max(high, value);
  }
  /// Where a value lies, from 0 to 100.
  double place(double value) const { return high > low ? 100 * (value - low) / (high - low) : 50; }
};

class Axis {
 public:
  Axis(Scale scale, Extent values) : scale_(scale), extent_{linear(values.low), linear(values.high)} {
    if (extent_.high - extent_.low <= 1e-9 * std::abs(extent_.high)) {
      const double room = scale == Scale::kCounts ? 1 : std::max(0.01, 0.01 * std::abs(extent_.high));
      extent_ = {extent_.low - room, extent_.high + room};
    }
    if (scale == Scale::kShares)
      extent_ = {values.low < 0 ? extent_.low : std::max(extent_.low, 0.0), std::min(extent_.high, 1.0)};
    step_ = round_step((extent_.high - extent_.low) / 5);
    extent_.low = step_ * std::floor(extent_.low / step_ + 1e-9);
    if (scale != Scale::kCounts) extent_.high = step_ * std::ceil(extent_.high / step_ - 1e-9);
  }

  double place(double value) const { return extent_.place(linear(value)); }

  /// The place and the label of each tick.
  std::vector<std::pair<double, std::string>> ticks() const {
    std::vector<std::pair<double, std::string>> all;
    constexpr int kMostTicks = 12;
    for (int i = 0; i < kMostTicks && extent_.low + i * step_ <= extent_.high + 1e-6 * step_; ++i) {
      const double value = extent_.low + i * step_;
      all.emplace_back(extent_.place(value), label(std::abs(value) < 1e-6 * step_ ? 0 : value));
    }
    return all;
  }

 private:
  double linear(double value) const { return scale_ == Scale::kBytes ? std::log2(std::max(value, 1.0)) : value; }

  double round_step(double least) const {
    if (scale_ == Scale::kBytes) return std::ceil(least * 1.5);  // Its labels are long.
    return std::max(round_step_above(least), scale_ == Scale::kCounts ? 1.0 : 0.0);
  }

  std::string label(double value) const {
    switch (scale_) {
      case Scale::kCounts:
        return with_commas(std::llround(value));
      case Scale::kShares:
        return fmt::format("{:.4g}%", 100 * value);
      case Scale::kDifferences:
        return value == 0 ? "0" : fmt::format("{:+.4g}", 100 * value);
      case Scale::kBytes: {
        std::string text = human_bytes(std::llround(std::exp2(std::min(value, 62.0))));
        const size_t decimal = text.find(".0");
        return decimal == std::string::npos ? text : text.erase(decimal, 2);
      }
      default:
        return fmt::format("{:.4g}", value);
    }
  }

  Scale scale_;
  Extent extent_;
  double step_ = 1;
};

Html grid_of(const Axis& x, const Axis& y, const std::string& x_title) {
  Html grid;
  for (const auto& [place, label] : y.ticks()) {
    grid +=
        html(R"(<line x2="100%" y1="{0:.1f}%" y2="{0:.1f}%"/><text class="y" x="-7" y="{0:.1f}%" dy="4">{1}</text>)",
             100 - place, label);
  }
  for (const auto& [place, label] : x.ticks()) {
    grid += html(R"(<text class="x" x="{:.1f}%" y="100%" dy="19">{}</text>)", place, label);
  }
  return grid + html(R"(<text class="x" x="50%" y="100%" dy="38">{}</text>)", x_title);
}

Html path_of(const Series& series, const Axis& x, const Axis& y) {
  const auto corner = [&](const Point& point, double shift) {
    return fmt::format("{:.1f} {:.1f} ", x.place(point.x), 100 - y.place(point.y + shift));
  };
  std::string line;
  std::string band;
  for (const Point& point : series.points) line += corner(point, 0);
  if (std::ranges::any_of(series.points, [](const Point& point) { return point.above + point.below > 0; })) {
    for (const Point& point : series.points) band += corner(point, point.above);
    for (size_t i = series.points.size(); i-- > 0;) band += corner(series.points[i], -series.points[i].below);
  }
  return (band.empty() ? Html() : html(R"(<path class="c{} band" d="M{}Z"/>)", series.colour, band)) +
         html(R"(<path class="c{}{}" d="M{}"><title>{}</title></path>)", series.colour, series.dashed ? " dashed" : "",
              line, series.name);
}

// A dot at the end of a line, or at each of a few points.
Html dots_of(const Series& series, const Axis& x, const Axis& y) {
  constexpr size_t kFew = 15;
  Html dots;
  for (size_t i = series.points.size() > kFew ? series.points.size() - 1 : 0; i < series.points.size(); ++i) {
    dots += html(R"(<circle class="c{}" cx="{:.1f}%" cy="{:.1f}%" r="2.5"/>)", series.colour,
                 x.place(series.points[i].x), 100 - y.place(series.points[i].y));
  }
  return dots;
}

Html row_of(const std::string& label, const Html& middle, const std::string& text) {
  return html("<span title=\"{0}\">{0}</span>{1}<span>{2}</span>\n", label, middle, text);
}

Html rows_of(const Html& rows) { return rows.empty() ? rows : html(R"(<div class="rows">{}</div>)", rows); }

Html cell_of(std::optional<double> share, bool numbers) {
  if (!share) return html("<td class=none></td>");
  const int64_t whole = std::llround(100 * *share);
  if (*share == 0) return html("<td></td>");
  const std::string text = whole == 0 ? "·" : std::to_string(whole);
  return html(R"(<td style="--v:{}"{}>{}</td>)", whole, whole > 60 ? " class=deep" : "", numbers ? text : "");
}

}  // namespace

Html legend_entry(std::string_view name, int colour, bool dashed) {
  return html(R"(<span class="c{}{}">{}</span>)", colour, dashed ? " dashed" : "", name);
}

Html legend(const Html& entries) { return entries.empty() ? entries : html(R"(<p class="legend">{}</p>)", entries); }

Html draw(const LineChart& chart) {
  Extent across;
  Extent up;
  for (const Series& series : chart.series) {
    for (const Point& point : series.points) {
      across.cover(point.x);
      up.cover(point.y - point.below);
      up.cover(point.y + point.above);
    }
  }
  if (across.low > across.high) return {};
  for (const Level& level : chart.levels) up.cover(level.y.value_or(up.low));
  const Axis x(chart.x, across);
  const Axis y(chart.y, up);

  Html entries;
  Html paths;
  Html dots;
  for (const Series& series : chart.series) {
    if (series.points.empty()) continue;
    if (!series.name.empty()) entries += legend_entry(series.name, series.colour, series.dashed);
    paths += path_of(series, x, y);
    if (!series.dashed || series.points.size() == 1) dots += dots_of(series, x, y);
  }
  for (const Level& level : chart.levels) {
    if (!level.y) continue;
    entries += legend_entry(level.name, level.colour, true);
    paths += html(R"(<path class="c{} dashed" d="M0 {:.1f}H100"/>)", level.colour, 100 - y.place(*level.y));
  }
  return legend(entries) + html(R"(<div class="plot"><svg role="img" aria-label="A chart by {}">{})"
                                R"(<svg viewBox="0 0 100 100" preserveAspectRatio="none">{}</svg>{}</svg></div>)",
                                chart.x_title, grid_of(x, y, chart.x_title), paths, dots);
}

Html draw(const std::vector<Bar>& bars, std::pair<double, double> range) {
  Extent extent{range.first, range.second};
  for (const Bar& bar : bars) {
    const double reach = range.first == range.second ? bar.margin : 0;
    for (const double value : {0.0, bar.value - reach, bar.value + reach, bar.mark.value_or(0)}) extent.cover(value);
  }
  const auto span = [&](const char* kind, double from, double to) {
    return html(R"(<i class="{}" style="left:{:.1f}%;width:{:.1f}%"></i>)", kind, extent.place(std::min(from, to)),
                std::abs(extent.place(to) - extent.place(from)));
  };
  const auto tick = [&](const char* kind, double at) {
    return html(R"(<i class="{}" style="left:{:.1f}%"></i>)", kind, extent.place(at));
  };
  Html rows;
  for (const Bar& bar : bars) {
    Html track = span("bar", 0, bar.value) + tick("zero", 0);
    if (bar.margin > 0)
      track +=
          span("whisker", std::max(bar.value - bar.margin, extent.low), std::min(bar.value + bar.margin, extent.high));
    if (bar.mark) track += tick("mark", *bar.mark);
    rows +=
        row_of(bar.label, html(R"(<div class="track c{}{}">{}</div>)", bar.colour, bar.faint ? " faint" : "", track),
               bar.text);
  }
  return rows_of(rows);
}

Html draw(const std::vector<Stack>& stacks) {
  Html rows;
  for (const Stack& stack : stacks) {
    Html parts;
    for (const Stack::Part& part : stack.parts) {
      parts += html(R"(<i class="c{}" style="flex:{}" title="{}"></i>)", part.colour, part.size, part.name);
    }
    rows += row_of(stack.label, html(R"(<div class="stack">{}</div>)", parts), stack.text);
  }
  return rows_of(rows);
}

Html draw(const HeatMap& map) {
  if (map.rows.empty()) return {};
  const auto heading = [](const std::string& name) { return html(R"(<th title="{0}"><span>{0}</span></th>)", name); };
  Html headings;
  for (const std::string& name : map.columns) headings += heading(name);
  Html rows;
  for (size_t row = 0; row < map.rows.size(); ++row) {
    const std::vector<std::optional<double>>& shares = map.shares.at(row);
    Html cells;
    for (size_t i = 0; i < map.columns.size(); ++i) {
      cells += cell_of(i < shares.size() ? shares[i] : std::nullopt, map.numbers);
    }
    rows += html("<tr>{}{}</tr>\n", heading(map.rows[row]), cells);
  }
  const bool turned = std::ranges::any_of(map.columns, [](const std::string& name) { return name.size() > 3; });
  return html(R"(<div class="scroll"><table class="heat{}"><thead><tr><th></th>{}</tr></thead>{}</table></div>)",
              turned ? " turned" : "", headings, rows);
}

}  // namespace medley::report
