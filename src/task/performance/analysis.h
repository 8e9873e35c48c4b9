// The measures, intervals and curves that a journal asks for, from two sums over sites. The first gives the settings of
// the second: a threshold, or the ranges of some histograms. docs/clinical.md defines each figure.
#pragma once

#include <limits>

#include "task/task.h"

namespace medley {

/// What a predictor made of some samples.
struct Scored {
  Tensor scores;   ///< float64 [samples, outputs], on the CPU. Of classes they are the log odds of the positive one.
  Tensor targets;  ///< float64 [samples, targets]
  std::vector<Subgroups> subgroups;  ///< For each sample, or empty.

  /// Leaves out the samples whose scores are not finite.
  static Scored by(const Tensor& scores, const View& data, const Target& target);

  int64_t size() const { return scores.size(0); }
  Scored in_subgroup(size_t subgroup) const;
};

using Sum = std::span<const double>;

/// It has no state. Each vector has a size that follows from the target alone, so it can be added up under masks.
class Analysis {
 public:
  struct Sizes {
    int64_t first_sums;
    int64_t settings;
    int64_t sums;
  };

  virtual ~Analysis() = default;

  virtual Sizes sizes() const = 0;
  virtual Numbers first_sums(const Scored& test, const Scored& validation) const = 0;
  virtual Numbers settings(Sum first_total) const = 0;
  virtual Numbers sums(const Scored& test, Sum settings) const = 0;
  /// One for each output, without a scope or a name.
  virtual std::vector<PerformanceRow> rows(Sum total, Sum settings, bool with_curves) const = 0;
  /// How the figures were made, and what binning cost them.
  virtual Names notes(Sum total, Sum settings) const = 0;

  /// The sums of all samples, and then those of each subgroup.
  Numbers sums_by_subgroup(const Scored& test, Sum settings, size_t subgroups) const;
  /// From a total of those.
  Performance performance(Sum total, Sum settings, const Names& subgroups) const;
  /// Adds one site's rows, from its own part of that total.
  void add_site(const std::string& name, Sum own, Sum settings, Performance& performance) const;
};

/// Null for classes of which none is the positive one. `thresholds` are probabilities, one for each output, which stand
/// in for those that validation data would give.
std::unique_ptr<Analysis> analysis_for(TaskKind task, const Target& target, const Numbers& thresholds = {});

std::unique_ptr<Analysis> risk_analysis(Names outputs, Numbers thresholds);
std::unique_ptr<Analysis> residual_analysis(const Target& target);
std::unique_ptr<Analysis> survival_analysis(const Target& target);

/// value ± 1.96 standard errors, kept within the bounds.
Interval normal_interval(double value, double error, double least = -std::numeric_limits<double>::infinity(),
                         double most = std::numeric_limits<double>::infinity());
/// That of a mean, from the sums of some values and of their squares.
Interval mean_interval(double sum, double squares, double samples,
                       double least = -std::numeric_limits<double>::infinity());

/// The bin of a value, among `bins` of equal width from `low` to `high`. The first and the last take all beyond them.
int64_t bin_of(double value, double low, double high, int64_t bins);

}  // namespace medley
