#include "methods/commons/logistic.h"

#include <ATen/ops/_unique2.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/cholesky_inverse.h>
#include <ATen/ops/linalg_solve.h>
#include <ATen/ops/one_hot.h>
#include <ATen/ops/stack.h>

#include <cmath>

#include "methods/commons/inference.h"

namespace medley::commons {
namespace {

constexpr int64_t kUnpenalised = kFits;
// It makes a singular matrix solvable, and is small enough to leave standard errors alone.
constexpr double kJitter = 1e-6;

int64_t models_of(const Problem& problem) { return problem.coefficients ? kFits + 1 : kFits; }

// Each class has a row of its own, so with two the log odds are twice either row, and this is scikit-learn's penalty.
double ridge_of(const Problem& problem) { return 2 * std::max(problem.penalty, 1e-4); }

// One model's rows in float64, with a last column of ones.
struct Design {
  Tensor x;
  Tensor targets;  // one-hot
  std::vector<int64_t> groups;
};

Design design_of(const SiteRows& rows, int64_t model, int64_t classes) {
  Tensor x = rows.training.features();
  Tensor labels = rows.training.labels();
  std::vector<int64_t> groups = rows.training.data().groups();
  if (const LabelledFeatures* added = model == kTuning ? nullptr : rows.added_by(kFinal)) {
    x = at::cat({x, added->features()});
    labels = at::cat({labels, added->labels()});
    std::ranges::copy(added->data().groups(), std::back_inserter(groups));
  }
  x = at::cat({x, x.new_ones({x.size(0), 1})}, 1).to(at::kDouble);
  if (model == kUnpenalised) x = as_statisticians_code(x, rows.training.data());
  return {x, at::one_hot(labels, classes).to(at::kDouble), groups};
}

Tensor with_ridge(Tensor matrix, double ridge) {
  matrix.diagonal().add_(ridge);
  return matrix;
}

// Minimises the cross-entropy of scores + intercepts, plus ridge · ‖intercepts‖² / 2. The damping is the one under
// which every step lowers a logistic loss (Bach, 2010).
Tensor best_intercepts(const Tensor& scores, const Tensor& targets, double ridge) {
  constexpr int kMostSteps = 200;
  Tensor intercepts = scores.new_zeros({scores.size(1)});
  for (int i = 0; i < kMostSteps; ++i) {
    const Tensor p = (scores + intercepts).softmax(1);
    const Tensor gradient = (p - targets).sum(0) + ridge * intercepts;
    const Tensor step = at::linalg_solve(with_ridge(p.sum(0).diag() - p.t().mm(p), ridge), gradient);
    const auto range = (step.max() - step.min()).item<double>();
    if (!(range > 1e-7)) return intercepts - step;
    intercepts = intercepts - step * (std::log1p(range) / range);
  }
  return intercepts;
}

Tensor softmax_hessian(const Tensor& x, const Tensor& p) {
  constexpr int64_t kRowsAtOnce = 2048;
  const int64_t width = x.size(1);
  Tensor hessian = x.new_zeros({p.size(1) * width, p.size(1) * width});
  for (int64_t first = 0; first < x.size(0); first += kRowsAtOnce) {
    const Tensor rows = x.slice(0, first, first + kRowsAtOnce);
    const Tensor weighted = (p.slice(0, first, first + kRowsAtOnce).unsqueeze(2) * rows.unsqueeze(1)).flatten(1);
    hessian.addmm_(weighted.t(), weighted, 1, -1);
    for (int64_t at = 0; at < hessian.size(0); at += width)
      hessian.narrow(0, at, width).narrow(1, at, width).addmm_(weighted.narrow(1, at, width).t(), rows);
  }
  return hessian;
}

}  // namespace

Step newton_step(const Problem& problem) {
  const int64_t models = models_of(problem);
  const int64_t size = problem.classes * (problem.width + 1);
  Step step{.name = "newton",
            .down = {{"parameters", Content::kWeights, DType::kFloat64, problem.heads(models)},
                     labels("known", DType::kBool, {problem.classes})},
            .up = summed({metrics("loss", {models}), statistics("gradient", DType::kFloat64, {models, size}),
                          statistics("hessian", DType::kFloat64, {models, size, size})})};
  if (problem.clustered)
    step.up.schema.insert(step.up.schema.end(),
                          {statistics("meat", DType::kFloat64, {size, size}), counts("clusters", {})});
  return step;
}

Message newton_sums(const Problem& problem, const Message& down, const SiteRows& rows) {
  std::vector<Tensor> losses;
  std::vector<Tensor> gradients;
  std::vector<Tensor> hessians;
  Tensors sums;
  for (int64_t model = 0; model < models_of(problem); ++model) {
    const auto [x, targets, groups] = design_of(rows, model, problem.classes);
    // Without a penalty, the intercept of a class that the site lacks is minus infinity.
    const Tensor possible = model == kUnpenalised ? targets.sum(0).gt(0) : down["known"];
    const double ridge = model == kUnpenalised ? 1e-7 : ridge_of(problem);
    const Tensor scores = x.mm(down["parameters"][model].t()).masked_fill(possible.logical_not(), kNever);
    const Tensor intercepts = best_intercepts(scores, targets, ridge);
    const Tensor log_p = (scores + intercepts).log_softmax(1);
    const Tensor p = log_p.exp();
    losses.push_back(ridge / 2 * intercepts.square().sum() - (log_p * targets).sum());
    gradients.push_back((p - targets).t().mm(x).flatten());

    // An intercept has the same column as its class's bias.
    const Tensor hessian = softmax_hessian(x, p);
    const Tensor across = hessian.slice(0, problem.width, std::nullopt, problem.width + 1);
    const Tensor own = with_ridge(across.slice(1, problem.width, std::nullopt, problem.width + 1).clone(), ridge);
    const Tensor through_intercepts = at::linalg_solve(own, across);
    hessians.push_back(hessian - across.t().mm(through_intercepts));
    if (model != kUnpenalised || !problem.clustered) continue;
    const Tensor clusters = std::get<1>(at::_unique2(tensor_of(groups), true, true));
    const Tensor errors = p - targets;
    sums["meat"] =
        cluster_products((errors.unsqueeze(2) * x.unsqueeze(1)).flatten(1) - errors.mm(through_intercepts), clusters);
    sums["clusters"] = clusters.max() + 1;
  }
  sums.insert({{"loss", at::stack(losses)}, {"gradient", at::stack(gradients)}, {"hessian", at::stack(hessians)}});
  return Message(sums);
}

Tensor site_intercepts(const Problem& problem, const Tensor& heads, const Tensor& pooled, const SiteRows& rows) {
  Tensor offsets = pooled.clone();
  for (int64_t fit = 0; fit < kFits; ++fit) {
    const auto [x, targets, groups] = design_of(rows, fit, problem.classes);
    // A site whose sums are not in yet may hold a class that the heads never predict.
    const Tensor known = heads[fit].select(1, problem.width).gt(kNever / 2);
    const Tensor usable = (targets * known).sum(1).nonzero().flatten();
    const Tensor scores = x.mm(heads[fit].to(at::kDouble).t()) + pooled[fit];
    offsets[fit].add_(
        best_intercepts(scores.index_select(0, usable), targets.index_select(0, usable), ridge_of(problem)));
  }
  return offsets;
}

void LogisticFit::restart(const Tensor& known) {
  const int64_t models = models_of(problem_);
  const Shape shape{models, problem_.classes, problem_.width + 1};
  const Tensor free = known.view({1, -1, 1}).expand(shape).contiguous();
  if (problem_.coefficients) {
    free[kUnpenalised][known.to(at::kLong).argmax().item<int64_t>()].fill_(false);
    free[kUnpenalised].select(1, problem_.width).fill_(false);
  }
  state_ = {{"known", known},
            {"free", free.flatten(1)},
            {"parameters", zeros(shape, DType::kFloat64)},
            {"accepted", zeros(shape, DType::kFloat64)},
            {"loss", zeros({models}, DType::kFloat64)},
            {"variances", zeros({shape[1], shape[2]}, DType::kFloat64)},
            {"steps", scalar_of(int64_t{0})}};
  if (problem_.clustered) state_["robust"] = state_.at("variances").clone();
  forget_losses();
}

bool LogisticFit::receive(const Message& total) {
  // A coefficient that separates the classes grows by about 1 in each step, and never converges.
  constexpr int64_t kMostSteps = 40;
  for (auto& [name, value] : state_) value = value.clone();  // They are changed in place, and may have been sent.
  const auto steps = state_.at("steps").add_(1).item<int64_t>();
  if (steps == 1 && problem_.coefficients) {
    const Tensor free = state_.at("free")[kUnpenalised];
    free.copy_(identified(total["hessian"][kUnpenalised], free));
  }
  bool converged = true;
  for (int64_t model = 0; model < models_of(problem_); ++model) converged &= advance(model, total);
  return converged || steps == kMostSteps;
}

bool LogisticFit::advance(int64_t model, const Message& total) {
  const Tensor parameters = state_.at("parameters")[model].flatten();
  const Tensor accepted = state_.at("accepted")[model].flatten();
  Tensor ridges = zeros({problem_.classes, problem_.width + 1}, DType::kFloat64);
  if (model != kUnpenalised) ridges.narrow(1, 0, problem_.width).fill_(ridge_of(problem_));
  ridges = ridges.flatten();
  const Tensor loss = total["loss"][model] + (ridges * parameters.square()).sum() / 2;
  if ((loss - state_.at("loss")[model]).item<double>() > 1e-3) {
    parameters.lerp_(accepted, 0.5);
    return false;
  }
  state_.at("loss")[model].copy_(loss);
  accepted.copy_(parameters);

  const Tensor free = state_.at("free")[model].nonzero().flatten();
  if (free.size(0) == 0) return true;
  const Tensor gradient = (total["gradient"][model] + ridges * parameters).index_select(0, free);
  const Tensor hessian = (total["hessian"][model] + ridges.diag()).index_select(0, free).index_select(1, free);
  // A shift of all biases changes nothing, so the penalised Hessians are singular, and need more than jitter.
  const Tensor inverse = at::cholesky_inverse(cholesky_with_ridge(hessian, model == kUnpenalised ? kJitter : 1e-3));
  const Tensor step = inverse.mv(gradient);
  parameters.index_add_(0, free, step, -1);
  if (model == kUnpenalised) state_.at("variances").view(-1).index_copy_(0, free, inverse.diagonal());
  if (model == kUnpenalised && problem_.clustered) {
    const Tensor meat = total["meat"].index_select(0, free).index_select(1, free);
    state_.at("robust").view(-1).index_copy_(0, free, sandwich(inverse, meat, total["clusters"].item<double>()));
  }
  return step.dot(gradient).item<double>() < 1e-9;
}

Tensor LogisticFit::heads() const {
  const Tensor heads = state_.at("accepted").narrow(0, 0, kFits).to(at::kFloat);
  heads.select(2, problem_.width).masked_fill_(state_.at("known").logical_not(), kNever);
  return heads;
}

Tensor LogisticFit::coefficients() const {
  const Tensor& variances = state_.at("variances");
  const Tensor errors = standard_errors(problem_.clustered ? state_.at("robust") : variances, variances);
  return at::stack({state_.at("accepted")[kUnpenalised], errors}).narrow(2, 0, problem_.width).contiguous();
}

}  // namespace medley::commons
