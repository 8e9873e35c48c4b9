#include "report/curves.h"

#include <algorithm>

#include "report/measures.h"

namespace medley::report {
namespace {

std::vector<Point> by_total(const std::vector<LoggedRound>& rounds, const Measure& measure,
                            double LoggedRound::* total) {
  std::vector<Point> points;
  for (const LoggedRound& logged : rounds) {
    if (const Figure y = measure.in(logged.line.scores)) points.push_back({logged.*total, *y});
  }
  return points;
}

}  // namespace

std::vector<Point> by_round(const std::vector<LoggedRound>& rounds,
                            const std::function<Figure(const RoundMetrics&)>& figure) {
  std::vector<Point> points;
  for (const LoggedRound& logged : rounds) {
    if (const Figure y = figure(logged.line)) points.push_back({static_cast<double>(logged.round), *y});
  }
  return points;
}

std::vector<Point> by_round(const std::vector<LoggedRound>& rounds, const Measure& measure) {
  return by_round(rounds, [&](const RoundMetrics& line) { return measure.in(line.scores); });
}

std::vector<Point> by_bytes(const std::vector<LoggedRound>& rounds, const Measure& measure) {
  return by_total(rounds, measure, &LoggedRound::bytes);
}

std::vector<Point> by_seconds(const std::vector<LoggedRound>& rounds, const Measure& measure) {
  return by_total(rounds, measure, &LoggedRound::seconds);
}

std::vector<Point> in_order(std::vector<double> values) {
  std::ranges::sort(values);
  std::vector<Point> points(std::min<size_t>(values.size(), 101));
  const size_t steps = std::max<size_t>(points.size(), 2) - 1;
  for (size_t i = 0; i < points.size(); ++i) {
    points[i] = {static_cast<double>(i) / static_cast<double>(steps), values[i * (values.size() - 1) / steps]};
  }
  return points;
}

}  // namespace medley::report
