#pragma once

#include <cstdint>
#include <vector>

#include "kernels/layers/normaliser.h"
#include "medley/graph.h"

namespace medley::kernels {

/// Neighbouring nodes that run as one op.
struct Fused {
  enum class Kind : uint8_t {
    kPlain,           ///< One layer, and perhaps a ReLU.
    kNorm,            ///< Batch norm and its clamp.
    kNormalisedConv,  ///< A convolution before those, all of whose readers can apply them.
    kPooledConv,
    kMeanEmbedding,
  };

  Kind kind = Kind::kPlain;
  int first = 0;
  int last = 0;
  Clamp clamp;
};

/// All of a graph's nodes, in order.
std::vector<Fused> fuse(const Graph& graph);

}  // namespace medley::kernels
