#include "train/optimizer.h"

#include <cmath>

namespace medley {

Optimizer::Optimizer(const Model& model, const TrainSettings& settings)
    : weights_(model.tensors()), settings_(settings), means_(weights_.size()), squares_(weights_.size()) {}

Phase Optimizer::phase() const {
  const bool plain =
      settings_.optimizer == OptimizerKind::kSgd && settings_.momentum == 0 && settings_.weight_decay == 0;
  return {.training = true, .fused_rate = plain ? std::optional(settings_.rate) : std::nullopt};
}

void Optimizer::step(const std::vector<Tensor>& gradients) {
  ++steps_;
  for (size_t i = 0; i < gradients.size(); ++i) {
    if (!gradients[i].defined()) continue;
    if (settings_.weight_decay != 0) gradients[i].add_(weights_[i], settings_.weight_decay);
    if (!means_[i].defined()) means_[i] = weights_[i].new_zeros(weights_[i].sizes());
    if (settings_.optimizer == OptimizerKind::kAdam) {
      step_adam(i, gradients[i]);
    } else {
      step_sgd(i, gradients[i]);
    }
  }
}

void Optimizer::step_sgd(size_t index, const Tensor& gradient) {
  weights_[index].sub_(means_[index].mul_(settings_.momentum).add_(gradient), settings_.rate);
}

void Optimizer::step_adam(size_t index, const Tensor& gradient) {
  constexpr double kBeta1 = 0.9;
  constexpr double kBeta2 = 0.999;
  constexpr double kEpsilon = 1e-8;
  if (!squares_[index].defined()) squares_[index] = gradient.new_zeros(gradient.sizes());
  means_[index].lerp_(gradient, 1 - kBeta1);
  squares_[index].mul_(kBeta2).addcmul_(gradient, gradient, 1 - kBeta2);
  const Tensor spread = squares_[index].sqrt().div_(std::sqrt(1 - std::pow(kBeta2, steps_))).add_(kEpsilon);
  weights_[index].addcdiv_(means_[index], spread, -settings_.rate / (1 - std::pow(kBeta1, steps_)));
}

}  // namespace medley
