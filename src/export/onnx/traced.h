#pragma once

#include "export/onnx/graph.h"
#include "medley/errors.h"
#include "medley/model.h"

namespace medley::onnx {

/// A traced layer has an operator, or a use of one, that medley cannot write.
class Untranslatable : public InputError {
 public:
  using InputError::InputError;
};

/// Adds a traced node, as it runs in evaluation mode, and returns its output. `values` are the earlier nodes' outputs.
std::string add_traced(GraphWriter& writer, const Model& model, const Node& node, const Names& values);

}  // namespace medley::onnx
