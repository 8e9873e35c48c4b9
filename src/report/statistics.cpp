#include "report/statistics.h"

#include <cmath>
#include <numbers>
#include <numeric>

namespace medley::report {
namespace {

// The weight of Student's distribution within ±√degrees·tan(angle), which is a finite series for whole degrees.
double weight_within(double angle, int degrees) {
  const double cosine = std::cos(angle);
  const bool odd = degrees % 2 == 1;
  double sum = 0;
  double term = odd ? cosine : 1;
  for (int power = odd ? 1 : 0; power <= degrees - 2; power += 2) {
    sum += term;
    term *= cosine * cosine * (power + 1) / (power + 2);
  }
  return odd ? 2 / std::numbers::pi * (angle + std::sin(angle) * sum) : std::sin(angle) * sum;
}

}  // namespace

double student_95(int degrees_of_freedom) {
  double low = 0;
  double high = std::numbers::pi / 2;
  for (int step = 0; step < 45; ++step) {
    const double middle = (low + high) / 2;
    (weight_within(middle, degrees_of_freedom) < 0.95 ? low : high) = middle;
  }
  return std::sqrt(degrees_of_freedom) * std::tan(low);
}

std::optional<Estimate> estimate(const std::vector<double>& values) {
  if (values.empty()) return std::nullopt;
  const int trials = static_cast<int>(values.size());
  Estimate result{.trials = trials, .mean = std::accumulate(values.begin(), values.end(), 0.0) / trials};
  if (trials == 1) return result;
  double squares = 0;
  for (const double value : values) squares += (value - result.mean) * (value - result.mean);
  result.deviation = std::sqrt(squares / (trials - 1));
  result.margin = student_95(trials - 1) * result.deviation / std::sqrt(trials);
  return result;
}

std::pair<double, double> wilson_interval(double share, int64_t samples) {
  constexpr double kNormal95 = 1.959963984540054;
  const double weight = kNormal95 * kNormal95 / static_cast<double>(samples);
  const double centre = (share + weight / 2) / (1 + weight);
  const double margin = std::sqrt(weight * (share * (1 - share) + weight / 4)) / (1 + weight);
  return {centre - margin, centre + margin};
}

}  // namespace medley::report
