#include "methods/commons/site_rows.h"

#include <ATen/ops/cartesian_prod.h>

#include <cmath>

#include "core/threads/run_context.h"

namespace medley::commons {
namespace {

constexpr int64_t kValuesAtOnce = int64_t{1} << 21U;

}  // namespace

LabelledFeatures::LabelledFeatures(const FeatureMap& map, const View& data)
    : read_([&map, data](int64_t first, int64_t count) { return map.features(data, first, count); }),
      labels_(tensor_of(data.labels())),
      width_(map.width()),
      data_(data) {}

LabelledFeatures::LabelledFeatures(const Tensor& features, Tensor labels)
    : read_([features](int64_t first, int64_t count) { return features.narrow(0, first, count); }),
      labels_(std::move(labels)),
      width_(features.size(1)) {}

Tensor LabelledFeatures::counts(int64_t classes) const {
  return zeros({classes}, DType::kInt64).index_add(0, labels_, labels_.new_ones({size()}));
}

void LabelledFeatures::for_each(const std::function<void(const Tensor&, const Tensor&)>& visit) const {
  const int64_t batch = std::clamp<int64_t>(kValuesAtOnce / width_, 128, 1024);
  for (int64_t first = 0; first < size(); first += batch) {
    check_stop();
    const int64_t count = std::min(batch, size() - first);
    visit(read_(first, count), labels_.narrow(0, first, count));
  }
}

Tensor mixture_losses(const Tensor& evidence, const Tensor& offset, const Tensor& labels, const Tensor& shares) {
  const int64_t rows = evidence.size(1);
  const int64_t classes = evidence.size(2);
  const double cap = std::log(1000.0 * static_cast<double>(classes));
  const Tensor flat = evidence.reshape({evidence.size(0), -1});
  const Tensor prior = offset.softmax(0);
  const int64_t at_once = std::max<int64_t>(kValuesAtOnce / (rows * classes), 1);
  Tensor losses = zeros({2, shares.size(0)}, DType::kFloat64);
  for (int64_t first = 0; first < shares.size(0); first += at_once) {
    const int64_t count = std::min(at_once, shares.size(0) - first);
    const Tensor scores = shares.narrow(0, first, count).mm(flat).view({count, rows, classes}).add_(offset);
    const Tensor loss = scores.log_softmax(2).neg_().nan_to_num_(cap).clamp_max_(cap);
    const Tensor of_label = loss.gather(2, labels.view({1, rows, 1}).expand({count, -1, -1}));
    losses[0].narrow(0, first, count).copy_(of_label.sum({1, 2}, false, at::kDouble));
    losses[1].narrow(0, first, count).copy_(loss.matmul(prior).sum(1, false, at::kDouble));
  }
  return losses;
}

Tensor validation_losses(const Tensor& heads, const Tensor& shares, const SiteRows& rows) {
  Tensor losses = zeros({2, shares.size(0)}, DType::kFloat64);
  rows.validation.for_each([&](const Tensor& features, const Tensor& labels) {
    losses += mixture_losses(scores_of(heads, features), rows.validation_prior(), labels, shares);
  });
  return losses;
}

Tensor grid_of(const std::vector<Numbers>& axes) {
  std::vector<Tensor> values(axes.size());
  std::ranges::transform(axes, values.begin(), [](const Numbers& axis) { return tensor_of(axis); });
  return at::cartesian_prod(values).to(at::kFloat);
}

}  // namespace medley::commons
