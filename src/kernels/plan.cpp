#include "kernels/plan.h"

#include <chrono>
#include <ranges>

#include "core/threads/profile.h"
#include "kernels/conv/pieces.h"
#include "kernels/isa.h"
#include "kernels/layers/elementwise.h"
#include "medley/errors.h"

namespace medley::kernels {
namespace {

using Kind = Fused::Kind;

// Adds the time for which it exists to a total, if there is a profile.
class Stopwatch {
 public:
  explicit Stopwatch(double& total) : total_(profile::on() ? &total : nullptr) {
    if (total_ != nullptr) began_ = Clock::now();
  }
  Stopwatch(const Stopwatch&) = delete;
  Stopwatch& operator=(const Stopwatch&) = delete;
  ~Stopwatch() {
    if (total_ != nullptr) *total_ += std::chrono::duration<double>(Clock::now() - began_).count();
  }

 private:
  using Clock = std::chrono::steady_clock;

  double* total_;
  Clock::time_point began_;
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
  // A kernel trains all of its layer's weights or none, and passes no gradient through a batch norm in inference.
  bool learnt = false;
  for (const Node& node : graph.nodes()) {
    const auto any_is = [&](bool Parameter::* flag) {
      return std::ranges::any_of(node.parameters, [&](int own) { return graph.parameters()[own].*flag; });
    };
    if (any_is(&Parameter::frozen) && (any_is(&Parameter::trained) || (node.frozen && learnt))) return &node;
    learnt |= any_is(&Parameter::trained);
  }
  for (const Fused& fused : fuse(graph)) {
    const Node& node = graph.nodes()[fused.first];
    if (fused.kind == Kind::kPlain && !has_kernel(node)) return &node;
  }
  return nullptr;
}

Plan::Plan(const Graph& graph, const std::vector<Slot>& slots, int first_training, bool bfloat16)
    : graph_(graph),
      training_(first_training <= graph.last()),
      values_(graph.nodes().size()),
      features_(graph.features()) {
  active_isa();  // It must be settled before the first kernel is picked.
  const std::vector<Node>& nodes = graph.nodes();
  for (size_t i = 0; i < nodes.size(); ++i) {
    values_[i].size = count_of(nodes[i].shape);
    values_[i].needs_gradient =
        std::ranges::any_of(nodes[i].parameters, [&](int own) { return slots[own].learns; }) ||
        std::ranges::any_of(nodes[i].inputs, [&](int in) { return values_[in].needs_gradient; });
  }

  const auto spec_of = [&](int i) {
    const Node& node = nodes[i];
    OpSpec spec{.input = nodes[i == 0 ? 0 : node.inputs[0]].shape,
                .output = node.shape,
                .node = i,
                .training = i >= first_training && !node.frozen,
                .differentiable = values_[i].needs_gradient,
                .bfloat16 = bfloat16};
    for (const int parameter : node.parameters) spec.slots.push_back(slots[parameter]);
    for (const int input : node.inputs) spec.widths.push_back(nodes[input].shape[0]);
    return spec;
  };
  for (const Fused& fused : fuse(graph)) {
    Stage& stage = stages_.emplace_back(make_stage(fused, spec_of));
    Value& output = values_[stage.output];
    if (fused.kind == Kind::kNormalisedConv) output.pending = stage.norm.get();
    for (size_t i = 0; i < stage.inputs.size(); ++i) {
      Value& input = values_[stage.inputs[i]];
      input.last_reader = stage.output;
      input.kept |= output.needs_gradient;
      stage.flow.pending[i] = input.pending;
    }
  }
  values_[features_].kept = true;
}

Plan::Stage Plan::make_stage(const Fused& fused, const std::function<OpSpec(int)>& spec_of) const {
  const Node& node = graph_.nodes()[fused.first];
  const auto normaliser_at = [&](int at) {
    return make_normaliser(std::get<layer::BatchNorm>(graph_.nodes()[at].layer), spec_of(at), fused.clamp);
  };
  Stage stage{.inputs = node.inputs, .first = fused.first, .output = fused.last};
  stage.flow.in.resize(std::max<size_t>(node.inputs.size(), 1));
  stage.flow.pending.resize(stage.flow.in.size());
  stage.flow.in_gradient.resize(stage.flow.in.size());
  OpSpec spec = spec_of(fused.first);
  switch (fused.kind) {
    case Kind::kNorm:
      stage.norm = normaliser_at(fused.first);
      stage.op = make_batch_norm(spec, *stage.norm);
      break;
    case Kind::kNormalisedConv:
      stage.norm = normaliser_at(fused.first + 1);
      stage.op = make_normalised_conv(std::get<layer::Conv>(node.layer), spec, *stage.norm);
      break;
    case Kind::kPooledConv:
      stage.op = make_pooled_conv(std::get<layer::Conv>(node.layer), spec);
      break;
    case Kind::kMeanEmbedding:
      stage.op = make_mean_embedding(std::get<layer::Embedding>(node.layer), spec);
      break;
    case Kind::kPlain:
      spec.relu = fused.last > fused.first && std::holds_alternative<layer::Add>(node.layer);
      stage.then_relu = fused.last > fused.first && !spec.relu;
      stage.op = op_for(node, spec);
  }
  return stage;
}

Plan::~Plan() {
  write_back();
  try {
    if (profile::on()) report();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the profile is not worth the run
  }
}

void Plan::write_back() noexcept {
  for (const Stage& stage : stages_) stage.op->write_back();
}

void Plan::report() const {
  using profile::Direction;
  for (const Stage& stage : stages_) {
    const Node& node = graph_.nodes()[stage.first];
    const auto flops = [&](int64_t samples) { return static_cast<double>(node.flops) * static_cast<double>(samples); };
    profile::add_layer(graph_.name(), node.name, training_ ? Direction::kForward : Direction::kInference,
                       stage.seconds[0], flops(samples_[0]));
    if (stage.seconds[1] == 0) continue;
    const int gradients = values_[stage.inputs[0]].needs_gradient ? 2 : 1;
    profile::add_layer(graph_.name(), node.name, Direction::kBackward, stage.seconds[1],
                       flops(gradients * samples_[1]));
  }
}

void Plan::forward(const float* inputs, int64_t n, const Stream& draws) {
  n_ = n;
  samples_[0] += n;
  for (Stage& stage : stages_) {
    const Stopwatch stopwatch(stage.seconds[0]);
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
  samples_[1] += n_;
  seed(values_.back(), logits_gradient);
  if (features_gradient != nullptr) seed(values_[features_], features_gradient);
  for (Stage& stage : std::views::reverse(stages_)) {
    if (values_[stage.output].gradient.data() != nullptr) run_backward(stage);
  }
}

void Plan::run_backward(Stage& stage) {
  const Stopwatch stopwatch(stage.seconds[1]);
  Flow& flow = stage.flow;
  Value& output = values_[stage.output];
  flow.out_gradient = output.gradient.data();
  if (stage.then_relu) relu_backward(flow.out, flow.out_gradient, flow.out_gradient, n_ * output.size);

  std::vector<Buffer>& gradients = in_gradients_;
  gradients.resize(stage.inputs.size());
  for (size_t i = 0; i < stage.inputs.size(); ++i) {
    const Value& input = values_[stage.inputs[i]];
    if (input.needs_gradient) {
      const bool same = i == 0 && stage.op->passes_gradient_on();
      gradients[i] = same ? std::exchange(output.gradient, {}) : pool_.take(n_ * input.size);
    }
    flow.in_gradient[i] = gradients[i].data();
  }
  stage.op->backward(flow);
  pool_.give(output.gradient);

  // A value with several readers keeps the first one's gradient, and the others' are added to it.
  for (size_t i = 0; i < stage.inputs.size(); ++i) {
    Value& input = values_[stage.inputs[i]];
    if (input.gradient.data() == nullptr) {
      input.gradient = std::exchange(gradients[i], {});
      continue;
    }
    Pieces::cached(n_, input.size).for_each([&](int64_t /*hand*/, int64_t first, int64_t n) {
      const int64_t at = first * input.size;
      add_scaled(gradients[i].data() + at, 1, input.gradient.data() + at, n * input.size);
    });
    pool_.give(gradients[i]);
  }
}

}  // namespace medley::kernels
