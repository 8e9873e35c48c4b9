#include "graph/graph.h"

#include <cmath>

#include "core/error.h"
#include "core/text.h"

namespace medley {
namespace {

using Start = Parameter::Start;

// Works out a new node's shape, cost and parameters.
struct Inference {
  Node& node;
  const std::vector<Node>& earlier;
  std::vector<Parameter>& parameters;

  const Shape& input(size_t which = 0) const { return earlier.at(node.inputs.at(which)).shape; }

  const Shape& image() const {
    if (input().size() != 3) throw InputError("needs channels × height × width, and gets {}", input());
    return input();
  }

  int64_t vector() const {
    if (input().size() != 1) throw InputError("needs a flat vector, and gets {}", input());
    return input()[0];
  }

  void own(const char* role, Shape shape, Start start, double scale, bool trained = true) const {
    node.parameters.push_back(static_cast<int>(parameters.size()));
    parameters.push_back({node.name + '.' + role, std::move(shape), start, scale, trained});
  }

  void own_weights(const Shape& shape, bool bias) const {
    const int64_t fan_in = count_of(shape) / shape[0];
    const double bound = 1 / std::sqrt(static_cast<double>(fan_in));
    own("weight", shape, Start::kUniform, bound);
    if (bias) own("bias", {shape[0]}, Start::kUniform, bound);
    node.flops = 2 * count_of({fan_in, count_of(node.shape)});
  }

  Shape slide(const Window& window, int64_t channels) const {
    const int64_t spare_h = image()[1] + 2 * window.padding.h - window.size.h;
    const int64_t spare_w = image()[2] + 2 * window.padding.w - window.size.w;
    if (spare_h < 0 || spare_w < 0) {
      throw InputError("has a {}×{} window, and gets only {}×{}", window.size.h, window.size.w, image()[1], image()[2]);
    }
    return {channels, spare_h / window.stride.h + 1, spare_w / window.stride.w + 1};
  }

  void operator()(const layer::Input& /*layer*/) const { throw InputError("is a second input"); }

  void operator()(const layer::Conv& conv) const {
    node.shape = slide(conv.window, conv.channels);
    if (image()[0] % conv.groups != 0 || conv.channels % conv.groups != 0) {
      throw InputError("cannot part {} and {} channels into {} groups", image()[0], conv.channels, conv.groups);
    }
    own_weights({conv.channels, image()[0] / conv.groups, conv.window.size.h, conv.window.size.w}, conv.bias);
  }

  void operator()(const layer::BatchNorm& /*layer*/) const {
    node.shape = input();
    own("weight", {input()[0]}, Start::kConstant, 1);
    own("bias", {input()[0]}, Start::kConstant, 0);
    own("running_mean", {input()[0]}, Start::kConstant, 0, false);
    own("running_var", {input()[0]}, Start::kConstant, 1, false);
  }

  void operator()(const layer::Relu& /*layer*/) const { node.shape = input(); }

  void operator()(const layer::MaxPool& layer) const { pool(layer.window); }
  void operator()(const layer::AveragePool& layer) const { pool(layer.window); }

  void pool(const Window& window) const {
    if (2 * window.padding.h > window.size.h || 2 * window.padding.w > window.size.w) {
      throw InputError("is padded by more than half its window");
    }
    node.shape = slide(window, image()[0]);
  }

  void operator()(const layer::GlobalAverage& /*layer*/) const { node.shape = {image()[0]}; }
  void operator()(const layer::Flatten& /*layer*/) const { node.shape = {count_of(input())}; }

  void operator()(const layer::Linear& linear) const {
    node.shape = {linear.width};
    own_weights({linear.width, vector()}, true);
  }

  void operator()(const layer::Add& /*layer*/) const {
    if (input(0) != input(1)) throw InputError("cannot add {} and {}", input(0), input(1));
    node.shape = input();
  }

  void operator()(const layer::Concat& /*layer*/) const {
    node.shape = input(0);
    node.shape.at(0) = input(1).at(0);
    if (node.shape != input(1)) throw InputError("cannot join {} and {}", input(0), input(1));
    node.shape[0] += input(0)[0];
  }

  void operator()(const layer::Shuffle& shuffle) const {
    if (image()[0] % shuffle.groups != 0)
      throw InputError("cannot part {} channels into {} groups", image()[0], shuffle.groups);
    node.shape = image();
  }

  void operator()(const layer::Tanh& /*layer*/) const { node.shape = input(); }
  void operator()(const layer::Upsample& /*layer*/) const { node.shape = {image()[0], 2 * image()[1], 2 * image()[2]}; }

  void operator()(const layer::GroupNorm& /*layer*/) const {
    node.shape = image();
    own("weight", {image()[0]}, Start::kConstant, 1);
    own("bias", {image()[0]}, Start::kConstant, 0);
  }

  void operator()(const layer::Bins& bins) const {
    vector();
    node.shape = {bins.width};
  }
};

}  // namespace

Graph::Graph(std::string name, Shape input)
    : name_(std::move(name)), nodes_{{.name = "input", .layer = layer::Input{}, .shape = std::move(input)}} {}

int Graph::add(std::string name, Layer layer, std::vector<int> inputs) {
  Node node{.name = std::move(name), .layer = layer, .inputs = std::move(inputs)};
  try {
    std::visit(Inference{.node = node, .earlier = nodes_, .parameters = parameters_}, layer);
    if (parameter_count() > kMaxParameters) {
      throw InputError("takes it past the limit of {} parameters", with_commas(kMaxParameters));
    }
  } catch (const InputError& error) {
    throw InputError("{} does not fit samples of {}: its layer {} {}", name_, fmt::join(nodes_[0].shape, "×"),
                     node.name, error.what());
  }
  nodes_.push_back(std::move(node));
  return last();
}

void Graph::start_last_from_fan_out() {
  Parameter& weight = parameters_[nodes_.back().parameters.at(0)];
  const int64_t fan_out = count_of(weight.shape) / weight.shape[1];
  weight.start = Start::kNormal;
  weight.scale = std::sqrt(2 / static_cast<double>(fan_out));
}

void Graph::add_head(int64_t classes, int64_t hidden) {
  features_ = last();
  if (hidden > 0) {
    add("head.hidden", layer::Linear{hidden});
    add("head.relu", layer::Relu{});
  }
  add("head", layer::Linear{classes});
}

int64_t Graph::parameter_count() const {
  int64_t count = 0;
  for (const Parameter& parameter : parameters_) count += parameter.trained ? count_of(parameter.shape) : 0;
  return count;
}

int64_t Graph::flops() const {
  int64_t flops = 0;
  for (const Node& node : nodes_) flops += node.flops;
  return flops;
}

bool Graph::has_batch_norm() const {
  return std::ranges::any_of(nodes_,
                             [](const Node& node) { return std::holds_alternative<layer::BatchNorm>(node.layer); });
}

}  // namespace medley
