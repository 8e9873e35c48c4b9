#include "train/evaluate.h"

#include "train/batches.h"

namespace medley {

Tensor best_class(const Tensor& scores) {
  const auto [top, classes] = scores.max(1);
  return classes.masked_fill(top.isfinite().logical_not(), kNoClass);
}

Tensor mark(const std::vector<Predictor>& predictors, const View& data) {
  Tensor right = zeros({std::ssize(predictors), data.size()}, DType::kBool);
  for (auto first = predictors.begin(); first != predictors.end(); ++first) {
    const auto alike = [&](const Predictor& other) { return other.model.shares_weights_with(first->model); };
    if (std::any_of(predictors.begin(), first, alike)) continue;
    int64_t seen = 0;
    for_each_output(first->model, data, [&](const Output& output, const Tensor& labels) {
      for (int64_t i = 0; i < std::ssize(predictors); ++i) {
        if (alike(predictors[i]))
          right[i].narrow(0, seen, labels.size(0)).copy_(predictors[i].decide(output).eq(labels));
      }
      seen += labels.size(0);
    });
  }
  return right;
}

}  // namespace medley
