#include "methods/commons/regression/likelihoods.h"

#include <ATen/ops/_unique2.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/softplus.h>

#include <cmath>

namespace medley::commons {
namespace {

// The loss of linear or logistic regression, and its first two derivatives by each row's score.
struct RowTerms {
  Tensor loss;
  Tensor slopes;
  Tensor weights;
};

RowTerms row_terms(TaskKind task, const Tensor& scores, const Tensor& y) {
  if (task == TaskKind::kRegression) return {(scores - y).square().sum() / 2, scores - y, y.new_ones(y.sizes())};
  const Tensor p = scores.sigmoid();
  return {(at::softplus(scores, 1, 40) - y * scores).sum(), p - y, p * (-scores).sigmoid()};
}

// Nothing if the site has one outcome only. Its intercept is then infinite, and its rows say nothing of the slopes.
std::optional<double> own_intercept(TaskKind task, const Tensor& scores, const Tensor& y) {
  constexpr int kMostSteps = 200;
  if (task == TaskKind::kRegression) return (y - scores).mean().item<double>();
  if (y.min().equal(y.max())) return std::nullopt;
  double intercept = -scores.mean().item<double>();
  for (int i = 0; i < kMostSteps; ++i) {
    const RowTerms terms = row_terms(task, scores + intercept, y);
    const auto step = (terms.slopes.sum() / terms.weights.sum().clamp_min(1e-300)).item<double>();
    intercept -= std::copysign(std::log1p(std::abs(step)), step);  // A step of this length always lowers the loss.
    if (std::abs(step) < 1e-10) break;
  }
  return intercept;
}

// Eliminating an intercept comes to centring the columns under the rows' weights.
std::pair<Tensor, RowTerms> columns_and_terms(TaskKind task, const Sample& sample, const Tensor& parameters,
                                              Intercept intercept) {
  const Tensor scores = sample.offset.addmv(sample.x, parameters);
  if (intercept == Intercept::kShared) return {sample.x, row_terms(task, scores, sample.y)};
  const std::optional<double> own = own_intercept(task, scores, sample.y);
  if (!own) return {sample.x, {scores.new_zeros({}), scores * 0, scores * 0}};
  const RowTerms terms = row_terms(task, scores + *own, sample.y);
  return {sample.x - terms.weights.matmul(sample.x) / terms.weights.sum().clamp_min(1e-300), terms};
}

// Cox's partial likelihood has a term for each event. By Efron's rule the l-th of d events at one time, counting from
// 0, has a share of l/d of those events' hazards taken out of its risk set.
class RiskSets {
 public:
  RiskSets(const Sample& sample, const Tensor& parameters)
      : x_(sample.x - sample.x.mean(0)), died_(sample.y.select(1, 1)) {
    const Tensor scores = sample.offset.addmv(x_, parameters);
    log_hazards_ = (scores - scores.max()).clamp_min(-500);
    hazards_ = log_hazards_.exp();
    std::tie(times_, time_of_row_, std::ignore) = at::_unique2(sample.y.select(1, 0), true, true);
    deaths_ = by_time(died_, time_of_row_);
    time_of_term_ = at::arange(times_.size(0), time_of_row_.options()).repeat_interleave(deaths_.round().to(at::kLong));
    const Tensor earlier = deaths_.cumsum(0) - deaths_;
    shares_ = (at::arange(time_of_term_.size(0), x_.options()) - of_terms(earlier)) / of_terms(deaths_);
    totals_ = at_risk(hazards_.unsqueeze(1));
  }

  Tensor loss() const { return totals_.log().sum() - died_.dot(log_hazards_); }

  Derivatives derivatives() const {
    const Tensor expected = expected_events();
    const Tensor mean = means();
    return {loss(), (expected - died_).matmul(x_), x_.t().mm(x_ * expected.unsqueeze(1)) - mean.t().mm(mean)};
  }

  // The score residuals, with their sign turned.
  Tensor row_gradients() const {
    return expected_events().unsqueeze(1) * x_ - hazards_.unsqueeze(1) * exposure(means() / totals_) -
           died_.unsqueeze(1) * surprises();
  }

  Schoenfeld schoenfeld() const {
    const Tensor events = died_.nonzero().flatten();
    return {times_.index_select(0, time_of_row_).index_select(0, events), surprises().index_select(0, events)};
  }

 private:
  Tensor by_time(const Tensor& values, const Tensor& time_of) const {
    Shape shape = values.sizes().vec();
    shape[0] = times_.size(0);
    return values.new_zeros(shape).index_add_(0, time_of, values);
  }
  Tensor of_terms(const Tensor& by_times) const { return by_times.index_select(0, time_of_term_); }

  // For each term, the sum of some values [rows, any] over its risk set.
  Tensor at_risk(const Tensor& values) const {
    return of_terms(by_time(values, time_of_row_).flip(0).cumsum(0).flip(0)) -
           shares_.unsqueeze(1) * of_terms(by_time(values * died_.unsqueeze(1), time_of_row_));
  }
  // For each row, the sum of some values [terms, any] over the risk sets that it is in.
  Tensor exposure(const Tensor& values) const {
    return by_time(values, time_of_term_).cumsum(0).index_select(0, time_of_row_) -
           died_.unsqueeze(1) * by_time(values * shares_.unsqueeze(1), time_of_term_).index_select(0, time_of_row_);
  }

  Tensor means() const { return at_risk(x_ * hazards_.unsqueeze(1)) / totals_; }
  Tensor expected_events() const { return hazards_ * exposure(totals_.reciprocal()).flatten(); }
  Tensor surprises() const {
    return x_ - (by_time(means(), time_of_term_) / deaths_.clamp_min(1).unsqueeze(1)).index_select(0, time_of_row_);
  }

  Tensor x_;
  Tensor died_;
  Tensor log_hazards_;
  Tensor hazards_;
  Tensor times_;  // the distinct ones, rising
  Tensor time_of_row_;
  Tensor deaths_;  // at each time
  Tensor time_of_term_;
  Tensor shares_;
  Tensor totals_;  // [terms, 1]: the hazard of each risk set
};

}  // namespace

Tensor loss_at(TaskKind task, const Sample& sample, const Tensor& parameters) {
  if (sample.size() == 0) return parameters.new_zeros({});
  if (task == TaskKind::kSurvival) return RiskSets(sample, parameters).loss();
  return columns_and_terms(task, sample, parameters, Intercept::kShared).second.loss;
}

Derivatives derivatives_at(TaskKind task, const Sample& sample, const Tensor& parameters, Intercept intercept) {
  const int64_t size = parameters.size(0);
  if (sample.size() == 0)
    return {parameters.new_zeros({}), parameters.new_zeros({size}), parameters.new_zeros({size, size})};
  if (task == TaskKind::kSurvival) return RiskSets(sample, parameters).derivatives();
  const auto [x, terms] = columns_and_terms(task, sample, parameters, intercept);
  return {terms.loss, terms.slopes.matmul(x), x.t().mm(x * terms.weights.unsqueeze(1))};
}

Tensor row_gradients(TaskKind task, const Sample& sample, const Tensor& parameters) {
  if (task == TaskKind::kSurvival) return RiskSets(sample, parameters).row_gradients();
  const auto [x, terms] = columns_and_terms(task, sample, parameters, Intercept::kOwn);
  return x * terms.slopes.unsqueeze(1);
}

Schoenfeld schoenfeld_residuals(const Sample& sample, const Tensor& parameters) {
  return RiskSets(sample, parameters).schoenfeld();
}

}  // namespace medley::commons
