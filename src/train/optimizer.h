#pragma once

#include <vector>

#include "model/model.h"
#include "train/options.h"

namespace medley {

/// SGD and Adam, with PyTorch's formulas.
class Optimizer {
 public:
  Optimizer(const Model& model, const TrainSettings& settings);

  /// The phase to train in. Plain SGD needs no stored gradient, so it asks the executor to do the update.
  Phase phase() const;
  /// Takes a step with what Pass::backward returned in that phase.
  void step(const std::vector<Tensor>& gradients);

 private:
  void step_sgd(size_t index, const Tensor& gradient);
  void step_adam(size_t index, const Tensor& gradient);

  std::vector<Tensor> weights_;
  TrainSettings settings_;
  std::vector<Tensor> means_;
  std::vector<Tensor> squares_;
  int64_t steps_ = 0;
};

}  // namespace medley
