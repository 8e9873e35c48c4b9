// Steps 1 and 2 of Commons: sums over rows, and the heads that follow from them in closed form. That is linear
// discriminant analysis, or for words naive Bayes.
#pragma once

#include "methods/commons/site_rows.h"

namespace medley::commons {

/// "counts" [fits, classes], "sums" [fits, classes, width] and, but for words, "gram" [fits, one triangle]. Each fit's
/// part covers the rows that it adds.
Schema sums_schema(const Problem& problem);
Tensors sums_of(const Problem& problem, const SiteRows& rows, bool with_gram = true);
/// The "gram" that the rows behind these "counts" and "sums" would have, were each at its class's mean.
Tensor gram_of_means(const Problem& problem, const Tensors& totals);

/// The class means and the covariance of one fit's rows.
class Discriminant {
 public:
  /// `totals` has the fields of sums_schema(), in any precision.
  Discriminant(const Problem& problem, const Tensors& totals, int64_t fit);

  /// At a temperature of 1, and with no prior.
  Tensor head(double shrinkage) const;

  /// Divides a gradient [classes, width + 1] by the features' shrunk second moments, which stand in for the
  /// curvature of the softmax loss.
  std::function<Tensor(const Tensor&)> preconditioner() const;

 private:
  Tensor naive_bayes(double smoothing) const;
  Tensor linear_discriminant(double shrinkage) const;

  Problem problem_;
  Tensor counts_;  // [classes, 1]
  Tensor sums_;    // [classes, width]
  double rows_;
  Tensor mean_;    // [width]
  Tensor gaps_;    // from the mean to each class's mean
  Tensor within_;  // the lower triangle of the covariance within classes
  double variance_ = 0;
};

}  // namespace medley::commons
