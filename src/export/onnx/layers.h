#pragma once

#include "export/onnx/graph.h"
#include "medley/model.h"

namespace medley::onnx {

/// The names of a network's two outputs.
struct Outputs {
  std::string features;
  std::string logits;
};

/// Adds a model, as it runs in evaluation mode, that reads the float32 value `inputs`.
Outputs add_network(GraphWriter& writer, const Model& model, const std::string& inputs);

/// Adds one layer of an LSTM or a GRU on `steps`, [L, n, D]. `weights` are PyTorch's four for each direction, and
/// `optional` ONNX's inputs from the lengths on. It gives the states [L, directions, n, width], and then the last ones.
Names add_recurrent(GraphWriter& writer, bool lstm, const std::string& steps, const std::vector<Tensor>& weights,
                    const Names& optional);

}  // namespace medley::onnx
