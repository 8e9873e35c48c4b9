#include "kernels/plan.h"

#include <ranges>

#include "kernels/elementwise.h"
#include "kernels/isa.h"

namespace medley::kernels {
namespace {

// Finds the layers that can be folded into the one before them.
class Fusion {
 public:
  explicit Fusion(const Graph& graph) : nodes_(graph.nodes()), readers_(nodes_.size()) {
    for (const Node& node : nodes_) {
      for (const int input : node.inputs) ++readers_[input];
    }
    ++readers_[graph.features()];  // the loss
  }

  // The next node's layer, if it is a Next and the only reader of this node.
  template <class Next>
  const Next* after(int node) const {
    const bool alone =
        node + 1 < std::ssize(nodes_) && readers_[node] == 1 && nodes_[node + 1].inputs == std::vector{node};
    return alone ? std::get_if<Next>(&nodes_[node + 1].layer) : nullptr;
  }

  const layer::Conv* conv_block_at(int node) const {
    const auto* conv = std::get_if<layer::Conv>(&nodes_[node].layer);
    if (conv == nullptr || after<layer::Relu>(node) == nullptr) return nullptr;
    const auto* pool = after<layer::MaxPool>(node + 1);
    return pool != nullptr && fits_conv_block(*conv, *pool) ? conv : nullptr;
  }

 private:
  const std::vector<Node>& nodes_;
  std::vector<int> readers_;
};

}  // namespace

Plan::Plan(const Graph& graph, const std::vector<Slot>& slots, bool training)
    : values_(graph.nodes().size()), features_(graph.features()) {
  active_isa();  // It must be settled before the first kernel is picked.
  const std::vector<Node>& nodes = graph.nodes();
  for (size_t i = 0; i < nodes.size(); ++i) {
    values_[i].size = count_of(nodes[i].shape);
    values_[i].needs_gradient = !nodes[i].parameters.empty() || std::ranges::any_of(nodes[i].inputs, [&](int in) {
      return values_[in].needs_gradient;
    });
  }

  const Fusion fusion(graph);
  for (int i = 0; i < std::ssize(nodes); i = stages_.back().output + 1) {
    const Node& node = nodes[i];
    OpSpec spec{.input = nodes[i == 0 ? 0 : node.inputs[0]].shape, .output = node.shape, .training = training};
    for (const int parameter : node.parameters) spec.slots.push_back(slots[parameter]);
    Stage stage{.inputs = node.inputs, .output = i};
    if (const layer::Conv* conv = fusion.conv_block_at(i)) {
      stage.output += 2;
      spec.output = nodes[stage.output].shape;
      stage.op = make_conv_block(*conv, spec);
    } else {
      stage.op = std::visit([&](const auto& layer) { return make_op(layer, spec); }, node.layer);
      stage.then_relu = fusion.after<layer::Relu>(i) != nullptr;
      stage.output += stage.then_relu ? 1 : 0;
    }
    stages_.push_back(std::move(stage));
  }
}

Flow Plan::flow_of(const Stage& stage) {
  Value& output = values_[stage.output];
  Flow flow{.n = n_, .out = output.data.reserve(n_ * output.size)};
  for (size_t i = 0; i < stage.inputs.size(); ++i) flow.in[i] = values_[stage.inputs[i]].data.data();
  return flow;
}

void Plan::forward(const float* inputs, int64_t n) {
  n_ = n;
  for (const Stage& stage : stages_) {
    Flow flow = flow_of(stage);
    if (stage.inputs.empty()) flow.in[0] = inputs;
    stage.op->forward(flow);
    if (stage.then_relu) relu(flow.out, flow.out, n * values_[stage.output].size);
  }
}

void Plan::seed(Value& value, const float* gradient) const {
  float* target = value.gradient.reserve(n_ * value.size);
  if (gradient != nullptr) {
    std::copy_n(gradient, n_ * value.size, target);
  } else {
    std::fill_n(target, n_ * value.size, 0.0F);
  }
  value.has_gradient = true;
}

void Plan::backward(const float* features_gradient, const float* logits_gradient) {
  for (Value& value : values_) value.has_gradient = false;
  seed(values_.back(), logits_gradient);
  if (features_gradient != nullptr) seed(values_[features_], features_gradient);
  for (const Stage& stage : std::views::reverse(stages_)) {
    const Value& output = values_[stage.output];
    if (output.needs_gradient && output.has_gradient) run_backward(stage);
  }
}

void Plan::run_backward(const Stage& stage) {
  Flow flow = flow_of(stage);
  const Value& output = values_[stage.output];
  flow.out_gradient = output.gradient.data();
  if (stage.then_relu) relu_backward(flow.out, flow.out_gradient, output.gradient.data(), n_ * output.size);

  // A value with several readers gets the first one's gradient in place, and the others' are added to it.
  for (size_t i = 0; i < stage.inputs.size(); ++i) {
    Value& input = values_[stage.inputs[i]];
    if (!input.needs_gradient) continue;
    flow.in_gradient[i] = (input.has_gradient ? extra_gradients_[i] : input.gradient).reserve(n_ * input.size);
    input.has_gradient = true;
  }
  stage.op->backward(flow);
  for (size_t i = 0; i < stage.inputs.size(); ++i) {
    const Value& input = values_[stage.inputs[i]];
    if (input.needs_gradient && flow.in_gradient[i] != input.gradient.data()) {
      add_scaled(flow.in_gradient[i], 1, input.gradient.data(), n_ * input.size);
    }
  }
}

}  // namespace medley::kernels
