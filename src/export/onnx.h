#pragma once

#include <string>

#include "export/exported.h"

namespace medley {

/// The bytes of an ONNX file that scales its inputs, runs the network and applies the rule.
std::string to_onnx(const Exported& exported);

}  // namespace medley
