#include "train/optimizer.h"

#include <cmath>

namespace medley {

Optimizer::Optimizer(Model model, const TrainSettings& settings, Tensors& memory)
    : model_(std::move(model)), settings_(settings), memory_(memory) {}

Phase Optimizer::phase() const {
  const bool plain = settings_.optimizer == OptimizerKind::kSgd && settings_.momentum == 0 &&
                     settings_.weight_decay == 0 && settings_.proximal == 0;
  return {.training = true,
          .fused_rate = plain ? std::optional(settings_.rate) : std::nullopt,
          .first = settings_.first_node,
          .end = settings_.end_node};
}

const Tensor& Optimizer::remembered(const char* what, size_t index) {
  const Parameter& parameter = model_.graph().parameters()[index];
  Tensor& tensor = memory_[what + parameter.name];
  if (!tensor.defined()) tensor = zeros(parameter.shape);
  return tensor;
}

void Optimizer::step(const std::vector<Tensor>& gradients) {
  if (gradients.empty()) return;
  Tensor& count = memory_["steps"];
  count = count.defined() ? count + 1 : scalar_of(int64_t{1});
  for (size_t i = 0; i < gradients.size(); ++i) {
    if (!gradients[i].defined()) continue;
    const Tensor& weight = model_.tensors()[i];
    if (settings_.weight_decay != 0) gradients[i].add_(weight, settings_.weight_decay);
    if (settings_.proximal != 0) {
      const Tensor& anchor = remembered("anchor/", i);
      if (count.item<int64_t>() == 1) anchor.copy_(weight);
      gradients[i].add_(weight - anchor, settings_.proximal);
    }
    if (settings_.optimizer == OptimizerKind::kAdam) {
      step_adam(i, gradients[i], count.item<double>());
    } else if (settings_.momentum == 0) {
      weight.sub_(gradients[i], settings_.rate);
    } else {
      weight.sub_(remembered("mean/", i).mul_(settings_.momentum).add_(gradients[i]), settings_.rate);
    }
  }
}

void Optimizer::step_adam(size_t index, const Tensor& gradient, double steps) {
  constexpr double kBeta1 = 0.9;
  constexpr double kBeta2 = 0.999;
  constexpr double kEpsilon = 1e-8;
  const Tensor& mean = remembered("mean/", index).lerp_(gradient, 1 - kBeta1);
  const Tensor& square = remembered("square/", index).mul_(kBeta2).addcmul_(gradient, gradient, 1 - kBeta2);
  const Tensor spread = square.sqrt().div_(std::sqrt(1 - std::pow(kBeta2, steps))).add_(kEpsilon);
  model_.tensors()[index].addcdiv_(mean, spread, -settings_.rate / (1 - std::pow(kBeta1, steps)));
}

void clip_gradients(const std::vector<Tensor>& gradients, double most) {
  double squares = 0;
  for (const Tensor& gradient : gradients) {
    if (gradient.defined()) squares += gradient.flatten().dot(gradient.flatten()).item<double>();
  }
  const double scale = most / (std::sqrt(squares) + 1e-6);
  for (const Tensor& gradient : gradients) {
    if (gradient.defined() && scale < 1) gradient.mul_(scale);
  }
}

}  // namespace medley
