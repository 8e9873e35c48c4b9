#include <ATen/ops/_foreach_sub.h>
#include <ATen/ops/adaptive_avg_pool1d.h>
#include <ATen/ops/adaptive_max_pool1d.h>
#include <ATen/ops/avg_pool2d.h>
#include <ATen/ops/batch_norm.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/conv2d.h>
#include <ATen/ops/group_norm.h>
#include <ATen/ops/linear.h>
#include <ATen/ops/max_pool2d.h>

#include "model/executors.h"

namespace medley {
namespace {

std::array<int64_t, 2> sides(Pair pair) { return {pair.h, pair.w}; }

// Computes one node.
struct Evaluate {
  const Node& node;
  const std::vector<Tensor>& values;
  const std::vector<Tensor>& weights;
  bool training;

  const Tensor& in(size_t which = 0) const { return values[node.inputs[which]]; }
  Tensor own(size_t which) const { return which < node.parameters.size() ? weights[node.parameters[which]] : Tensor(); }

  Tensor operator()(const layer::Input& /*input*/) const { return values[0]; }
  Tensor operator()(const layer::Relu& /*relu*/) const { return in().relu(); }
  Tensor operator()(const layer::Add& /*add*/) const { return in(0) + in(1); }
  Tensor operator()(const layer::Concat& /*concat*/) const { return at::cat({in(0), in(1)}, 1); }
  Tensor operator()(const layer::Flatten& /*flatten*/) const { return in().flatten(1); }
  Tensor operator()(const layer::GlobalAverage& /*average*/) const { return in().mean({2, 3}); }
  Tensor operator()(const layer::Linear& /*linear*/) const { return at::linear(in(), own(0), own(1)); }

  Tensor operator()(const layer::Conv& conv) const {
    return at::conv2d(in(), own(0), own(1), sides(conv.window.stride), sides(conv.window.padding), 1, conv.groups);
  }

  Tensor operator()(const layer::BatchNorm& /*norm*/) const {
    return at::batch_norm(in(), own(0), own(1), own(2), own(3), training, layer::BatchNorm::kMomentum,
                          layer::BatchNorm::kEpsilon, true);
  }

  Tensor operator()(const layer::MaxPool& pool) const {
    return at::max_pool2d(in(), sides(pool.window.size), sides(pool.window.stride), sides(pool.window.padding));
  }

  Tensor operator()(const layer::AveragePool& pool) const {
    return at::avg_pool2d(in(), sides(pool.window.size), sides(pool.window.stride), sides(pool.window.padding));
  }

  Tensor operator()(const layer::Shuffle& shuffle) const {
    return in().unflatten(1, {shuffle.groups, -1}).transpose(1, 2).flatten(1, 2);
  }

  Tensor operator()(const layer::Tanh& tanh) const { return tanh.scale * (in() / tanh.scale).tanh(); }
  Tensor operator()(const layer::Upsample& /*upsample*/) const {
    return in().repeat_interleave(2, 3).repeat_interleave(2, 2);
  }
  Tensor operator()(const layer::GroupNorm& norm) const { return at::group_norm(in(), norm.groups, own(0), own(1)); }

  Tensor operator()(const layer::Bins& bins) const {
    return bins.maximum ? std::get<0>(at::adaptive_max_pool1d(in(), bins.width))
                        : at::adaptive_avg_pool1d(in(), bins.width);
  }
};

class TorchPass : public Pass {
 public:
  TorchPass(const Model& model, const Phase& phase) : model_(model), phase_(phase) {
    // Aliases of the weights carry the gradients, so the model's own tensors stay out of autograd.
    for (const bool learns : phase.learning(model.graph())) {
      weights_.push_back(model.tensors()[weights_.size()].detach().requires_grad_(learns));
    }
  }

  Output forward(const Tensor& inputs) override {
    Phase step = phase_;
    step.stream = phase_.stream.fork(forwards_++);
    return model_.apply(weights_, inputs, step);
  }

  std::vector<Tensor> propagate() override {
    std::vector<Tensor> gradients;
    std::vector<Tensor> stepping;
    for (const Tensor& weight : weights_) {
      const Tensor gradient = std::exchange(weight.mutable_grad(), Tensor());
      if (!phase_.fused_rate) {
        gradients.push_back(gradient.defined() || !weight.requires_grad() ? gradient : zeros(weight.sizes().vec()));
      } else if (gradient.defined()) {
        stepping.push_back(weight.detach());
        gradients.push_back(gradient);
      }
    }
    if (!phase_.fused_rate) return gradients;
    if (!stepping.empty()) at::_foreach_sub_(stepping, gradients, *phase_.fused_rate);  // one launch on a GPU
    return {};
  }

 private:
  Model model_;
  Phase phase_;
  std::vector<Tensor> weights_;
  int64_t forwards_ = 0;
};

}  // namespace

Output Model::apply(const std::vector<Tensor>& weights, const Tensor& inputs, const Phase& phase) const {
  std::vector<Tensor> values(graph_->nodes().size());
  values[0] = inputs;
  for (int i = 0; i <= graph_->last(); ++i) {
    const Node& node = graph_->nodes()[i];
    values[i] = std::visit(Evaluate{node, values, weights, phase.training && i >= phase.first}, node.layer);
  }
  return {.features = values[graph_->features()], .logits = values.back()};
}

std::unique_ptr<Pass> begin_torch_pass(const Model& model, const Phase& phase) {
  return std::make_unique<TorchPass>(model, phase);
}

}  // namespace medley
