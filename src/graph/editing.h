// Graphs that are made from other graphs.
#pragma once

#include <functional>

#include "medley/graph.h"

namespace medley {

/// Adds a copy of one of `from`'s nodes, whose parameters start and are frozen as they are there. `places` tells where
/// each earlier node is in `to`.
int copy_node(const Graph& from, int node, const std::vector<int>& places, const std::string& prefix, Graph& to);

/// Copies the nodes that follow those in `places`, up to `last`, and adds them to `places`.
void copy_nodes(const Graph& from, int last, const std::string& prefix, std::vector<int>& places, Graph& to);

/// The first and the last node of the layer or block that has this name in any letter case, if there is one.
std::optional<std::pair<int, int>> find_block(const Graph& graph, const std::string& name);

/// The last node before the mapping and the head.
int last_of_extractor(const Graph& graph);

/// The layer that gives images the channels and the scaling that a network expects. Its weights are frozen.
inline constexpr const char* kColoursLayer = "inputs.colours";

/// With layers in front that make images of the shape `images` into the graph's input.
Graph behind_image_layers(const Graph& graph, const Shape& images);

/// With the nodes up to `last` frozen, and the ones right after them that have no parameters and no dropout.
Graph frozen_through(const Graph& graph, int last);

/// With the extractor's parameters frozen, and an adapter for each matrix of its linear and attention layers. Nodes
/// that were frozen whole get none.
Graph with_adapters(const Graph& graph, int64_t rank, double scale);

/// Without its adapters.
Graph without_adapters(const Graph& graph);

/// The last of the frozen nodes that a graph begins with, if it has weights behind it, gives a flat vector, and is all
/// that the later nodes see of them.
std::optional<int> last_of_frozen_part(const Graph& graph);

}  // namespace medley
