#include "train/evaluate.h"

#include "train/batches.h"

namespace medley {

Tensor best_class(const Tensor& scores) {
  const auto [top, classes] = scores.max(1);
  return classes.masked_fill(top.isfinite().logical_not(), kNoClass);
}

std::vector<int64_t> count_correct(const std::vector<Predictor>& predictors, const View& data) {
  std::vector<int64_t> correct(predictors.size());
  for (auto first = predictors.begin(); first != predictors.end(); ++first) {
    const auto alike = [&](const Predictor& other) { return other.model.shares_weights_with(first->model); };
    if (std::any_of(predictors.begin(), first, alike)) continue;
    for_each_output(first->model, data, [&](const Output& output, const Tensor& labels) {
      for (size_t i = 0; i < predictors.size(); ++i) {
        if (alike(predictors[i])) correct[i] += predictors[i].decide(output).eq(labels).sum().item<int64_t>();
      }
    });
  }
  return correct;
}

}  // namespace medley
