#pragma once

#include <vector>

#include "core/versioned.h"
#include "medley/random.h"

namespace medley::audit {

/// An attack's scores for what it should pick out, and for what it should not.
struct Scored {
  std::vector<double> positives;
  std::vector<double> negatives;

  void add(const Scored& more);
};

/// The share of the positives above the lowest threshold that at most this share of the negatives pass.
double true_positive_rate(Scored scored, double false_positive_rate);

/// "auc" and "tpr" at 1% false positives, each as "value", "low" and "high": a 95% bootstrap interval. Null unless
/// there are scores of both kinds.
Json roc_figures(const Scored& scored, Stream stream);

}  // namespace medley::audit
