#include "task/performance/risk_histogram.h"

#include <cmath>
#include <ranges>

#include "core/statistics.h"

namespace medley {
namespace {

double risk_of(double log_odds) { return 1 / (1 + std::exp(-log_odds)); }

Interval proportion(double part, double whole) {
  const auto [low, high] = wilson_interval(part / whole, std::llround(whole));
  return {part / whole, std::max(low, 0.0), std::min(high, 1.0)};
}

}  // namespace

Numbers RiskHistogram::sums_of(const Scored& scored, int64_t output) {
  const auto scores = scored.scores.accessor<double, 2>();
  const auto targets = scored.targets.accessor<double, 2>();
  Numbers sums(kSize);
  for (int64_t row = 0; row < scored.size(); ++row) {
    const double log_odds = std::clamp(scores[row][output], -3 * kReach, 3 * kReach);
    const int64_t first = 3 * bin_of(log_odds, -kReach, kReach, kBins);
    ++sums[first + (targets[row][output] == 1 ? 1 : 0)];
    sums[first + 2] += log_odds;
    const double squared = std::pow(risk_of(log_odds) - targets[row][output], 2);
    sums[kSize - 2] += squared;
    sums[kSize - 1] += squared * squared;
  }
  return sums;
}

double RiskHistogram::risk_at(int64_t bin) { return risk_of(kReach * (2 * static_cast<double>(bin) / kBins - 1)); }

int64_t RiskHistogram::bin_at(double risk) {
  return bin_of(std::log(risk / (1 - risk)) + kReach / kBins, -kReach, kReach, kBins);
}

RiskHistogram::RiskHistogram(Sum sums) : squared_errors_(sums.last(2)) {
  for (int64_t index = kBins - 1; index >= 0; --index) {
    Bin bin{index, sums[3 * index], sums[3 * index + 1], sums[3 * index + 2]};
    if (bin.negatives < 0 || bin.positives < 0 || bin.samples() < 1) continue;
    bin.log_odds /= bin.samples();
    bins_.push_back(bin);
    positives_ += bin.positives;
    negatives_ += bin.negatives;
  }
}

std::pair<double, double> RiskHistogram::counts_from(int64_t threshold) const {
  std::pair<double, double> counts;
  for (const Bin& bin : bins_) {
    if (bin.index >= threshold) counts = {counts.first + bin.positives, counts.second + bin.negatives};
  }
  return counts;
}

// The threshold lies midway in the gap below the last bin that it takes in.
int64_t RiskHistogram::best_threshold() const {
  int64_t threshold = kBins / 2;
  double best = 0;
  double youden = 0;
  for (size_t i = 0; i + 1 < bins_.size(); ++i) {
    youden += bins_[i].positives / positives_ - bins_[i].negatives / negatives_;
    if (youden <= best + 1e-12) continue;
    best = youden;
    threshold = (bins_[i].index + bins_[i + 1].index + 1) / 2;
  }
  return threshold;
}

// By DeLong's method: each sample's placement is the share of the other kind that it is rightly ordered against.
Interval RiskHistogram::auc() const {
  double area = 0;
  double squares_of_positives = 0;
  double squares_of_negatives = 0;
  double positives_above = 0;
  double negatives_below = negatives_;
  for (const Bin& bin : bins_) {
    const double of_positive = (negatives_below - bin.negatives / 2) / negatives_;
    const double of_negative = (positives_above + bin.positives / 2) / positives_;
    area += bin.positives * of_positive / positives_;
    squares_of_positives += bin.positives * of_positive * of_positive;
    squares_of_negatives += bin.negatives * of_negative * of_negative;
    positives_above += bin.positives;
    negatives_below -= bin.negatives;
  }
  const auto variance = [&](double squares, double count) { return (squares / count - area * area) / (count - 1); };
  if (std::min(positives_, negatives_) < 2) return {area};
  const double sum = variance(squares_of_positives, positives_) + variance(squares_of_negatives, negatives_);
  // Where no sample is out of order the variance is 0, which does not make the AUC certain.
  return sum > 1e-14 ? normal_interval(area, std::sqrt(sum), 0, 1) : Interval{area};
}

double RiskHistogram::auc_error() const {
  double ties = 0;
  for (const Bin& bin : bins_) ties += bin.positives * bin.negatives;
  return has_both() ? ties / (2 * positives_ * negatives_) : 0;
}

double RiskHistogram::average_precision() const {
  double sum = 0;
  double found = 0;
  double predicted = 0;
  for (const Bin& bin : bins_) sum += bin.positives * (found += bin.positives) / (predicted += bin.samples());
  return sum / positives_;
}

// The logistic regression of the outcome on the log odds, for the slope, and with the slope held at 1 for the
// intercept.
void RiskHistogram::add_calibration(Named<Interval>& measures) const {
  constexpr int kMostSteps = 60;
  for (const bool with_slope : {false, true}) {
    double intercept = 0;
    double slope = with_slope ? 0 : 1;
    for (int step = 0; step < kMostSteps; ++step) {
      std::array<double, 2> score{};
      std::array<double, 3> information{};
      for (const Bin& bin : bins_) {
        const double x = bin.log_odds;
        const double risk = risk_of(intercept + slope * x);
        const double weight = bin.samples() * risk * (1 - risk);
        const double residual = bin.positives - bin.samples() * risk;
        score = {score[0] + residual, score[1] + residual * x};
        information = {information[0] + weight, information[1] + weight * x, information[2] + weight * x * x};
      }
      const double variance = 1 / (information[2] - information[1] * information[1] / information[0]);
      const double turn = with_slope ? variance * (score[1] - information[1] / information[0] * score[0]) : 0;
      const double shift = (score[0] - information[1] * turn) / information[0];
      if (!std::isfinite(shift) || (with_slope && !(variance > 0 && variance < 1e6))) break;
      intercept += with_slope ? shift : std::clamp(shift, -2.0, 2.0);
      slope += turn;
      if (std::abs(shift) + std::abs(turn) > 1e-9) continue;
      measures.emplace_back(with_slope ? "calibration_slope" : "calibration_intercept",
                            with_slope ? normal_interval(slope, std::sqrt(variance))
                                       : normal_interval(intercept, 1 / std::sqrt(information[0])));
      break;
    }
  }
}

Named<Interval> RiskHistogram::measures(int64_t threshold) const {
  if (bins_.empty()) return {};
  Named<Interval> all;
  if (has_both()) all = {{"auc", auc()}, {"average_precision", {average_precision()}}};
  all.emplace_back("threshold", Interval{risk_at(threshold)});
  const auto add = [&](const char* name, double part, double whole) {
    if (whole > 0) all.emplace_back(name, proportion(part, whole));
  };
  const auto [hits, alarms] = counts_from(threshold);
  add("sensitivity", hits, positives_);
  add("specificity", negatives_ - alarms, negatives_);
  add("ppv", hits, hits + alarms);
  add("npv", negatives_ - alarms, samples() - hits - alarms);
  all.emplace_back("brier", mean_interval(squared_errors_[0], squared_errors_[1], samples(), 0));
  if (has_both()) add_calibration(all);
  return all;
}

// Up to ten groups of about equal size, and of at least twenty samples where there are so many.
Curve RiskHistogram::calibration_curve() const {
  const double groups = std::clamp(std::floor(samples() / 20), 1.0, 10.0);
  Curve curve;
  double seen = 0;
  double count = 0;
  double expected = 0;
  double observed = 0;
  for (const Bin& bin : std::views::reverse(bins_)) {
    seen += bin.samples();
    count += bin.samples();
    expected += bin.samples() * risk_of(bin.log_odds);
    observed += bin.positives;
    if (seen * groups < samples() * static_cast<double>(curve.size() + 1) && seen < samples()) continue;
    const Interval share = proportion(observed, count);
    curve.push_back({.x = expected / count, .y = share.value, .low = share.low, .high = share.high, .samples = count});
    count = expected = observed = 0;
  }
  return curve;
}

Named<Curve> RiskHistogram::curves() const {
  if (!has_both()) return {};
  Curve roc{{.x = 0, .y = 0}};
  Curve precision;
  double hits = 0;
  double alarms = 0;
  for (const Bin& bin : bins_) {
    hits += bin.positives;
    alarms += bin.negatives;
    const double threshold = bin.index == 0 ? 0 : risk_at(bin.index);
    roc.push_back({.x = alarms / negatives_, .y = hits / positives_, .threshold = threshold});
    precision.push_back({.x = hits / positives_, .y = hits / (hits + alarms), .threshold = threshold});
  }
  Curve benefit;
  Curve treat_all;
  for (int percent = 1; percent < 100; ++percent) {
    const int64_t bin = bin_at(percent / 100.0);
    const double risk = risk_at(bin);
    const double odds = risk / (1 - risk);
    const auto [treated_well, treated_in_vain] = counts_from(bin);
    benefit.push_back({.x = risk, .y = (treated_well - odds * treated_in_vain) / samples()});
    treat_all.push_back({.x = risk, .y = (positives_ - odds * negatives_) / samples()});
  }
  return {{"roc", roc},
          {"precision_recall", precision},
          {"calibration", calibration_curve()},
          {"net_benefit", benefit},
          {"treat_all", treat_all}};
}

}  // namespace medley
