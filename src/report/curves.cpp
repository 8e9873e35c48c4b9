#include "report/curves.h"

#include <algorithm>

#include "report/measures.h"

namespace medley::report {
namespace {

template <class X>
std::vector<Point> along(const std::vector<Moment>& moments, X Moment::* x, std::string_view path) {
  std::vector<Point> points;
  for (const Moment& moment : moments) {
    if (const std::optional y = number_at(moment.line, path)) points.push_back({static_cast<double>(moment.*x), *y});
  }
  return points;
}

}  // namespace

std::vector<Point> by_round(const std::vector<Moment>& moments, std::string_view path) {
  return along(moments, &Moment::round, path);
}

std::vector<Point> by_bytes(const std::vector<Moment>& moments, std::string_view path) {
  return along(moments, &Moment::bytes, path);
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
