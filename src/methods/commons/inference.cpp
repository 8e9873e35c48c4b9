#include "methods/commons/inference.h"

namespace medley::commons {

Tensor as_statisticians_code(const Tensor& x, const View& data) {
  Tensor coded = x.index_fill(1, tensor_of(data.reference_columns()), 0);
  for (const auto& [input, factors, offsets] : data.interactions())
    coded.select(1, input).copy_((x.select(1, factors[0]) + offsets[0]) * (x.select(1, factors[1]) + offsets[1]));
  return coded;
}

Tensor identified(Tensor hessian, const Tensor& free) {
  constexpr double kRounding = 1e-4;  // of masked sums, with room to spare
  const Tensor diagonal = hessian.diagonal().clone();
  hessian = hessian.clone();
  Tensor kept = free.clone();
  for (int64_t i = 0; i < kept.size(0); ++i) {
    const auto pivot = hessian[i][i].item<double>();
    if (kept[i].item<bool>() && pivot > kRounding + 1e-9 * diagonal[i].item<double>()) {
      const Tensor row = hessian[i].clone();
      hessian.addr_(row, row, 1, -1 / pivot);
    } else {
      kept[i].fill_(false);
    }
  }
  return kept;
}

Tensor cluster_products(const Tensor& row_gradients, const Tensor& clusters) {
  const Tensor sums = row_gradients.new_zeros({clusters.max().item<int64_t>() + 1, row_gradients.size(1)})
                          .index_add_(0, clusters, row_gradients);
  return sums.t().mm(sums);
}

Tensor sandwich(const Tensor& inverse_hessian, const Tensor& meat, double clusters) {
  return inverse_hessian.mm(meat).mm(inverse_hessian).diagonal() * clusters / std::max(clusters - 1, 1.0);
}

Tensor standard_errors(const Tensor& variances, const Tensor& inverse_diagonal) {
  constexpr double kUnbounded = 1e3;  // a variance, for each standard deviation of a column
  return variances.clamp_min(0).sqrt().masked_fill(inverse_diagonal.gt(kUnbounded), -1);
}

}  // namespace medley::commons
