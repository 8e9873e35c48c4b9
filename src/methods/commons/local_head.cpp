#include "methods/commons/local_head.h"

#include <ATen/ops/cat.h>
#include <ATen/ops/linalg_solve_triangular.h>

namespace medley::commons {
namespace {

Tensor fitted_heads(const Problem& problem, const Tensors& sums, const SiteRows& rows, bool refine) {
  constexpr int kMostRequests = 100;
  const auto ask = [&](const Request& request) { return answer(problem, request.step, request.down, rows); };
  Learner learner(problem);
  learner.add(sums, ask, refine);
  for (int i = 0; i < kMostRequests; ++i) {
    const std::optional<Request> request = learner.request();
    if (!request) break;
    learner.receive(ask(*request));
  }
  return learner.heads();
}

// A head lies in the span of its rows. With fewer rows than features, the same fit is far cheaper in coordinates of
// that span, and the Cholesky factor of the rows' inner products holds those.
Tensor fitted_in_span(Problem problem, SiteRows rows) {
  const Tensor all = at::cat({rows.training.features(), rows.validation.features()});
  const Tensor products = all.mm(all.t());
  const Tensor coordinates = cholesky_with_ridge(products, 1e-5 * products.diagonal().mean().item<double>() + 1e-12);
  rows.training = {coordinates.slice(0, 0, rows.training.size()).contiguous(), rows.training.labels()};
  rows.validation = {coordinates.slice(0, rows.training.size()).contiguous(), rows.validation.labels()};
  problem.hidden_width = problem.width - all.size(0);
  problem.width = all.size(0);

  const Tensor heads = fitted_heads(problem, sums_of(problem, rows), rows, true).flatten(0, 1);
  const Tensor by_row = at::linalg_solve_triangular(coordinates.t(), heads.slice(1, 0, problem.width).t(), true);
  return at::cat({by_row.t().mm(all), heads.slice(1, problem.width)}, 1).unflatten(0, {kFits, -1});
}

}  // namespace

void LocalHead::add(const SiteRows& rows) {
  const bool first = totals_.empty();
  const bool few_rows = 4 * (rows.training.size() + rows.validation.size()) < 3 * problem_.width;
  if (first && few_rows && !keep_gram_ && !problem_.words && problem_.refinement != Refinement::kNewton) {
    heads_ = fitted_in_span(problem_, rows);
    totals_ = sums_of(problem_, rows, false);
    return;
  }
  Tensors sums = sums_of(problem_, rows);
  if (!first && sums.size() > totals_.size()) totals_["gram"] = gram_of_means(problem_, totals_);
  for (const auto& [name, earlier] : totals_) sums[name] += earlier;
  heads_ = fitted_heads(problem_, sums, rows, first);
  totals_ = std::move(sums);
  if (first && !keep_gram_) totals_.erase("gram");
}

}  // namespace medley::commons
