#pragma once

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

namespace medley::report {

/// The mean of some independent trials, and how well they pin it down.
struct Estimate {
  int trials = 0;
  double mean = 0;
  double deviation = 0;  ///< The sample standard deviation. Like `margin`, it is 0 for a single trial.
  double margin = 0;     ///< Half the width of the mean's 95% interval, by Student's t.

  double low() const { return mean - margin; }
  double high() const { return mean + margin; }
  /// Whether the interval leaves out zero. One trial has no interval.
  bool clear() const { return trials > 1 && (low() > 0 || high() < 0); }
};

/// Nothing if there are no values.
std::optional<Estimate> estimate(const std::vector<double>& values);

/// The t for which Student's distribution has 95% of its weight between −t and t.
double student_95(int degrees_of_freedom);

/// Wilson's 95% interval for a share that was measured on this many samples.
std::pair<double, double> wilson_interval(double share, int64_t samples);

}  // namespace medley::report
