#include "export/one_network.h"

#include <ATen/ops/cat.h>

#include "graph/editing.h"
#include "model/editing.h"
#include "train/feature_map.h"

namespace medley {
namespace {

// Adds a model's layers after the input, under a prefix, and returns the last.
int append(const Model& model, const std::string& prefix, Graph& graph, Tensors& weights) {
  std::vector<int> places{0};
  copy_nodes(model.graph(), model.graph().last(), prefix, places, graph);
  for (const auto& [name, tensor] : model.named_tensors()) weights[prefix + name] = tensor;
  return graph.last();
}

}  // namespace

Model as_one_network(const Model& own, const Rule& rule) {
  const Model& map = rule.map->model();
  const bool mixed = rule.scale != 0;
  const auto graph = std::make_shared<Graph>(
      mixed ? fmt::format("{} and {}", map.graph().name(), own.graph().name()) : map.graph().name(),
      own.graph().nodes().front().shape);
  Tensors weights{{Graph::kHeadWeight, rule.weight.contiguous()}, {Graph::kHeadBias, rule.bias.contiguous()}};
  // The own network goes first, since one that reads text must begin with its embedding.
  const int logits = mixed ? append(own, "own.", *graph, weights) : 0;
  const int features = append(map, "fixed.", *graph, weights);
  if (mixed) {
    graph->add("both", layer::Concat{}, {features, logits});
    weights[Graph::kHeadWeight] = at::cat({rule.weight, (zeros({rule.weight.size(0)}) + rule.scale).diag()}, 1);
  }
  graph->add_head(rule.weight.size(0));
  return {graph, fastest_for(*graph), weights};
}

}  // namespace medley
