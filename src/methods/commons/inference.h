// What the unpenalised regressions share: their columns, and their standard errors.
#pragma once

#include "methods/internals.h"

namespace medley::commons {

/// A table's inputs, in float64, as a statistics package would code them: each reference level is left out, and an
/// interaction is the product of its columns before they were centred.
Tensor as_statisticians_code(const Tensor& x, const View& data);

/// The parameters that neither repeat earlier ones nor the sites' intercepts, among those that are `free`.
Tensor identified(Tensor hessian, const Tensor& free);

/// The sum over clusters of the outer product of each one's summed rows. `clusters` numbers them from 0.
Tensor cluster_products(const Tensor& row_gradients, const Tensor& clusters);

/// The variances by Huber and White's sandwich, with the factor G / (G − 1) for G clusters.
Tensor sandwich(const Tensor& inverse_hessian, const Tensor& meat, double clusters);

/// Their roots, or −1 where the inverse Hessian's diagonal shows that the data does not bound an estimate.
Tensor standard_errors(const Tensor& variances, const Tensor& inverse_diagonal);

}  // namespace medley::commons
