#include "train/prototypes.h"

#include <limits>

#include "train/batches.h"
#include "train/evaluate.h"

namespace medley {

ClassMeans::ClassMeans(int64_t classes, int64_t features)
    : sums_(zeros({classes, features}, DType::kFloat64)), counts_(zeros({classes}, DType::kInt64)) {}

void ClassMeans::add(const Tensor& features, const Tensor& labels) {
  sums_.index_add_(0, labels, features.detach().to(at::kDouble));
  counts_.add_(labels.bincount({}, counts_.size(0)));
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
  // −‖r − p‖² less the ‖r‖² that all classes share. float64 keeps the difference of large terms exact enough.
  const Tensor centres = prototypes.to(at::kDouble);
  const Tensor closeness = 2 * features.to(at::kDouble).mm(centres.t()) - centres.square().sum(1);
  return best_class(closeness.masked_fill(known.logical_not(), -std::numeric_limits<double>::infinity()));
}

}  // namespace medley
