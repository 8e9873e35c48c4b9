#include "train/prototypes.h"

#include "train/batches.h"
#include "train/evaluate.h"

namespace medley {

ClassMeans::ClassMeans(int64_t classes, int64_t features)
    : sums_(zeros({classes, features}, DType::kFloat64)), counts_(zeros({classes}, DType::kInt64)) {}

void ClassMeans::add(const Tensor& features, const Tensor& labels) {
  sums_.index_add_(0, labels, features.detach().to(at::kDouble));
  counts_.index_add_(0, labels, labels.new_ones(labels.sizes()));  // bincount would stall a GPU
}

Tensor ClassMeans::means() const { return (sums_ / counts_.clamp_min(1).unsqueeze(1)).to(at::kFloat); }

Tensor ClassMeans::held() const { return counts_ > 0; }

ClassMeans class_means(const Model& model, const View& data) {
  ClassMeans means(model.graph().nodes().back().shape[0], model.graph().feature_width());
  for_each_output(model, data, [&](const Output& output, const Tensor& labels) { means.add(output.features, labels); });
  return means;
}

Bank Bank::folded(const Bank& fresh, double beta) const {
  const Tensor moved = (beta * prototypes + (1 - beta) * fresh.prototypes).where(known.unsqueeze(1), fresh.prototypes);
  return {moved.where(fresh.known.unsqueeze(1), prototypes), known.logical_or(fresh.known)};
}

Tensor nearest_prototype(const Tensor& features, const Tensor& prototypes, const Tensor& known) {
  return Rule::nearest(prototypes, known)({.features = features});
}

}  // namespace medley
