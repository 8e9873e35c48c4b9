// Layers as JSON objects, which is what both kinds of network file come to.
#pragma once

#include <functional>
#include <string>

#include "core/versioned.h"
#include "medley/config.h"
#include "medley/graph.h"

namespace medley {

/// The word for a layer's kind in a file.
std::string_view kind_of(const Layer& layer);

/// Every node but the input.
Json layers_to_json(const Graph& graph);

/// Where a key of a layer was written, such as "net.toml:12". Layers count from 0, and an empty key is the whole layer.
using Origin = std::function<std::string(size_t layer, const std::string& key)>;

/// Adds a list of layers to a graph that has none, and marks the node `features`, if there is one.
void add_layers(Graph& graph, const Json& layers, const Origin& origin, int64_t features = -1);

// What the files' other entries share with the layers'. Their errors are for the caller to place.

/// Throws unless `key` is one of `known`.
void require_known_key(const std::string& key, const Names& known);
int64_t whole_number_from(const Json& value, std::string_view key);
/// Text that is fit to be printed, and to name a tensor.
std::string name_from(const Json& value, std::string_view key);
Shape shape_from(const Json& value, std::string_view key);

}  // namespace medley
