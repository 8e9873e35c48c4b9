#include "report/comparison/curve_files.h"

#include "records/publish.h"
#include "report/figures/plots.h"
#include "report/wording.h"

namespace medley::report {
namespace {

struct Abscissa {
  const char* name;
  const char* title;
  std::vector<Point> Trial::* curve;
  double unit = 1;
};

constexpr std::array kAbscissas{Abscissa{"rounds", "Round", &Trial::by_round},
                                Abscissa{"seconds", "Seconds", &Trial::by_seconds},
                                Abscissa{"bytes", "MiB sent, up and down", &Trial::by_bytes, 0x1p20}};

Plot plot_of(const Group& group, const Basis& basis, const Abscissa& x) {
  Plot plot{.x_title = x.title,
            .y_title = fmt::format("Test {} (%)", basis.measure.words_for(basis.positive)),
            .logarithmic = x.unit > 1};
  for (const Arm* arm : group.contenders()) {
    Trace& trace = plot.traces.emplace_back(arm->label(), Curve(), Trace::Style::kBand);
    for (const Point& point : mean_curve(*arm, x.curve)) {
      if (point.x > 0 && !(plot.logarithmic && arm->is_baseline()))
        trace.points.push_back(
            {point.x / x.unit, 100 * point.y, 100 * (point.y - point.below), 100 * (point.y + point.above)});
    }
  }
  // Training alone sends nothing but its losses, so against bytes it is a level.
  const std::optional<Estimate> alone =
      group.baseline() != nullptr ? group.baseline()->figure(basis.measure) : std::nullopt;
  if (!plot.logarithmic || !alone) return plot;
  Curve level;
  for (const Trace& trace : plot.traces) {
    for (const CurvePoint& point : trace.points) level.push_back({point.x, 100 * alone->mean});
  }
  std::ranges::sort(level, {}, &CurvePoint::x);
  plot.traces.push_back({"local, at its end", level, Trace::Style::kGuide});
  return plot;
}

}  // namespace

void write_curves(const Comparison& comparison) {
  const fs::path folder = comparison.folder / kCurvesFolder;
  for (const Group& group : comparison.groups) {
    if (group.fullest().trials.empty()) continue;
    fs::create_directories(folder);
    for (const Abscissa& x : kAbscissas) {
      const Drawing drawing = drawn(plot_of(group, comparison.basis, x));
      const std::string name =
          file_name_for(fmt::format("{}-by-{}", comparison.basis.measure.name, x.name), {group.shared});
      publish(folder / (name + ".svg"), as_svg(drawing).markup);
      publish(folder / (name + ".pdf"), as_pdf(drawing));
    }
  }
}

}  // namespace medley::report
