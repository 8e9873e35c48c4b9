// Fitting the regressions from sums, whoever adds them up: the server for all sites, or a site for its own rows.
#pragma once

#include "methods/commons/regression/site_sums.h"

namespace medley::commons {

/// Returns the total of a step.
using AskForSums = std::function<Message(const std::string& step, const Message& down)>;

/// How a fit leans to 0, beside the penalty on its slopes.
struct Restraint {
  double intercept_penalty = 1e-6;
  /// In nats: by how much a smaller penalty must beat the largest in cross-validation.
  double evidence = 0;
  double rows = 0;  ///< With `evidence`: the training rows.
};

struct RegressionFit {
  double penalty = 0;
  Tensor heads;  ///< float32 [fits, outputs, width + 1]
  bool converged = true;
  /// The fields kCoefficients, kFreedom and, for survival, kHazardTrends, if the problem has coefficients.
  Tensors inference;
};

/// Chooses the penalty by cross-validation on the training rows, and then fits by Newton's method.
RegressionFit fit_regression(const RegressionProblem& problem, const AskForSums& ask, const Restraint& restraint = {});

}  // namespace medley::commons
