#pragma once

#include "data/dataset.h"
#include "medley/training.h"

namespace medley {

/// A prototype for each class that has been seen.
struct Bank {
  Bank(int64_t classes, int64_t features)
      : prototypes(zeros({classes, features})), known(zeros({classes}, DType::kBool)) {}
  Bank(Tensor values, Tensor present) : prototypes(std::move(values)), known(std::move(present)) {}

  /// The moving average β·old + (1 − β)·new. A class that only one of the two has keeps that one's value.
  Bank folded(const Bank& fresh, double beta) const;
  bool empty() const { return !known.any().item<bool>(); }

  Tensor prototypes;  ///< float32 [classes, features]
  Tensor known;       ///< bool [classes]
};

}  // namespace medley
