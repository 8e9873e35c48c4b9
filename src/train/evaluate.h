#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "train/batches.h"

namespace medley {

/// Runs predictors over all of `data`, in order. Those with the same weights share one pass, and may have only one
/// feature map among them.
void for_each_prediction(
    const std::vector<Predictor>& predictors, const View& data, Inference& inference,
    const std::function<void(size_t predictor, const Output& output, const Tensor& labels)>& visit);

/// bool [predictors, samples]: whether each is right.
Tensor mark(const std::vector<Predictor>& predictors, const View& data);

}  // namespace medley
