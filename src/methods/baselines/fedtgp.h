// The arithmetic of FedTGP's server.
#pragma once

#include "model/tensor.h"

namespace medley::fedtgp {

/// Which distance between class centres becomes the margin.
enum class Margin : uint8_t {
  kNearest,  ///< The largest from any centre to its nearest neighbour, as in the authors' code.
  kWidest,   ///< The largest between any two, as in the paper.
};

/// δ for these centres [classes, features]. It is at most `cap`, which is also the margin for a lone centre.
double margin_between(const Tensor& centres, Margin kind, double cap);

/// The cross-entropy of minus the distances from each upload to the global prototypes, after `margin` has been added to
/// the distance to its own class's.
Tensor margin_loss(const Tensor& uploads, const Tensor& labels, const Tensor& global, double margin);

}  // namespace medley::fedtgp
