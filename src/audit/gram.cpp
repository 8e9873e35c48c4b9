#include "audit/gram.h"

#include <ATen/ops/cat.h>
#include <ATen/ops/linalg_solve_triangular.h>

#include "methods/commons/site_rows.h"

namespace medley::audit {

Tensor membership_in_sums(const FeatureMap& map, const View& members, const View& candidates, bool words) {
  // In float32, which is the least that a site sends.
  Tensor sums = zeros({words ? members.classes() : map.width(), map.width()});
  commons::LabelledFeatures(map, members).for_each([&](const Tensor& x, const Tensor& labels) {
    words ? sums.index_add_(0, labels, x) : sums.addmm_(x.t(), x);
  });
  const double rounding = words ? 0 : 1e-5 * sums.diagonal().mean().item<double>() + 1e-12;
  const Tensor factor = words ? Tensor() : commons::cholesky_with_ridge(sums.to(at::kDouble), rounding);
  std::vector<Tensor> scores;
  commons::LabelledFeatures(map, candidates).for_each([&](const Tensor& x, const Tensor& labels) {
    const Tensor strangeness = words
                                   ? (x * sums.index_select(0, labels).eq(0)).sum(1)
                                   : at::linalg_solve_triangular(factor, x.t().to(at::kDouble), false).square().sum(0);
    scores.push_back(-strangeness.log1p());
  });
  return at::cat(scores);
}

}  // namespace medley::audit
