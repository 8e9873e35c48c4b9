#pragma once

#include "medley/model.h"

namespace medley {

/// Runs a model on the tuned kernels. Autograd sees only the features and logits.
std::unique_ptr<Pass> begin_cpu_pass(const Model& model, const Phase& phase);

/// Runs a model layer by layer with libtorch's operators and autograd. It is the oracle for the other.
std::unique_ptr<Pass> begin_torch_pass(const Model& model, const Phase& phase);

}  // namespace medley
