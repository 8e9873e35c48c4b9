#include "methods/commons/regression/fit.h"

#include <ATen/ops/cholesky_inverse.h>
#include <ATen/ops/cholesky_solve.h>
#include <ATen/ops/stack.h>

#include <cmath>
#include <limits>

#include "core/threads/run_context.h"
#include "methods/commons/inference.h"

namespace medley::commons {
namespace {

// Newton's method for one output of one model, with steps halved where they raise the loss.
class Newton {
 public:
  // `parameters` is changed in place. Without `ridges` there is no penalty, and aliased parameters stay at 0.
  Newton(Tensor parameters, Tensor ridges, double tolerance)
      : parameters_(std::move(parameters)), ridges_(std::move(ridges)), tolerance_(tolerance) {}

  void advance(const Message& total, int64_t model, int64_t output) {
    const auto part = [&](const char* field) { return total[field][model][output]; };
    const Tensor ridges = ridges_.defined() ? ridges_ : parameters_.new_zeros(parameters_.sizes());
    const auto loss = (part("loss") + ridges.dot(parameters_.square()) / 2).item<double>();
    if (loss > loss_ + 1e-4) {
      parameters_.lerp_(accepted_, 0.5);
      return;
    }
    loss_ = loss;
    held_out_ = part("held_out").item<double>();
    accepted_ = parameters_.clone();
    if (!free_.defined()) {
      const Tensor all = ridges.ge(0);
      free_ = (ridges_.defined() ? all : identified(part("hessian"), all)).nonzero().flatten();
    }
    converged_ = free_.size(0) == 0;
    if (converged_) return;
    const Tensor gradient = (part("gradient") + ridges * parameters_).index_select(0, free_);
    factor_ = cholesky_with_ridge(among_free(part("hessian") + ridges.diag()), 1e-9);
    const Tensor step = at::cholesky_solve(gradient.unsqueeze(1), factor_).flatten();
    parameters_.index_add_(0, free_, step, -1);
    converged_ = step.dot(gradient).item<double>() < tolerance_;
  }

  bool converged() const { return converged_; }
  double loss() const { return loss_; }
  double held_out() const { return held_out_; }
  /// The places of the parameters that are fitted.
  const Tensor& free() const { return free_; }
  Tensor among_free(const Tensor& matrix) const { return matrix.index_select(0, free_).index_select(1, free_); }
  Tensor inverse_hessian() const { return at::cholesky_inverse(factor_); }

 private:
  Tensor parameters_;
  Tensor ridges_;
  double tolerance_;
  Tensor accepted_;
  Tensor free_;
  Tensor factor_;
  double loss_ = std::numeric_limits<double>::infinity();
  double held_out_ = 0;
  bool converged_ = false;
};

class Fitter {
 public:
  Fitter(const RegressionProblem& problem, const AskForSums& ask, const Restraint& restraint)
      : problem_(problem), ask_(ask), restraint_(restraint) {}

  RegressionFit fit() const {
    const Tensor parameters = zeros(problem_.parameters(problem_.models()), DType::kFloat64);
    RegressionFit found{.penalty = choose_penalty()};
    const std::vector<Newton> fits = minimise(kNewton, parameters, found.penalty, 1e-9);
    found.heads = parameters.narrow(0, 0, kFits).to(at::kFloat);
    found.converged = std::ranges::all_of(std::span(fits).first(kFits * problem_.outputs), &Newton::converged);
    if (problem_.coefficients)
      found.inference = infer(parameters[kUnpenalisedModel], std::span(fits).last(problem_.outputs));
    return found;
  }

 private:
  std::vector<Newton> minimise(const char* step, const Tensor& parameters, double penalty, double tolerance) const {
    // A coefficient that separates the outcomes grows by about 1 in each step, and its loss falls e-fold.
    constexpr int kMostSteps = 60;
    const Tensor ridges = parameters.new_full({problem_.width + 1}, std::max(penalty, 1e-6));
    ridges[problem_.width].fill_(restraint_.intercept_penalty);
    const int64_t outputs = problem_.outputs;
    std::vector<Newton> fits;
    for (int64_t i = 0; i < parameters.size(0) * outputs; ++i) {
      const bool unpenalised = step == std::string_view(kNewton) && i / outputs == kUnpenalisedModel;
      fits.emplace_back(parameters[i / outputs][i % outputs], unpenalised ? Tensor() : ridges, tolerance);
    }
    for (int steps = 0; steps < kMostSteps && !std::ranges::all_of(fits, &Newton::converged); ++steps) {
      check_stop();
      std::vector<bool> active(fits.size());
      for (size_t i = 0; i < fits.size(); ++i) active[i] = !fits[i].converged();
      const Message total =
          ask_(step, {{"parameters", parameters.clone()}, {"active", tensor_of(active).view({-1, outputs})}});
      for (int64_t i = 0; i < std::ssize(fits); ++i) {
        if (active[i]) fits[i].advance(total, i / outputs, i % outputs);
      }
    }
    return fits;
  }

  // From the largest penalty down, each fit beginning where the last ended, until two in a row are worse than the best.
  double choose_penalty() const {
    const Numbers& penalties = problem_.penalties;
    if (penalties.size() == 1) return penalties.front();
    const Tensor parameters = zeros(problem_.parameters(kFolds), DType::kFloat64);
    Numbers losses;
    size_t best = 0;
    for (size_t i = 0; i < penalties.size(); ++i) {
      double loss = 0;
      for (const Newton& fit : minimise(kCrossValidate, parameters, penalties[i], 1e-4)) loss += fit.held_out();
      losses.push_back(loss);
      if (loss < losses[best]) best = i;
      if (i >= best + 2 && loss > losses[best] * 1.002) break;
    }
    // Half the squared error is in nats only where the variance is 1.
    const double gain = losses.front() - losses[best];
    const double nats = problem_.task == TaskKind::kRegression ? gain * restraint_.rows / (2 * losses[best]) : gain;
    return restraint_.evidence == 0 || nats > restraint_.evidence ? penalties[best] : penalties.front();
  }

  Tensors infer(const Tensor& parameters, std::span<const Newton> fits) const {
    const Message total = ask_(kInference, {{"parameters", parameters.clone()}});
    const auto clusters = total["clusters"].item<double>();
    const bool linear = problem_.task == TaskKind::kRegression;
    const double residual_freedom =
        (total["rows"] - total["sites"]).item<double>() - static_cast<double>(fits[0].free().size(0));
    const Tensor errors = parameters.new_zeros(parameters.sizes());
    Tensors found{
        {kFreedom, scalar_of(!linear ? 0 : std::max(problem_.clustered ? clusters - 1 : residual_freedom, 1.0))}};
    if (problem_.task == TaskKind::kSurvival) found[kHazardTrends] = parameters.new_zeros({problem_.width});
    for (int64_t output = 0; output < problem_.outputs; ++output) {
      const Newton& fit = fits[output];
      if (fit.free().size(0) == 0) continue;
      const Tensor inverse = fit.inverse_hessian();
      Tensor variances = inverse.diagonal() * (linear ? 2 * fit.loss() / std::max(residual_freedom, 1.0) : 1);
      if (problem_.clustered) variances = sandwich(inverse, fit.among_free(total["meat"][output]), clusters);
      const bool has_none = !fit.converged() || (linear && residual_freedom < 1);
      errors[output].index_copy_(
          0, fit.free(), standard_errors(variances, has_none ? inverse.diagonal() + 1e300 : inverse.diagonal()));
      if (problem_.task == TaskKind::kSurvival)
        found[kHazardTrends].index_copy_(0, fit.free(), hazard_trends(total, fit, inverse));
    }
    found[kCoefficients] = at::stack({parameters, errors}).narrow(2, 0, problem_.width).contiguous();
    return found;
  }

  // Grambsch and Therneau's test (1994): the slope of each scaled Schoenfeld residual on log time, over its error.
  static Tensor hazard_trends(const Message& total, const Newton& fit, const Tensor& inverse) {
    const Tensor& moments = total["log_times"];
    const Tensor events = moments[0].clamp_min(1);
    const Tensor centred = total["schoenfeld"][1] - moments[1] / events * total["schoenfeld"][0];
    const Tensor spread = moments[2] - moments[1].square() / events;
    const Tensor trends =
        inverse.mv(centred.index_select(0, fit.free())) * (events / (spread * inverse.diagonal())).sqrt();
    return spread.item<double>() > 1e-6 ? trends : inverse.diagonal() * 0;
  }

  const RegressionProblem& problem_;
  const AskForSums& ask_;
  Restraint restraint_;
};

}  // namespace

RegressionFit fit_regression(const RegressionProblem& problem, const AskForSums& ask, const Restraint& restraint) {
  return Fitter(problem, ask, restraint).fit();
}

}  // namespace medley::commons
