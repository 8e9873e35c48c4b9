#include "report/performance/figures.h"

#include <array>
#include <cmath>

#include "core/statistics.h"
#include "core/text.h"
#include "report/measures.h"

namespace medley::report {
namespace {

// Okabe and Ito's colours, which colour-blind readers can tell apart.
constexpr std::array kColours{"#0072b2", "#e69f00", "#d55e00", "#009e73", "#cc79a7", "#56b4e9", "#000000"};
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
      const int stride = static_cast<int>(std::ceil(std::log2(high_ / low_) / 6));
      for (auto power = static_cast<int>(std::ceil(std::log2(low_) / stride)) * stride; std::exp2(power) <= high_;
           power += stride)
        all.push_back(std::exp2(power));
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

std::pair<double, double> padded(const Numbers& values) {
  if (values.empty()) return {0, 1};
  const auto [low, high] = std::ranges::minmax(values);
  return {low - (high - low) / 25, high + (high - low) / 25};
}

Html text_at(double x, double y, const char* anchor, std::string_view text) {
  return html(R"(<text x="{:.1f}" y="{:.1f}" text-anchor="{}">{}</text>)", x, y, anchor, text);
}

Html line_between(double x1, double y1, double x2, double y2, const char* colour, bool dashed = false) {
  return html(R"(<path d="M{:.1f} {:.1f}L{:.1f} {:.1f}" stroke="{}" stroke-dasharray="{}"/>)", x1, y1, x2, y2, colour,
              dashed ? "5 4" : "none");
}

Html x_axis(const Ruler& x, double top, double bottom, double middle, const std::string& title) {
  Html parts;
  for (const double tick : x.ticks())
    parts += line_between(x(tick), top, x(tick), bottom, "#e4e4e4") +
             text_at(x(tick), bottom + 16, "middle", fmt::format("{:.6g}", tick));
  return parts + text_at(middle, bottom + 36, "middle", title);
}

Html document(double width, double height, std::string_view title, const Html& body) {
  return html(R"(<svg xmlns="http://www.w3.org/2000/svg" class="exhibit" role="img" width="{0:.0f}" height="{1:.0f}" )"
              R"(viewBox="0 0 {0:.0f} {1:.0f}" font-family="Helvetica, Arial, sans-serif" font-size="12" fill="#222">)"
              R"(<title>{2}</title><rect width="100%" height="100%" fill="#fff"/>{3}</svg>)",
              width, height, title, body);
}

// The corners of a line through `points`, at the height that `of` gives each.
std::string corners(const Curve& points, const Ruler& x, const Ruler& y, bool steps, double (*of)(const CurvePoint&),
                    bool backwards = false) {
  Names all;
  for (size_t i = 0; i < points.size(); ++i) {
    if (steps && i > 0) all.push_back(fmt::format("{:.1f} {:.1f}", x(points[i].x), y(of(points[i - 1]))));
    all.push_back(fmt::format("{:.1f} {:.1f}", x(points[i].x), y(of(points[i]))));
    // A line that has left the picture ends at its edge.
    if (!steps && i > 0 && !y.covers(of(points[i])) && !y.covers(of(points[i - 1]))) all.pop_back();
  }
  if (backwards) std::ranges::reverse(all);
  return fmt::to_string(fmt::join(all, " "));
}

Html trace_of(const Trace& trace, const char* colour, const Ruler& x, const Ruler& y) {
  const Curve& points = trace.points;
  Html parts;
  if (trace.style == Trace::Style::kBars) {
    const double width = points.size() > 1 ? 0.85 * (x(points[1].x) - x(points[0].x)) : 8;
    for (const CurvePoint& point : points) {
      parts += html(R"(<rect x="{:.1f}" y="{:.1f}" width="{:.1f}" height="{:.1f}" fill="{}"/>)", x(point.x) - width / 2,
                    y(point.y), width, y(0) - y(point.y), colour);
    }
    return parts;
  }
  const auto low = [](const CurvePoint& point) { return point.low.value_or(point.y); };
  const auto high = [](const CurvePoint& point) { return point.high.value_or(point.y); };
  if (trace.style == Trace::Style::kWhiskers) {
    for (const CurvePoint& point : points) {
      parts += line_between(x(point.x), y(low(point)), x(point.x), y(high(point)), colour) +
               html(R"(<circle cx="{:.1f}" cy="{:.1f}" r="3.5" fill="{}"/>)", x(point.x), y(point.y), colour);
    }
    return parts;
  }
  const bool steps = trace.style == Trace::Style::kSteps;
  if (steps) {
    parts += html(R"(<path d="M{} {}Z" fill="{}" fill-opacity="0.14"/>)", corners(points, x, y, true, low),
                  corners(points, x, y, true, high, true), colour);
  }
  const bool guide = trace.style == Trace::Style::kGuide;
  return parts + html(R"(<path d="M{}" fill="none" stroke="{}" stroke-width="{}" stroke-dasharray="{}"/>)",
                      corners(points, x, y, steps, [](const CurvePoint& point) { return point.y; }), colour,
                      guide ? 1 : 1.8, guide ? "5 4" : "none");
}

std::string shortened(const std::string& name, size_t most) {
  return fmt::format("{:.{}}", name, most) == name ? name : fmt::format("{:.{}}…", name, most - 1);
}

}  // namespace

Html as_svg(const Plot& plot) {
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
  const Ruler x(plot.x.value_or(padded(xs)), {kLeft, kRight});
  const Ruler y(plot.y.value_or(padded(ys)), {kBottom, kTop});
  Html body = x_axis(x, kTop, kBottom, (kLeft + kRight) / 2, plot.x_title);
  for (const double tick : y.ticks())
    body += line_between(kLeft, y(tick), kRight, y(tick), "#e4e4e4") +
            text_at(kLeft - 7, y(tick) + 4, "end", fmt::format("{:.6g}", tick));
  body +=
      html(R"(<path d="M{0} {1}V{2}H{3}" fill="none" stroke="#222"/>)", kLeft, kTop, kBottom, kRight) +
      html(R"svg(<g transform="rotate(-90)">{}</g>)svg", text_at(-(kTop + kBottom) / 2, 15, "middle", plot.y_title));

  size_t coloured = 0;
  double across = kRight;  // The legend's entries fill its lines.
  double down = kBottom + 40;
  for (const Trace& trace : plot.traces) {
    if (trace.points.empty()) continue;
    const bool guide = trace.style == Trace::Style::kGuide;
    const char* colour = guide ? "#777" : kColours[coloured++ % kColours.size()];
    body += trace_of(trace, colour, x, y);
    if (trace.name.empty()) continue;
    const std::string name = shortened(trace.name, 52);
    const double width = 34 + kLetterWidth * static_cast<double>(name.size());
    if (across + width > kWidth) std::tie(across, down) = std::pair(kLeft, down + 18);
    body += html(R"(<g stroke-width="{}">{}</g>)", guide ? 1 : 3,
                 line_between(across, down - 4, across + 18, down - 4, colour, guide)) +
            text_at(across + 23, down, "start", name);
    across += width;
  }
  return document(kWidth, down + 10, fmt::format("{} by {}", plot.y_title, plot.x_title), body);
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
      values.push_back(plot.logarithmic ? std::log(std::clamp(value, 1 / kFarthestRatio, kFarthestRatio)) : value);
    name_letters = std::max(name_letters, std::min(name.size(), kLongestName));
    figure_letters = std::max(figure_letters, in_words(interval).size());
  }
  auto [low, high] = padded(values);
  const double left = 20 + 1.1 * kLetterWidth * static_cast<double>(name_letters);
  const Ruler x(plot.logarithmic ? std::pair(std::exp(low), std::exp(high)) : std::pair(low, high),
                {left, left + kTrack}, plot.logarithmic);
  const double bottom = 10 + kRow * static_cast<double>(plot.rows.size());
  Html body =
      x_axis(x, 6, bottom, left + kTrack / 2, plot.x_title) + line_between(left, bottom, left + kTrack, bottom, "#222");
  if (plot.reference) body += line_between(x(*plot.reference), 6, x(*plot.reference), bottom, "#777", true);
  double y = 16;
  for (const auto& [name, interval] : plot.rows) {
    body += text_at(left - 10, y + 4, "end", shortened(name, kLongestName)) +
            line_between(x(interval.low.value_or(interval.value)), y, x(interval.high.value_or(interval.value)), y,
                         kColours[0]) +
            html(R"(<rect x="{:.1f}" y="{:.1f}" width="7" height="7" fill="{}"/>)", x(interval.value) - 3.5, y - 3.5,
                 kColours[0]) +
            text_at(left + kTrack + 14, y + 4, "start", in_words(interval));
    y += kRow;
  }
  return document(left + kTrack + 24 + kLetterWidth * static_cast<double>(figure_letters), bottom + 46, plot.x_title,
                  body);
}

}  // namespace medley::report
