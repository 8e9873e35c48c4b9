#include "core/statistics.h"

#include <boost/math/distributions/binomial.hpp>
#include <boost/math/distributions/students_t.hpp>
#include <cmath>
#include <numbers>
#include <numeric>

namespace medley {

std::optional<double> mean_of(const std::vector<std::optional<double>>& values) {
  double sum = 0;
  int count = 0;
  for (const std::optional<double>& value : values) {
    sum += value.value_or(0);
    count += value ? 1 : 0;
  }
  return count == 0 ? std::nullopt : std::optional(sum / count);
}

double student_95(int degrees_of_freedom) { return quantile(boost::math::students_t(degrees_of_freedom), 0.975); }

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

double two_sided_p(double value, double degrees_of_freedom) {
  if (degrees_of_freedom < 1 || !std::isfinite(value)) return std::erfc(std::abs(value) / std::numbers::sqrt2);
  return 2 * cdf(boost::math::students_t(degrees_of_freedom), -std::abs(value));
}

std::optional<double> paired_p(const Estimate& difference) {
  if (difference.trials < 2) return std::nullopt;
  if (difference.deviation == 0) return difference.mean == 0 ? 1 : 0;
  return two_sided_p(difference.mean / difference.deviation * std::sqrt(difference.trials), difference.trials - 1);
}

std::vector<double> holm_adjusted(const std::vector<double>& p_values) {
  std::vector<size_t> order(p_values.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](size_t which) { return p_values[which]; });
  std::vector<double> adjusted(order.size());
  double highest = 0;
  for (size_t rank = 0; rank < order.size(); ++rank) {
    highest = std::max(highest, static_cast<double>(order.size() - rank) * p_values[order[rank]]);
    adjusted[order[rank]] = std::min(highest, 1.0);
  }
  return adjusted;
}

std::optional<Interval> random_effects_mean(std::vector<Interval> studies) {
  std::erase_if(studies, [](const Interval& study) { return study.error.value_or(0) <= 0; });
  if (studies.size() < 2) return std::nullopt;
  // The sum of the weights times some value, with this variance between studies.
  const auto weighted = [&](double between, const auto& value_of) {
    double sum = 0;
    for (const Interval& study : studies) {
      const double weight = 1 / (std::pow(study.error.value_or(0), 2) + between);
      sum += weight * value_of(study.value, weight);
    }
    return sum;
  };
  const auto one = [](double /*value*/, double /*weight*/) { return 1.0; };
  const auto itself = [](double value, double /*weight*/) { return value; };
  const double total = weighted(0, one);
  const double fixed = weighted(0, itself) / total;
  const double q = weighted(0, [&](double value, double /*weight*/) { return std::pow(value - fixed, 2); });
  const double squares = weighted(0, [](double /*value*/, double weight) { return weight; });
  const double between = std::max((q - static_cast<double>(studies.size() - 1)) / (total - squares / total), 0.0);
  const double mean = weighted(between, itself) / weighted(between, one);
  const double error = 1 / std::sqrt(weighted(between, one));
  return Interval{mean, mean - kNormal95 * error, mean + kNormal95 * error, error};
}

double round_step_above(double least) {
  const double power = std::pow(10.0, std::floor(std::log10(least)));
  for (const double factor : {1, 2, 5}) {
    if (factor * power >= least * (1 - 1e-9)) return factor * power;
  }
  return 10 * power;
}

std::pair<double, double> wilson_interval(double share, int64_t samples) {
  const double weight = kNormal95 * kNormal95 / static_cast<double>(samples);
  const double centre = (share + weight / 2) / (1 + weight);
  const double margin = std::sqrt(weight * (share * (1 - share) + weight / 4)) / (1 + weight);
  return {centre - margin, centre + margin};
}

double chance_of_losing(int64_t won, int64_t lost) {
  if (won < 0 || lost <= 0) return 1;
  return cdf(boost::math::binomial(static_cast<double>(won) + static_cast<double>(lost), 0.5),
             static_cast<double>(won));
}

double binomial_tail(int64_t trials, int64_t successes, double chance) {
  if (successes <= 0) return 1;
  return cdf(
      complement(boost::math::binomial(static_cast<double>(trials), chance), static_cast<double>(successes - 1)));
}

std::optional<double> area_under_curve(std::vector<std::pair<double, bool>> scored) {
  std::ranges::sort(scored);
  double positives = 0;
  double negatives = 0;
  double wins = 0;
  for (auto first = scored.begin(); first != scored.end();) {
    const auto end = std::find_if(first, scored.end(), [&](const auto& other) { return other.first > first->first; });
    const auto tied = static_cast<double>(std::count_if(first, end, [](const auto& sample) { return sample.second; }));
    const double against = static_cast<double>(end - first) - tied;
    wins += tied * (negatives + against / 2);
    positives += tied;
    negatives += against;
    first = end;
  }
  return positives * negatives > 0 ? std::optional(wins / (positives * negatives)) : std::nullopt;
}

}  // namespace medley
