#include "train/evaluate.h"

#include <ranges>

#include "train/feature_map.h"
#include "train/losses.h"
#include "train/sizes.h"

namespace medley {

Tensor best_class(const Tensor& scores) {
  const auto [top, classes] = scores.max(1);
  return classes.masked_fill(top.isfinite().logical_not(), kNoClass);
}

Tensor Rule::scores(const Output& output) const {
  if (kind == Kind::kLogits) return output.logits;
  if (kind == Kind::kHead) return bias.addmm(output.features, weight.t());
  if (kind == Kind::kFixed) {
    const Tensor scores = bias.addmm(output.fixed, weight.t());
    return scale == 0 ? scores : scores.add(output.logits, scale);
  }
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
    const FeatureMap* map = nullptr;
    bool needs_network = false;
    for (const Predictor& predictor : predictors | std::views::filter(alike)) {
      const Rule* rule = predictor.rule();
      if (rule != nullptr && rule->map) map = rule->map.get();
      needs_network |= rule == nullptr || !rule->map || rule->scale != 0;
    }
    int64_t done = 0;
    const auto visit_all = [&](Output output, const Tensor& labels) {
      if (map != nullptr) output.fixed = map->features(data, done, labels.size(0));
      done += labels.size(0);
      for (size_t i = 0; i < predictors.size(); ++i) {
        if (alike(predictors[i])) visit(i, output, labels);
      }
    };
    if (needs_network) {
      inference.for_each_output(first->model, data, visit_all);
    } else if (data.size() > 0) {
      for (const Tensor& labels : tensor_of(data.labels()).split(inference_batch(data.sample_shape())))
        visit_all({}, labels);
    }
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
