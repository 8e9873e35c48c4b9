#include "kernels/plan.h"

#include <ranges>

#include "core/error.h"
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

  const layer::Embedding* mean_embedding_at(int node) const {
    const auto* summary = after<layer::Summary>(node);
    return summary != nullptr && !summary->first ? std::get_if<layer::Embedding>(&nodes_[node].layer) : nullptr;
  }

 private:
  const std::vector<Node>& nodes_;
  std::vector<int> readers_;
};

bool has_kernel(const Node& node) {
  const bool by_position =
      std::holds_alternative<layer::Linear>(node.layer) || std::holds_alternative<layer::LayerNorm>(node.layer);
  if (by_position && node.shape.size() > 1) return false;
  return std::visit([](const auto& layer) { return requires { make_op(layer, OpSpec{}); }; }, node.layer);
}

std::unique_ptr<Op> op_for(const Node& node, const OpSpec& spec) {
  return std::visit(
      [&](const auto& layer) -> std::unique_ptr<Op> {
        if constexpr (requires { make_op(layer, spec); }) {
          if (has_kernel(node)) return make_op(layer, spec);
        }
        throw RunError("the cpu executor has no kernel for the layer {}", node.name);
      },
      node.layer);
}

}  // namespace

const Node* first_without_kernel(const Graph& graph) {
  const Fusion fusion(graph);
  for (int i = 0; i <= graph.last(); ++i) {
    if (fusion.mean_embedding_at(i) != nullptr) {
      ++i;
    } else if (!has_kernel(graph.nodes()[i])) {
      return &graph.nodes()[i];
    }
  }
  return nullptr;
}

Plan::Plan(const Graph& graph, const std::vector<Slot>& slots, int first_training)
    : values_(graph.nodes().size()), features_(graph.features()) {
  active_isa();  // It must be settled before the first kernel is picked.
  const std::vector<Node>& nodes = graph.nodes();
  for (size_t i = 0; i < nodes.size(); ++i) {
    values_[i].size = count_of(nodes[i].shape);
    values_[i].needs_gradient =
        std::ranges::any_of(nodes[i].parameters, [&](int own) { return slots[own].learns; }) ||
        std::ranges::any_of(nodes[i].inputs, [&](int in) { return values_[in].needs_gradient; });
  }

  const Fusion fusion(graph);
  for (int i = 0; i < std::ssize(nodes); i = stages_.back().output + 1) {
    const Node& node = nodes[i];
    OpSpec spec{.input = nodes[i == 0 ? 0 : node.inputs[0]].shape,
                .output = node.shape,
                .node = i,
                .training = i >= first_training,
                .differentiable = values_[i].needs_gradient};
    for (const int parameter : node.parameters) spec.slots.push_back(slots[parameter]);
    for (const int input : node.inputs) spec.widths.push_back(nodes[input].shape[0]);
    Stage stage{.inputs = node.inputs, .output = i};
    stage.flow.in.resize(std::max<size_t>(node.inputs.size(), 1));
    stage.flow.in_gradient.resize(stage.flow.in.size());
    if (const layer::Conv* conv = fusion.conv_block_at(i)) {
      stage.output += 2;
      spec.output = nodes[stage.output].shape;
      stage.op = make_conv_block(*conv, spec);
    } else if (const layer::Embedding* embedding = fusion.mean_embedding_at(i)) {
      ++stage.output;
      stage.op = make_mean_embedding(*embedding, spec);
    } else {
      const bool relu = fusion.after<layer::Relu>(i) != nullptr;
      spec.relu = relu && std::holds_alternative<layer::BatchNorm>(node.layer);
      stage.op = op_for(node, spec);
      stage.then_relu = relu && !spec.relu;
      stage.output += relu ? 1 : 0;
    }
    for (const int input : stage.inputs) {
      values_[input].last_reader = stage.output;
      values_[input].kept |= spec.differentiable;
    }
    stages_.push_back(std::move(stage));
  }
  values_[features_].kept = true;
}

void Plan::forward(const float* inputs, int64_t n, const Stream& draws) {
  n_ = n;
  for (Stage& stage : stages_) {
    Value& output = values_[stage.output];
    if (output.data.capacity() < n * output.size) {
      pool_.give(output.data);
      output.data = pool_.take(n * output.size);
    }
    Flow& flow = stage.flow;
    flow.n = n;
    flow.draws = &draws;
    flow.out = output.data.data();
    flow.in[0] = inputs;
    for (size_t i = 0; i < stage.inputs.size(); ++i) flow.in[i] = values_[stage.inputs[i]].data.data();
    stage.op->forward(flow);
    if (stage.then_relu) relu(flow.out, flow.out, n * output.size);
    for (const int input : stage.inputs) {
      if (!values_[input].kept && values_[input].last_reader == stage.output) pool_.give(values_[input].data);
    }
  }
}

void Plan::seed(Value& value, const float* gradient) {
  if (!value.needs_gradient) return;
  value.gradient = pool_.take(n_ * value.size);
  if (gradient != nullptr) {
    std::copy_n(gradient, n_ * value.size, value.gradient.data());
  } else {
    std::fill_n(value.gradient.data(), n_ * value.size, 0.0F);
  }
}

void Plan::backward(const float* features_gradient, const float* logits_gradient) {
  seed(values_.back(), logits_gradient);
  if (features_gradient != nullptr) seed(values_[features_], features_gradient);
  for (Stage& stage : std::views::reverse(stages_)) {
    if (values_[stage.output].gradient.data() != nullptr) run_backward(stage);
  }
}

void Plan::run_backward(Stage& stage) {
  Flow& flow = stage.flow;
  Value& output = values_[stage.output];
  flow.out_gradient = output.gradient.data();
  if (stage.then_relu) relu_backward(flow.out, flow.out_gradient, output.gradient.data(), n_ * output.size);

  std::vector<Buffer>& gradients = in_gradients_;
  gradients.resize(stage.inputs.size());
  for (size_t i = 0; i < stage.inputs.size(); ++i) {
    const Value& input = values_[stage.inputs[i]];
    if (input.needs_gradient) gradients[i] = pool_.take(n_ * input.size);
    flow.in_gradient[i] = gradients[i].data();
  }
  stage.op->backward(flow);
  pool_.give(output.gradient);

  // A value with several readers keeps the first one's gradient, and the others' are added to it.
  for (size_t i = 0; i < stage.inputs.size(); ++i) {
    Value& input = values_[stage.inputs[i]];
    if (input.gradient.data() == nullptr) {
      input.gradient = std::exchange(gradients[i], {});
    } else {
      add_scaled(gradients[i].data(), 1, input.gradient.data(), n_ * input.size);
      pool_.give(gradients[i]);
    }
  }
}

}  // namespace medley::kernels
