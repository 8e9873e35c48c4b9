#include "report/figures/plots.h"

#include <array>
#include <cmath>

#include "core/statistics.h"
#include "core/text.h"
#include "report/measures.h"

namespace medley::report {
namespace {

using Anchor = Drawing::Text::Anchor;
using Corners = std::vector<Drawing::Place>;

// Okabe and Ito's colours, which colour-blind readers can tell apart.
constexpr std::array<Drawing::Colour, 7> kColours{0x0072b2, 0xe69f00, 0xd55e00, 0x009e73, 0xcc79a7, 0x56b4e9, 0x000000};
constexpr Drawing::Colour kGridColour = 0xe4e4e4;
constexpr Drawing::Colour kGuideColour = 0x777777;
constexpr double kLetterWidth = 6.4;

// From values to places in the picture.
class Ruler {
 public:
  Ruler(std::pair<double, double> values, std::pair<double, double> places, bool logarithmic = false)
      : low_(values.first), high_(values.second), places_(std::move(places)), logarithmic_(logarithmic) {
    if (high_ - low_ > 1e-12 * std::abs(high_)) return;
    const double room = std::max(0.1 * std::abs(high_), logarithmic ? 0 : 1e-3);
    low_ -= room;
    high_ += room;
  }

  double operator()(double value) const {
    const auto scaled = [&](double each) { return logarithmic_ ? std::log(each) : each; };
    const double share = (scaled(std::clamp(value, low_, high_)) - scaled(low_)) / (scaled(high_) - scaled(low_));
    return places_.first + share * (places_.second - places_.first);
  }
  bool covers(double value) const { return value >= low_ && value <= high_; }

  Numbers ticks() const {
    Numbers all;
    if (logarithmic_ && high_ > 4 * low_) {
      const double base = high_ > 100 * low_ ? 10 : 2;
      for (auto power = static_cast<int>(std::ceil(std::log(low_) / std::log(base))); std::pow(base, power) <= high_;
           ++power)
        all.push_back(std::pow(base, power));
      return all;
    }
    // Each label needs room for its digits.
    const double label = 10 + kLetterWidth * (std::abs(std::log10(std::max(high_, -low_))) + 3);
    const double step =
        round_step_above((high_ - low_) / std::min(6.0, std::abs(places_.second - places_.first) / label));
    for (int64_t i = std::llround(std::ceil(low_ / step - 1e-9)); static_cast<double>(i) * step <= high_ + 1e-9 * step;
         ++i)
      all.push_back(static_cast<double>(i) * step);
    return all;
  }

 private:
  double low_;
  double high_;
  std::pair<double, double> places_;
  bool logarithmic_;
};

std::pair<double, double> padded(Numbers values, bool logarithmic = false) {
  if (values.empty()) return {logarithmic ? 0.5 : 0, 1};
  for (double& value : values) value = logarithmic ? std::log(value) : value;
  const auto [least, most] = std::ranges::minmax(values);
  const double room = (most - least) / 25;
  return logarithmic ? std::pair(std::exp(least - room), std::exp(most + room)) : std::pair(least - room, most + room);
}

void write(Drawing& drawing, double x, double y, Anchor anchor, std::string text) {
  drawing.marks.emplace_back(Drawing::Text{{x, y}, anchor, std::move(text)});
}

void rule(Drawing& drawing, Corners corners, Drawing::Colour colour, bool dashed = false, double width = 1) {
  drawing.marks.emplace_back(Drawing::Line{std::move(corners), colour, width, dashed});
}

void fill_box(Drawing& drawing, double left, double top, double right, double bottom, Drawing::Colour colour) {
  drawing.marks.emplace_back(Drawing::Area{{{left, top}, {right, top}, {right, bottom}, {left, bottom}}, colour});
}

void add_x_axis(Drawing& drawing, const Ruler& x, double top, double bottom, double middle, const std::string& title) {
  for (const double tick : x.ticks()) {
    rule(drawing, {{x(tick), top}, {x(tick), bottom}}, kGridColour);
    write(drawing, x(tick), bottom + 16, Anchor::kMiddle, fmt::format("{:.6g}", tick));
  }
  write(drawing, middle, bottom + 36, Anchor::kMiddle, title);
}

// The corners of a line through `points`, at the height that `of` gives each.
Corners corners(const Curve& points, const Ruler& x, const Ruler& y, bool steps, double (*of)(const CurvePoint&)) {
  Corners all;
  for (size_t i = 0; i < points.size(); ++i) {
    if (steps && i > 0) all.emplace_back(x(points[i].x), y(of(points[i - 1])));
    all.emplace_back(x(points[i].x), y(of(points[i])));
    // A line that has left the picture ends at its edge.
    if (!steps && i > 0 && !y.covers(of(points[i])) && !y.covers(of(points[i - 1]))) all.pop_back();
  }
  return all;
}

void add_trace(Drawing& drawing, const Trace& trace, const Drawing::Line& pen, const Ruler& x, const Ruler& y) {
  const Curve& points = trace.points;
  if (trace.style == Trace::Style::kBars) {
    const double half = points.size() > 1 ? 0.425 * (x(points[1].x) - x(points[0].x)) : 4;
    for (const CurvePoint& point : points)
      fill_box(drawing, x(point.x) - half, y(point.y), x(point.x) + half, y(0), pen.colour);
    return;
  }
  const auto low = [](const CurvePoint& point) { return point.low.value_or(point.y); };
  const auto high = [](const CurvePoint& point) { return point.high.value_or(point.y); };
  if (trace.style == Trace::Style::kWhiskers || (trace.style == Trace::Style::kBand && points.size() == 1)) {
    for (const CurvePoint& point : points) {
      rule(drawing, {{x(point.x), y(low(point))}, {x(point.x), y(high(point))}}, pen.colour);
      drawing.marks.emplace_back(Drawing::Dot{{x(point.x), y(point.y)}, pen.colour});
    }
    return;
  }
  const bool steps = trace.style == Trace::Style::kSteps;
  if (steps || trace.style == Trace::Style::kBand) {
    Corners band = corners(points, x, y, steps, low);
    std::ranges::reverse_copy(corners(points, x, y, steps, high), std::back_inserter(band));
    drawing.marks.emplace_back(Drawing::Area{band, pen.colour, 0.14});
  }
  rule(drawing, corners(points, x, y, steps, [](const CurvePoint& point) { return point.y; }), pen.colour, pen.dashed,
       pen.width);
}

std::string shortened(const std::string& name, size_t most) {
  return fmt::format("{:.{}}", name, most) == name ? name : fmt::format("{:.{}}…", name, most - 1);
}

}  // namespace

Drawing drawn(const Plot& plot) {
  constexpr double kWidth = 460;
  constexpr double kLeft = 64;
  constexpr double kRight = kWidth - 18;
  constexpr double kTop = 12;
  constexpr double kBottom = 312;
  Numbers xs;
  Numbers ys;
  for (const Trace& trace : plot.traces) {
    for (const CurvePoint& point : trace.points) {
      xs.push_back(point.x);
      ys.insert(ys.end(), {point.y, point.low.value_or(point.y), point.high.value_or(point.y)});
    }
  }
  const Ruler x(plot.x.value_or(padded(xs, plot.logarithmic)), {kLeft, kRight}, plot.logarithmic);
  const Ruler y(plot.y.value_or(padded(ys)), {kBottom, kTop});
  Drawing drawing{.width = kWidth, .title = fmt::format("{} by {}", plot.y_title, plot.x_title)};
  add_x_axis(drawing, x, kTop, kBottom, (kLeft + kRight) / 2, plot.x_title);
  for (const double tick : y.ticks()) {
    rule(drawing, {{kLeft, y(tick)}, {kRight, y(tick)}}, kGridColour);
    write(drawing, kLeft - 7, y(tick) + 4, Anchor::kEnd, fmt::format("{:.6g}", tick));
  }
  rule(drawing, {{kLeft, kTop}, {kLeft, kBottom}, {kRight, kBottom}}, Drawing::kTextColour);
  drawing.marks.emplace_back(Drawing::Text{{15, (kTop + kBottom) / 2}, Anchor::kMiddle, plot.y_title, true});

  size_t coloured = 0;
  double across = kRight;  // The legend's entries fill its lines.
  double down = kBottom + 40;
  for (const Trace& trace : plot.traces) {
    const bool guide = trace.style == Trace::Style::kGuide;
    const Drawing::Line pen{.colour = guide ? kGuideColour : kColours[coloured % kColours.size()],
                            .width = guide ? 1 : 1.8,
                            .dashed = guide || coloured >= kColours.size()};
    coloured += guide ? 0 : 1;  // An empty trace keeps its colour, so that a row of plots agree.
    if (trace.points.empty()) continue;
    add_trace(drawing, trace, pen, x, y);
    if (trace.name.empty()) continue;
    const std::string name = shortened(trace.name, 52);
    const double width = 34 + kLetterWidth * static_cast<double>(name.size());
    if (across + width > kWidth) std::tie(across, down) = std::pair(kLeft, down + 18);
    rule(drawing, {{across, down - 4}, {across + 18, down - 4}}, pen.colour, pen.dashed, guide ? 1 : 3);
    write(drawing, across + 23, down, Anchor::kStart, name);
    across += width;
  }
  drawing.height = down + 10;
  return drawing;
}

Html as_svg(const ForestPlot& plot) {
  constexpr double kRow = 19;
  constexpr double kTrack = 260;
  constexpr size_t kLongestName = 44;
  constexpr double kFarthestRatio = 128;
  if (plot.rows.empty()) return {};
  Numbers values;
  size_t name_letters = 0;
  size_t figure_letters = 0;
  for (const auto& [name, interval] : plot.rows) {
    for (const double value : {interval.value, interval.low.value_or(interval.value),
                               interval.high.value_or(interval.value), plot.reference.value_or(interval.value)})
      values.push_back(plot.logarithmic ? std::clamp(value, 1 / kFarthestRatio, kFarthestRatio) : value);
    name_letters = std::max(name_letters, std::min(name.size(), kLongestName));
    figure_letters = std::max(figure_letters, in_words(interval).size());
  }
  const double left = 20 + 1.1 * kLetterWidth * static_cast<double>(name_letters);
  const Ruler x(padded(values, plot.logarithmic), {left, left + kTrack}, plot.logarithmic);
  const double bottom = 10 + kRow * static_cast<double>(plot.rows.size());
  Drawing drawing{left + kTrack + 24 + kLetterWidth * static_cast<double>(figure_letters), bottom + 46, plot.x_title};
  add_x_axis(drawing, x, 6, bottom, left + kTrack / 2, plot.x_title);
  rule(drawing, {{left, bottom}, {left + kTrack, bottom}}, Drawing::kTextColour);
  if (plot.reference) rule(drawing, {{x(*plot.reference), 6}, {x(*plot.reference), bottom}}, kGuideColour, true);
  double y = 16;
  for (const auto& [name, interval] : plot.rows) {
    write(drawing, left - 10, y + 4, Anchor::kEnd, shortened(name, kLongestName));
    rule(drawing, {{x(interval.low.value_or(interval.value)), y}, {x(interval.high.value_or(interval.value)), y}},
         kColours[0]);
    fill_box(drawing, x(interval.value) - 3.5, y - 3.5, x(interval.value) + 3.5, y + 3.5, kColours[0]);
    write(drawing, left + kTrack + 14, y + 4, Anchor::kStart, in_words(interval));
    y += kRow;
  }
  return as_svg(drawing);
}

}  // namespace medley::report
