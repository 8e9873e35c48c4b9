#pragma once

#include <functional>
#include <string>
#include <vector>

#include "data/dataset.h"
#include "model/model.h"

namespace medley {

/// The prediction for a sample that could not be scored. It is never right.
inline constexpr int64_t kNoClass = -1;

/// Each row's highest column, or kNoClass where that is not finite.
Tensor best_class(const Tensor& scores);

/// One way in which a client can classify.
struct Predictor {
  std::string name;
  Model model;
  /// From a batch's outputs to its classes.
  std::function<Tensor(const Output&)> decide = [](const Output& output) { return best_class(output.logits); };
};

/// bool [predictors, samples]: whether each is right. Predictors with the same weights share one pass over the data.
Tensor mark(const std::vector<Predictor>& predictors, const View& data);

}  // namespace medley
