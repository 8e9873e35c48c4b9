// Step 4 of Commons for narrow tables: the pooled logistic regression with an intercept for each site, by Newton's
// method. A site solves for its own intercepts and eliminates them from its gradient and Hessian, so they never leave.
#pragma once

#include "methods/commons/site_rows.h"

namespace medley::commons {

/// Down go "parameters" and "known". Up come "loss", "gradient" and "hessian". There is a model for each fit, and then
/// the unpenalised one if the problem has coefficients.
Step newton_step(const Problem& problem);
Message newton_sums(const Problem& problem, const Message& down, const SiteRows& rows);

/// float32 [fits, classes]: the site's shrunk intercepts under these heads, as offsets to their scores. `pooled` is the
/// prior that the heads leave out.
Tensor site_intercepts(const Problem& problem, const Tensor& heads, const Tensor& pooled, const SiteRows& rows);

class LogisticFit {
 public:
  explicit LogisticFit(const Problem& problem) : problem_(problem) {}

  /// Begins again from zero, with the classes that are `known`.
  void restart(const Tensor& known);
  Message request() const { return {{"parameters", state_.at("parameters")}, {"known", state_.at("known")}}; }
  /// Takes a step from the total of the sites' answers. Returns whether all models have converged.
  bool receive(const Message& total);
  /// For when the next total is over other rows than the last, so that their losses do not compare.
  void forget_losses() { state_.at("loss") = state_.at("loss") + 1e300; }

  /// The two fits, with the overall intercepts as their biases.
  Tensor heads() const;
  /// float64 [2, classes, width]: the unpenalised log odds against the first known class, and their standard errors.
  /// The error is 0 for what was left out, and −1 where the data does not bound the estimate.
  Tensor coefficients() const;

  void state(State& state, const std::string& name) { state(name, state_); }

 private:
  bool advance(int64_t model, const Message& total);

  Problem problem_;
  Tensors state_;
};

}  // namespace medley::commons
