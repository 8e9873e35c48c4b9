// The derivative that FedL2G's clients upload.
#pragma once

#include <functional>
#include <vector>

#include "model/tensor.h"

namespace medley::fedl2g {

/// ∂ quiz(θ − rate·∇study) / ∂ guides. `study` is a loss that was computed from the leaves `weights` (θ) and `guides`.
/// Weights that take no part in autograd reach `quiz` unchanged.
Tensor quiz_gradient(const Tensor& study, const std::vector<Tensor>& weights, const Tensor& guides, double rate,
                     const std::function<Tensor(const std::vector<Tensor>& stepped)>& quiz);

}  // namespace medley::fedl2g
