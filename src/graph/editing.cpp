#include "graph/editing.h"

#include <set>

#include "core/text.h"
#include "graph/program.h"
#include "graph/zoo.h"

namespace medley {
namespace {

// Copies a graph after the last node of `to`. `copy` adds what stands for each node, and returns what takes its place.
Graph rebuilt(const Graph& from, Graph to, const std::function<int(int node, const std::vector<int>&, Graph&)>& copy) {
  std::vector<int> places{to.last()};
  for (int node = 0; node <= from.last(); ++node) {
    if (node > 0) places.push_back(copy(node, places, to));
    if (node == from.features()) to.mark_features();
  }
  to.set_frozen_source(from.frozen_source());
  return to;
}

Graph blank_like(const Graph& graph) { return {graph.name(), graph.nodes().front().shape}; }

std::vector<size_t> matrices_of(const Layer& layer) {
  if (const auto* traced = std::get_if<layer::Traced>(&layer)) return traced->program->matrices;
  if (std::holds_alternative<layer::Attention>(layer)) return {0, 2};
  return std::holds_alternative<layer::Linear>(layer) ? std::vector<size_t>{0} : std::vector<size_t>();
}

}  // namespace

int copy_node(const Graph& from, int node, const std::vector<int>& places, const std::string& prefix, Graph& to) {
  Node copy = from.nodes()[node];
  for (int& input : copy.inputs) input = places.at(input);
  if (auto* traced = std::get_if<layer::Traced>(&copy.layer)) traced->prefix.insert(0, prefix);
  to.add(prefix + copy.name, copy.layer, copy.inputs);
  for (size_t which = 0; which < copy.parameters.size(); ++which) {
    const Parameter& parameter = from.parameters()[copy.parameters[which]];
    to.start_last(which, parameter.start, parameter.scale);
    if (parameter.frozen) to.freeze_last(which);
  }
  if (copy.frozen) to.freeze_last();
  return to.last();
}

void copy_nodes(const Graph& from, int last, const std::string& prefix, std::vector<int>& places, Graph& to) {
  while (std::ssize(places) <= last)
    places.push_back(copy_node(from, static_cast<int>(places.size()), places, prefix, to));
}

std::optional<std::pair<int, int>> find_block(const Graph& graph, const std::string& name) {
  const std::string wanted = lower_case(name);
  std::optional<std::pair<int, int>> block;
  for (int node = 1; node <= graph.last(); ++node) {
    const std::string own = lower_case(graph.nodes()[node].name);
    if (own == wanted || own.starts_with(wanted + '.')) block = {block ? block->first : node, node};
  }
  return block;
}

int last_of_extractor(const Graph& graph) {
  return graph.features() - (graph.nodes()[graph.features()].name == kMappingLayer ? 1 : 0);
}

Graph behind_image_layers(const Graph& graph, const Shape& images) {
  const Shape& wanted = graph.nodes().front().shape;
  Graph front(graph.name(), images);
  const auto add = [&](const char* name, const Layer& layer) {
    front.add(name, layer);
    front.freeze_last();
  };
  // Interpolation alone would skip most pixels of a much larger image.
  if (const int64_t factor = std::min(images[1] / wanted[1], images[2] / wanted[2]); factor > 1)
    add("inputs.smaller", layer::AveragePool{{{factor, factor}, {factor, factor}}});
  add(kColoursLayer, layer::Conv{wanted[0], {{1, 1}}});
  if (front.nodes().back().shape != wanted) add("inputs.resize", layer::Resize{{wanted[1], wanted[2]}});
  return rebuilt(graph, std::move(front), [&](int node, const std::vector<int>& places, Graph& to) {
    return copy_node(graph, node, places, "", to);
  });
}

Graph frozen_through(const Graph& graph, int last) {
  for (; last < graph.features(); ++last) {
    const Node& next = graph.nodes()[last + 1];
    if (!next.parameters.empty() || std::holds_alternative<layer::Dropout>(next.layer)) break;
  }
  return rebuilt(graph, blank_like(graph), [&](int node, const std::vector<int>& places, Graph& to) {
    copy_node(graph, node, places, "", to);
    if (node <= last) to.freeze_last();
    return to.last();
  });
}

Graph with_adapters(const Graph& graph, int64_t rank, double scale) {
  std::set<int> adapted;  // A tied matrix gets one adapter.
  return rebuilt(graph, blank_like(graph), [&](int index, const std::vector<int>& places, Graph& to) {
    const Node& node = graph.nodes()[index];
    copy_node(graph, index, places, "", to);
    if (index > last_of_extractor(graph) || node.frozen) return to.last();
    for (size_t which = 0; which < node.parameters.size(); ++which) to.freeze_last(which);
    if (std::holds_alternative<layer::BatchNorm>(node.layer)) to.freeze_last();
    for (const size_t which : matrices_of(node.layer)) {
      if (!adapted.insert(node.parameters[which]).second) continue;
      to.add(graph.parameters()[node.parameters[which]].name + ".adapter",
             layer::Adapter{static_cast<int64_t>(which), rank, scale});
    }
    return to.last();
  });
}

Graph without_adapters(const Graph& graph) {
  return rebuilt(graph, blank_like(graph), [&](int index, const std::vector<int>& places, Graph& to) {
    const Node& node = graph.nodes()[index];
    return std::holds_alternative<layer::Adapter>(node.layer) ? places[node.inputs.front()]
                                                              : copy_node(graph, index, places, "", to);
  });
}

std::optional<int> last_of_frozen_part(const Graph& graph) {
  int last = 0;
  bool has_weights = false;
  while (last < graph.features() && graph.nodes()[last + 1].frozen)
    has_weights |= !graph.nodes()[++last].parameters.empty();
  if (!has_weights || graph.nodes()[last].shape.size() != 1) return std::nullopt;
  for (const Node& node : std::span(graph.nodes()).subspan(last + 1)) {
    if (std::ranges::min(node.inputs) < last || std::holds_alternative<layer::Adapter>(node.layer)) return std::nullopt;
  }
  return last;
}

}  // namespace medley
