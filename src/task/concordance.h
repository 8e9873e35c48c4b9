// Harrell's C-index, as sums that add up over sites.
#pragma once

#include "medley/model.h"

namespace medley {

/// A pair is comparable if one sample has an event while the other is still at risk, as one that is censored at that
/// very time is. It is concordant if the first has the higher risk, and a tie in risk counts half.
struct Concordance {
  double concordant = 0;
  double comparable = 0;
  /// With c and m a sample's own concordant and comparable pairs: the sums of c², c·m and m².
  std::array<double, 3> products{};

  /// From float64 risks [samples, 1] and targets [samples, 2] on the CPU, in n log n steps.
  static Concordance of(const Tensor& risks, const Tensor& targets);

  /// That of the C-index, by the infinitesimal jackknife. There must be a comparable pair.
  double standard_error() const;
};

}  // namespace medley
