#include "train/evaluate.h"

#include "train/losses.h"

namespace medley {

Tensor best_class(const Tensor& scores) {
  const auto [top, classes] = scores.max(1);
  return classes.masked_fill(top.isfinite().logical_not(), kNoClass);
}

Tensor Rule::scores(const Output& output) const {
  if (kind == Kind::kLogits) return output.logits;
  if (kind == Kind::kHead) return bias.addmm(output.features, weight.t());
  if (kind == Kind::kCosine) return scale * unit_rows(output.logits).mm(weight.t());
  // −‖r − p‖² less the ‖r‖² that all classes share. float64 keeps the difference of large terms exact enough.
  const Tensor centres = weight.to(at::kDouble);
  const Tensor closeness = 2 * output.features.to(at::kDouble).mm(centres.t()) - centres.square().sum(1);
  return closeness.masked_fill(known.logical_not(), -std::numeric_limits<double>::infinity());
}

void for_each_prediction(const std::vector<Predictor>& predictors, const View& data, Inference& inference,
                         const std::function<void(size_t, const Output&, const Tensor&)>& visit) {
  for (auto first = predictors.begin(); first != predictors.end(); ++first) {
    const auto alike = [&](const Predictor& other) { return other.model.shares_weights_with(first->model); };
    if (std::any_of(predictors.begin(), first, alike)) continue;
    inference.for_each_output(first->model, data, [&](const Output& output, const Tensor& labels) {
      for (size_t i = 0; i < predictors.size(); ++i) {
        if (alike(predictors[i])) visit(i, output, labels);
      }
    });
  }
}

Tensor mark(const std::vector<Predictor>& predictors, const View& data) {
  Tensor right = zeros({std::ssize(predictors), data.size()}, DType::kBool);
  std::vector<int64_t> seen(predictors.size());
  Inference inference;
  for_each_prediction(predictors, data, inference, [&](size_t i, const Output& output, const Tensor& labels) {
    right[static_cast<int64_t>(i)].narrow(0, seen[i], labels.size(0)).copy_(predictors[i].decide(output).eq(labels));
    seen[i] += labels.size(0);
  });
  return right;
}

}  // namespace medley
