#include "model/editing.h"

#include "graph/editing.h"

namespace medley {
namespace {

Model on_weights_of(const Graph& whole, const std::vector<Tensor>& weights, Graph graph, Executor executor) {
  Tensors own;
  for (const Parameter& parameter : graph.parameters())
    own[parameter.name] = weights[whole.find_parameter(parameter.name).value_or(0)];
  return {std::make_shared<Graph>(std::move(graph)), executor, own};
}

}  // namespace

Executor fastest_for(const Graph& graph) { return why_not_on_cpu(graph) ? Executor::kTorch : Executor::kCpu; }

Model part_of(const Model& model, int first, int last, Executor executor) {
  const Graph& whole = model.graph();
  Graph graph(whole.name(), whole.nodes()[first - 1].shape);
  std::vector<int> places(first, 0);
  for (int node = first - 1; node <= last; ++node) {
    copy_nodes(whole, node, "", places, graph);
    if (node == whole.features()) graph.mark_features();
  }
  return on_weights_of(whole, model.tensors(), std::move(graph), executor);
}

std::vector<Tensor> adapted(const Graph& graph, std::vector<Tensor> weights) {
  for (const Node& node : graph.nodes()) {
    const auto* adapter = std::get_if<layer::Adapter>(&node.layer);
    if (adapter == nullptr) continue;
    Tensor& matrix = weights[graph.adapted_by(*adapter, node.inputs.front())];
    matrix = matrix.addmm(weights[node.parameters[1]], weights[node.parameters[0]], 1, adapter->scale);
  }
  return weights;
}

Model merged(const Model& model) {
  Graph plain = without_adapters(model.graph());
  if (plain.last() == model.graph().last()) return model;
  const Executor executor = fastest_for(plain);
  return on_weights_of(model.graph(), adapted(model.graph(), model.tensors()), std::move(plain), executor);
}

}  // namespace medley
