#pragma once

#include <vector>

#include "medley/graph.h"

namespace medley {

/// Works out the shape and cost of a node that is to follow a graph's, and returns its parameters. If it cannot be
/// there, the InputError is a predicate: "needs a flat vector, and gets [3, 32, 32]".
std::vector<Parameter> infer(Node& node, const Graph& graph);

}  // namespace medley
