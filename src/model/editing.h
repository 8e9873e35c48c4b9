// Models that are made from other models.
#pragma once

#include "medley/model.h"

namespace medley {

/// The cpu executor if it can run the graph, and otherwise the torch executor.
Executor fastest_for(const Graph& graph);

/// The nodes first … last as a model of their own, on the same weights. They read no node before first − 1. Its
/// features are the model's, if those are among them or are their input.
Model part_of(const Model& model, int first, int last, Executor executor);

/// `weights`, one for each parameter, with each adapter's product added to its matrix.
std::vector<Tensor> adapted(const Graph& graph, std::vector<Tensor> weights);

/// The same function without adapters, which are merged into the matrices.
Model merged(const Model& model);

}  // namespace medley
