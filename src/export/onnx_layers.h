#pragma once

#include "export/onnx_graph.h"
#include "medley/model.h"

namespace medley::onnx {

/// The names of a network's two outputs.
struct Outputs {
  std::string features;
  std::string logits;
};

/// Adds a model, as it runs in evaluation mode, that reads the float32 value `inputs`.
Outputs add_network(GraphWriter& writer, const Model& model, const std::string& inputs);

}  // namespace medley::onnx
