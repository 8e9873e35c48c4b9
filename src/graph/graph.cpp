#include "medley/graph.h"

#include <cmath>

#include "core/text.h"
#include "graph/inference.h"
#include "graph/program.h"
#include "medley/errors.h"

namespace medley {

Array sinusoids(int64_t length, int64_t width) {
  const Array table(DType::kFloat32, {length, width});
  const std::span<float> values = table.values<float>();
  for (int64_t i = 0; i < width; ++i) {
    const double frequency = std::pow(1e4, -static_cast<double>(i - i % 2) / static_cast<double>(width));
    for (int64_t position = 0; position < length; ++position) {
      const double angle = static_cast<double>(position) * frequency;
      values[position * width + i] = static_cast<float>(i % 2 == 0 ? std::sin(angle) : std::cos(angle));
    }
  }
  return table;
}

Graph::Graph(std::string name, Shape input)
    : name_(std::move(name)), nodes_{{.name = "input", .layer = layer::Input{}, .shape = std::move(input)}} {
  const Shape& shape = nodes_[0].shape;
  if (shape.empty() || std::ranges::min(shape) < 1 || count_of(shape) > kMaxValues) {
    throw InputError("{} cannot take samples of {}: a sample has from 1 to {} values", name_, shape,
                     with_commas(kMaxValues));
  }
}

int Graph::add(std::string name, Layer layer, std::vector<int> inputs) {
  Node node{.name = std::move(name), .layer = std::move(layer), .inputs = std::move(inputs)};
  std::vector<Parameter> own;
  int64_t count = parameter_count_;
  try {
    own = infer(node, *this);
    for (const Parameter& parameter : own) {
      if (const std::optional<int> earlier = find_parameter(parameter.name)) {
        if (!std::holds_alternative<layer::Traced>(node.layer)) throw InputError("has the name of an earlier one");
        if (parameters_[*earlier].shape != parameter.shape)
          throw InputError("gives {} another shape than an earlier layer does", parameter.name);
        continue;
      }
      count += parameter.trained ? count_of(parameter.shape) : 0;
      if (count > kMaxParameters)
        throw InputError("takes it past the limit of {} parameters", with_commas(kMaxParameters));
    }
  } catch (const InputError& error) {
    throw InputError("{} does not fit samples of {}: its layer {} {}", name_, fmt::join(nodes_[0].shape, "×"),
                     node.name, error.what());
  }
  for (Parameter& parameter : own) {
    const auto [place, fresh] = parameter_places_.emplace(parameter.name, static_cast<int>(parameters_.size()));
    node.parameters.push_back(place->second);
    if (fresh) parameters_.push_back(std::move(parameter));
  }
  parameter_count_ = count;
  nodes_.push_back(std::move(node));
  return last();
}

void Graph::start_last(size_t which, Parameter::Start start, double scale) {
  Parameter& parameter = parameters_[nodes_.back().parameters.at(which)];
  parameter.start = start;
  parameter.scale = scale;
}

void Graph::start_last_from_fan_out() {
  const Shape& shape = parameters_[nodes_.back().parameters.at(0)].shape;
  const int64_t fan_out = count_of(shape) / shape[1];
  start_last(0, Parameter::Start::kNormal, std::sqrt(2 / static_cast<double>(fan_out)));
}

void Graph::freeze_last(size_t which) {
  Parameter& parameter = parameters_[nodes_.back().parameters.at(which)];
  if (std::exchange(parameter.trained, false)) parameter_count_ -= count_of(parameter.shape);
  parameter.frozen = true;
}

void Graph::freeze_last() {
  for (size_t which = 0; which < nodes_.back().parameters.size(); ++which) freeze_last(which);
  nodes_.back().frozen = true;
}

int Graph::adapted_by(const layer::Adapter& adapter, int input) const {
  while (std::holds_alternative<layer::Adapter>(nodes_[input].layer)) input = nodes_[input].inputs.front();
  const std::vector<int>& own = nodes_[input].parameters;
  if (adapter.parameter < 0 || adapter.parameter >= std::ssize(own) ||
      parameters_[own[adapter.parameter]].shape.size() != 2)
    throw InputError("adapts parameter {} of {}, which is no matrix", adapter.parameter, nodes_[input].name);
  return own[adapter.parameter];
}

void Graph::add_head(int64_t classes, int64_t hidden) {
  mark_features();
  if (hidden > 0) {
    add("head.hidden", layer::Linear{hidden});
    add("head.relu", layer::Relu{});
  }
  add("head", layer::Linear{classes});
}

std::optional<int> Graph::find_parameter(const std::string& name) const {
  const auto found = parameter_places_.find(name);
  return found == parameter_places_.end() ? std::nullopt : std::optional(found->second);
}

int64_t Graph::flops() const {
  int64_t flops = 0;
  for (const Node& node : nodes_) flops += node.flops;
  return flops;
}

bool Graph::has_batch_norm() const {
  return std::ranges::any_of(nodes_, [&](const Node& node) {
    if (node.frozen) return false;
    const auto* traced = std::get_if<layer::Traced>(&node.layer);
    if (traced == nullptr) return std::holds_alternative<layer::BatchNorm>(node.layer);
    return std::ranges::any_of(traced->program->running_means,
                               [&](size_t which) { return !parameters_[node.parameters[which]].frozen; });
  });
}

bool Graph::reads_text() const { return last() > 0 && std::holds_alternative<layer::Embedding>(nodes_[1].layer); }

}  // namespace medley
