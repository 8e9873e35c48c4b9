#include <fmt/format.h>

#include "methods/internals.h"
#include "model/editing.h"

namespace medley {
namespace {

Stream initial_stream(const Setup& setup, int client) {
  return {setup.seed, setup.config[options::kCommonStart] ? 0 : client, 0, "weights"};
}

}  // namespace

Executor Setup::executor_for(const Graph& network) const {
  return executor_by_network ? fastest_for(network) : executor;
}

Model Setup::model_of(int client, Tensors changing) const {
  const std::shared_ptr<const Graph>& graph = networks[client % networks.size()];
  for (const Parameter& parameter : graph->parameters()) {
    if (parameter.frozen) changing[parameter.name] = pretrained.weights.at(graph->name()).at(parameter.name);
  }
  Model model(graph, executor_for(*graph), changing);
  if (frozen_features.contains(graph->name())) model.use_frozen_features(frozen_features.at(graph->name()));
  return model;
}

Model Setup::initial_model(int client) const {
  const Graph& graph = network_of(client);
  const auto given = pretrained.weights.find(graph.name());
  Tensors tensors;
  for (const Parameter& parameter : graph.parameters()) {
    if (parameter.frozen) continue;
    const bool loaded = given != pretrained.weights.end() && given->second.contains(parameter.name);
    tensors[parameter.name] = loaded ? zeros(parameter.shape) : initial_value(parameter, initial_stream(*this, client));
  }
  Model model = model_of(client, tensors);
  if (given != pretrained.weights.end()) model.load(given->second);
  return model;
}

Tensors Setup::initial_head(int client) const {
  const Graph& graph = network_of(client);
  Tensors head;
  for (const int index : graph.nodes().back().parameters) {
    const Parameter& parameter = graph.parameters()[index];
    head.emplace(parameter.name, initial_value(parameter, initial_stream(*this, client)));
  }
  return head;
}

std::optional<double> Context::held_out_accuracy() const {
  if (turn_.held_out.size() == 0) return std::nullopt;
  return mark({{.model = model_}}, turn_.held_out).to(at::kDouble).mean().item<double>();
}

Stream Context::stream(std::string_view purpose) const {
  return {setup_.seed, client(), round(), fmt::format("{}/{}", turn_.exchange, purpose)};
}

Stream Context::fixed_stream(std::string_view purpose) const {
  return {setup_.seed, client(), 0, fmt::format("fixed/{}", purpose)};
}

Stream Context::common_stream(std::string_view purpose) const {
  return {setup_.seed, kServer, round(), fmt::format("common/{}", purpose)};
}

void Context::train(const ExtraTerms& extra) {
  TrainSettings own = settings();
  own.watched = static_cast<bool>(extra);
  train(own, extra);
}

void Context::train(const TrainSettings& settings, const ExtraTerms& extra) {
  if (turn_.train_privately) {
    if (extra) throw RunError("DP-SGD cannot bound what a sample adds to a method's own loss terms");
    return turn_.train_privately(model_, settings);
  }
  const Stream first = stream("shuffle");
  report(medley::train(model_, data(), settings, trainings_ == 0 ? first : first.fork(trainings_), extra));
  ++trainings_;
}

void Context::report(const Losses& losses) {
  for (const auto& [name, value] : losses) losses_[name] = value;
}

}  // namespace medley
