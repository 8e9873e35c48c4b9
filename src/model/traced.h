// Runs a traced layer's operations on libtorch. It runs only operators that compute on their arguments and change none.
#pragma once

#include "graph/program.h"
#include "model/torch_layers.h"

namespace medley {

struct TracedMode {
  bool training = false;
  Stream stream{0, 0, 0, ""};  ///< For dropout and other draws. Outside training a draw is its mean.
  Derivatives derivatives = Derivatives::kFirst;
  std::vector<bool> frozen;  ///< For each parameter, if any is. A batch norm with frozen statistics does not learn.
};

/// Each value's tensors, of which an operation may give several.
using TracedValues = std::vector<std::vector<Tensor>>;

/// `given` has the inputs and then the parameters. Whatever keeps an operation from running is an InputError that names
/// it and the node.
TracedValues run_program(const Node& node, const std::vector<Tensor>& given, const TracedMode& mode);

/// Runs a model once, and so throws whatever keeps its traced layers from running.
void try_out(const Model& model);

/// By PyTorch's name. Throws InputError if medley has none such.
at::ScalarType scalar_type_named(const std::string& name);

}  // namespace medley
