#pragma once

#include <vector>

#include "model/model.h"
#include "train/options.h"

namespace medley {

/// SGD and Adam, with PyTorch's formulas.
class Optimizer {
 public:
  /// All that it remembers between steps is in `memory`, which starts empty and may be saved as a method's state.
  Optimizer(Model model, const TrainSettings& settings, Tensors& memory);

  /// The phase to train in. Plain SGD needs no stored gradient, so it asks the executor to do the update.
  Phase phase() const;
  /// Takes a step with what Pass::backward returned in that phase.
  void step(const std::vector<Tensor>& gradients);

 private:
  const Tensor& remembered(const char* what, size_t index);
  void step_adam(size_t index, const Tensor& gradient, double steps);

  Model model_;
  TrainSettings settings_;
  Tensors& memory_;
};

/// Scales gradients, some of which may be undefined, so that together their norm is at most `most`.
void clip_gradients(const std::vector<Tensor>& gradients, double most);

}  // namespace medley
