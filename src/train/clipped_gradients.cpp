#include "train/clipped_gradients.h"

#include <ATen/ops/cat.h>

#include <cmath>

#include "model/editing.h"
#include "train/loop.h"
#include "train/passes.h"

namespace medley {
namespace {

template <class... Kinds>
bool is_any(const Node& node) {
  return (std::holds_alternative<Kinds>(node.layer) || ...);
}

bool is_partly_frozen(const Graph& graph, const Node& node) {
  return node.parameters.size() == 2 &&
         graph.parameters()[node.parameters[0]].frozen != graph.parameters()[node.parameters[1]].frozen;
}

// After this node, each layer takes just the vector before it, and only linear ones have weights.
int last_of_body(const Graph& graph) {
  using namespace layer;
  int last = graph.last();
  for (; last > 0; --last) {
    const Node& node = graph.nodes()[last];
    if (node.inputs != std::vector{last - 1} || graph.nodes()[last - 1].shape.size() != 1 ||
        is_partly_frozen(graph, node) || !is_any<Linear, Relu, Tanh, Activation, Dropout, Bins, Flatten>(node))
      break;
  }
  return last;
}

Tensor finite(const Tensor& values) { return values.detach().nan_to_num(0, 0, 0); }

}  // namespace

ClippedGradients::ClippedGradients(const Model& model, const TrainSettings& settings, double clip, const Stream& stream)
    : model_(model), settings_(settings), clip_(clip), stream_(stream), last_of_body_(last_of_body(model.graph())) {
  const Graph& graph = model.graph();
  const Phase phase{.training = true, .first = settings.first_node, .end = settings.end_node, .stream = stream};
  for (const bool learning : phase.learning(graph))
    sums_.push_back(learning ? zeros(graph.parameters()[sums_.size()].shape) : Tensor());
  for (int node = last_of_body_ + 1; node <= graph.last(); ++node)
    end_.push_back(part_of(model, node, node, Executor::kTorch));
  if (last_of_body_ == 0) return;
  const Model body = part_of(model, 1, last_of_body_, model.executor());
  // A traced layer might also mix a batch's samples.
  one_by_one_ = std::ranges::any_of(body.graph().nodes(), is_any<layer::Dropout, layer::Attention, layer::Traced>);
  forward_ = timed_begin(body, one_by_one_ ? phase : Phase());
  if (std::ranges::count(phase.learning(body.graph()), true) > 0) learning_ = timed_begin(body, phase);
}

bool ClippedGradients::learns(const Node& node, size_t which) const {
  return which < node.parameters.size() && sums_[node.parameters[which]].defined();
}

// Two passes that see the same samples one by one drop the same values.
Tensor ClippedGradients::body_features(const Tensor& inputs) {
  if (!forward_) return inputs.detach();
  std::vector<Tensor> parts = inputs.split(one_by_one_ ? 1 : inputs.size(0));
  for (Tensor& part : parts) part = timed_forward(*forward_, part).logits.detach();
  return at::cat(parts);
}

std::vector<ClippedGradients::Factors> ClippedGradients::run_end(const Tensor& features, const Batch& batch) {
  std::vector<Factors> linear;
  Tensor values = features;
  int index = last_of_body_;
  for (const Model& layer : end_) {
    const Node& node = model_.graph().nodes()[++index];
    const Tensor inputs = values;
    const Phase phase{.training = index >= settings_.first_node,
                      .stream = stream_.fork("end").fork(batches_).fork(index)};
    values = layer.apply(layer.tensors(), inputs, phase).logits;
    if (!learns(node, 0)) continue;
    values.retain_grad();
    linear.push_back({&node, inputs.detach(), values});
  }
  ++batches_;
  (total_of(objective_terms({.logits = values}, batch, settings_)) * values.size(0)).backward();
  for (Factors& factors : linear) factors.outputs = Tensor(factors.outputs.grad());
  return linear;
}

// Returns what each sample's gradient is multiplied by, given the squared lengths of its later part.
Tensor ClippedGradients::add_body(const Tensor& inputs, const Tensor& slopes, const Tensor& squares,
                                  const Tensor& weights) {
  const Array later = to_array(squares);
  const Array factors = to_array(weights.to(at::kDouble, false, true));
  for (int64_t i = 0; i < inputs.size(0); ++i) {
    const Tensor outputs = timed_forward(*learning_, inputs.narrow(0, i, 1)).logits;
    if (outputs.is_leaf()) {
      outputs.mutable_grad() = slopes.narrow(0, i, 1);
    } else {
      outputs.backward(slopes.narrow(0, i, 1));
    }
    const std::vector<Tensor> gradients = learning_->propagate();
    double square = later.values<double>()[i];
    for (const Tensor& gradient : gradients) {
      if (gradient.defined()) square += gradient.flatten().dot(gradient.flatten()).item<double>();
    }
    double& factor = factors.values<double>()[i];
    factor = std::isfinite(square) ? factor * std::min(1.0, clip_ / std::sqrt(square)) : 0;
    for (size_t k = 0; k < gradients.size() && factor > 0; ++k) {
      if (gradients[k].defined()) sums_[k].add_(gradients[k], factor);
    }
  }
  return to_tensor(factors);
}

void ClippedGradients::add(const Batch& batch, const Tensor& weights) {
  const Tensor features = body_features(batch.inputs).requires_grad_();
  const std::vector<Factors> linear = run_end(features, batch);
  const auto squared_rows = [](const Tensor& rows) { return rows.to(at::kDouble).square().sum(1); };
  Tensor squares = zeros({features.size(0)}, DType::kFloat64);
  for (const auto& [node, inputs, outputs] : linear)
    squares += squared_rows(outputs) * (squared_rows(inputs) + (learns(*node, 1) ? 1 : 0));
  const Tensor factors = learning_ ? add_body(batch.inputs, features.grad(), squares, weights)
                                   : finite((squares.rsqrt() * clip_).clamp_max(1)) * weights;
  for (const auto& [node, inputs, outputs] : linear) {
    const Tensor shortened = finite(outputs) * factors.to(at::kFloat).unsqueeze(1);
    sums_[node->parameters[0]].addmm_(shortened.t(), finite(inputs));
    if (learns(*node, 1)) sums_[node->parameters[1]].add_(shortened.sum(0));
  }
}

}  // namespace medley
