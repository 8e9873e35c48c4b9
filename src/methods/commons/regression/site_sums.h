// The sums from which the regressions are fitted: their steps, and a site's part of each.
#pragma once

#include "methods/commons/regression/likelihoods.h"

namespace medley::commons {

/// Each takes "parameters" [models, outputs, width + 1], and "active" for those that are still being fitted. Up come
/// their "loss", "gradient" and "hessian". The models of the first step each leave out one fold of the training rows,
/// whose loss is "held_out". Those of the second are the two fits and then the unpenalised one, if there is any.
inline constexpr const char* kCrossValidate = "cross_validate";
inline constexpr const char* kNewton = "newton";
/// What the standard errors and the test of proportional hazards need of the unpenalised model.
inline constexpr const char* kInference = "inference";

inline constexpr int64_t kFolds = 5;
inline constexpr int64_t kUnpenalisedModel = kFits;

struct RegressionProblem {
  TaskKind task = TaskKind::kRegression;
  int64_t outputs = 1;
  int64_t width = 0;
  Numbers penalties;          ///< To choose among, the largest first.
  bool coefficients = false;  ///< Whether there is an unpenalised model.
  bool clustered = false;

  static RegressionProblem of(const Setup& setup);

  int64_t models() const { return coefficients ? kFits + 1 : kFits; }
  Shape parameters(int64_t count) const { return {count, outputs, width + 1}; }
  std::vector<Step> steps() const;
};

class RegressionRows {
 public:
  RegressionRows(const Setup& setup, const Context& context);

  /// The same rows, whose scores begin with those of heads [fits, outputs, width + 1].
  RegressionRows on_top_of(const Tensor& heads) const;
  Message answer(const RegressionProblem& problem, const std::string& step, const Message& down) const;

 private:
  Sample sample_for(int64_t model, int64_t output) const;
  Message newton_sums(const std::string& step, const Message& down) const;
  Message inference_sums(const RegressionProblem& problem, const Tensor& parameters) const;

  TaskKind task_;
  View training_;
  int64_t training_size_;  // The validation rows follow these.
  Tensor x_;
  Tensor targets_;
  Tensor groups_;  // numbered from 0; without groups, each row is one
  Tensor folds_;   // of the training rows
  Tensor heads_;
};

}  // namespace medley::commons
