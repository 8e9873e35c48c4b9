#pragma once

#include "train/evaluate.h"

namespace medley {

/// A network whose logits are the scores of a Rule::Kind::kFixed on `own`. It holds the rule's feature map, `own` if
/// that has a share, and one linear layer over both, so it is saved and run like any other.
Model as_one_network(const Model& own, const Rule& rule);

}  // namespace medley
