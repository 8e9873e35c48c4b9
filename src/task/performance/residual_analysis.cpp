// Regression: the errors, and how they depend on the prediction.
#include <cmath>

#include "task/performance/analysis.h"

namespace medley {
namespace {

// All sums are of the standardised target, and a residual is the observed value less the predicted one.
class ResidualAnalysis : public Analysis {
 public:
  explicit ResidualAnalysis(const Target& target) : name_(target.names.front()), scale_(target.scale) {}

  Sizes sizes() const override { return {4, 3, kHistogramFrom + kResidualBins}; }

  Numbers first_sums(const Scored& test, const Scored& /*validation*/) const override {
    const auto sum = [](const Tensor& values) { return values.sum().item<double>(); };
    return {static_cast<double>(test.size()), sum(test.scores), sum(test.scores.square()),
            sum((test.targets - test.scores).square())};
  }

  // The ends of the range of predictions, and the reach of the residuals.
  Numbers settings(Sum first) const override {
    constexpr double kLeast = 1e-6;
    const double samples = std::max(first[0], 1.0);
    const double mean = first[1] / samples;
    const double reach = 2.5 * std::sqrt(std::max(first[2] / samples - mean * mean, kLeast));
    return {mean - reach, mean + reach, 4 * std::sqrt(std::max(first[3] / samples, kLeast))};
  }

  Numbers sums(const Scored& test, Sum settings) const override {
    const auto scores = test.scores.accessor<double, 2>();
    const auto targets = test.targets.accessor<double, 2>();
    Numbers all(sizes().sums);
    const auto add = [&](int64_t first, std::initializer_list<double> values) {
      for (const double value : values) all[first++] += value;
    };
    for (int64_t row = 0; row < test.size(); ++row) {
      const double y = targets[row][0];
      const double e = y - scores[row][0];
      add(0, {1, y, y * y, e, std::abs(e), e * e, e * e * e * e});
      add(kBinsFrom + 4 * bin_of(scores[row][0], settings[0], settings[1], kPredictionBins),
          {1, scores[row][0], e, e * e});
      add(kHistogramFrom + bin_of(e, -settings[2], settings[2], kResidualBins), {1});
    }
    return all;
  }

  std::vector<PerformanceRow> rows(Sum total, Sum settings, bool with_curves) const override {
    const double n = total[0];
    PerformanceRow row{.output = name_, .samples = std::llround(n)};
    if (n < 1) return {row};
    if (const double spread = total[2] - total[1] * total[1] / n; spread > 1e-9 * total[2])
      row.measures.emplace_back("r2", Interval{1 - total[5] / spread});
    const Interval mse = mean_interval(total[5], total[6], n, 0);
    Interval rmse{std::sqrt(mse.value)};
    if (mse.low && mse.high && mse.error && mse.value > 0)
      rmse = {rmse.value, std::sqrt(*mse.low), std::sqrt(*mse.high), *mse.error / (2 * rmse.value)};
    row.measures.insert(row.measures.end(), {{"rmse", in_unit(rmse)},
                                             {"mae", in_unit(mean_interval(total[4], total[5], n, 0))},
                                             {"mean_residual", in_unit(mean_interval(total[3], total[5], n))}});
    if (with_curves) row.curves = {{"residuals", residuals(total)}, {"histogram", histogram(total, settings[2])}};
    return {row};
  }

  Names notes(Sum /*total*/, Sum /*settings*/) const override {
    return {
        fmt::format("The measures are exact. The plots bin the predictions in {} steps and the residuals in {}, and "
                    "their outer bins take all that lies beyond.",
                    kPredictionBins, kResidualBins)};
  }

 private:
  static constexpr int64_t kPredictionBins = 15;
  static constexpr int64_t kResidualBins = 41;
  static constexpr int64_t kBinsFrom = 7;
  static constexpr int64_t kHistogramFrom = kBinsFrom + 4 * kPredictionBins;

  Interval in_unit(Interval interval) const {
    interval.value *= scale_.deviation;
    for (Figure* figure : {&interval.low, &interval.high, &interval.error}) {
      if (*figure) **figure *= scale_.deviation;
    }
    return interval;
  }

  // The mean residual, with a standard deviation on either side, by the mean prediction.
  Curve residuals(Sum total) const {
    Curve curve;
    for (int64_t at = kBinsFrom; at < kHistogramFrom; at += 4) {
      const double n = total[at];
      if (n < 1) continue;
      const double mean = total[at + 2] / n;
      const double deviation = std::sqrt(std::max(total[at + 3] / n - mean * mean, 0.0));
      curve.push_back({.x = total[at + 1] / n * scale_.deviation + scale_.mean,
                       .y = mean * scale_.deviation,
                       .low = (mean - deviation) * scale_.deviation,
                       .high = (mean + deviation) * scale_.deviation,
                       .samples = n});
    }
    return curve;
  }

  Curve histogram(Sum total, double reach) const {
    Curve curve;
    for (int64_t bin = 0; bin < kResidualBins; ++bin) {
      const double middle = reach * ((2 * static_cast<double>(bin) + 1) / kResidualBins - 1);
      curve.push_back({.x = middle * scale_.deviation, .y = total[kHistogramFrom + bin]});
    }
    return curve;
  }

  std::string name_;
  TargetScale scale_;
};

}  // namespace

std::unique_ptr<Analysis> residual_analysis(const Target& target) { return std::make_unique<ResidualAnalysis>(target); }

}  // namespace medley
