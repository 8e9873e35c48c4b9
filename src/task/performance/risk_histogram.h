// The predicted risks of one yes-or-no outcome, binned by their log odds, and all that follows from them.
#pragma once

#include "task/performance/analysis.h"

namespace medley {

class RiskHistogram {
 public:
  static constexpr int64_t kBins = 1000;
  static constexpr double kReach = 10;  ///< The bins cover log odds from −kReach to kReach.
  /// For each bin the samples without and with the outcome and their summed log odds; then the sums of the squared
  /// errors and of their squares.
  static constexpr int64_t kSize = 3 * kBins + 2;

  static Numbers sums_of(const Scored& scored, int64_t output);
  /// The risk at which a bin begins, and the bin that begins nearest to a risk.
  static double risk_at(int64_t bin);
  static int64_t bin_at(double risk);

  explicit RiskHistogram(Sum sums);

  double samples() const { return positives_ + negatives_; }
  double positives() const { return positives_; }
  bool has_both() const { return positives_ > 0 && negatives_ > 0; }

  /// The bin from which predicting the outcome gives the largest sensitivity plus specificity, which is Youden's rule.
  int64_t best_threshold() const;
  Named<Interval> measures(int64_t threshold) const;
  /// The most by which the AUC can differ from that of the risks before they were binned.
  double auc_error() const;
  Named<Curve> curves() const;

 private:
  struct Bin {
    int64_t index;
    double negatives;
    double positives;
    double log_odds;  // their mean

    double samples() const { return negatives + positives; }
  };

  /// Of the bins from this one up: the samples with the outcome, and those without.
  std::pair<double, double> counts_from(int64_t threshold) const;
  Interval auc() const;
  double average_precision() const;
  void add_calibration(Named<Interval>& measures) const;
  Curve calibration_curve() const;

  std::vector<Bin> bins_;  // those with samples, from the highest risk down
  double positives_ = 0;
  double negatives_ = 0;
  Sum squared_errors_;
};

}  // namespace medley
