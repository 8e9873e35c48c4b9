#include "privacy/noisy_scores.h"

#include <ATen/ops/one_hot.h>
#include <ATen/ops/stack.h>

#include <cmath>
#include <numbers>

namespace medley::privacy {
namespace {

// Of the log odds. The middle one parts the two predictions.
constexpr std::array kEdges{-4.0, -3.0, -2.0, -1.25, -0.6, 0.0, 0.6, 1.25, 2.0, 3.0, 4.0};
constexpr int64_t kBins = kEdges.size() + 1;
constexpr double kMostError = 2;  // in deviations of the target

Figure ratio(const Tensor& part, const Tensor& whole) {
  return whole.item<double>() > 0 ? Figure(std::clamp((part / whole).item<double>(), 0.0, 1.0)) : std::nullopt;
}

}  // namespace

Field NoisyScores::field() const {
  return metrics("scores", {is_binary() ? 2 * kBins : (task_ == TaskKind::kMultilabel ? 3 : 2)});
}

Tensor NoisyScores::rows_of(const Tensor& scores, const View& data) const {
  if (task_ == TaskKind::kClassification) {
    const Tensor labels = tensor_of(data.labels());
    if (!is_binary()) return at::one_hot(best_class(scores).eq(labels).to(at::kLong), 2);
    const Tensor odds = (scores.select(1, 1) - scores.select(1, 0)).unsqueeze(1);
    return at::one_hot(labels * kBins + odds.gt(tensor_of(Numbers(kEdges.begin(), kEdges.end()))).sum(1), 2 * kBins);
  }
  const Tensor targets = to_tensor(data.targets());
  if (task_ == TaskKind::kRegression) {
    const Tensor loss = ((scores - targets).flatten() / kMostError).square().nan_to_num(1).clamp_max(1);
    return at::stack({1 - loss, loss}, 1);
  }
  // The labels that are rightly absent, those that are rightly present, and those that are wrong.
  const Tensor predicted = scores.gt(0).to(at::kDouble);
  const Tensor wrong = (predicted - targets).abs().mean(1);
  const Tensor found = (predicted * targets).mean(1);
  return at::stack({1 - wrong - found, found, wrong}, 1);
}

Tensor NoisyScores::sums(const Tensor& scores, const View& data, const Numbers& weights) const {
  if (data.size() == 0) return zeros(field().largest_shape(), DType::kFloat64);
  return rows_of(scores, data).to(at::kDouble).t().mv(tensor_of(weights));
}

Named<Figure> NoisyScores::measures(const Tensor& total, double noise, const TargetScale& scale) const {
  constexpr double kLeastSignal = 5;
  const Tensor rows = total.sum();
  const double of_rows = noise * std::sqrt(total.numel());
  Named<Figure> found;
  if (is_binary()) {
    const Tensor negatives = total.slice(0, 0, kBins);
    const Tensor positives = total.slice(0, kBins);
    found = {{"accuracy", ratio(negatives.slice(0, 0, kBins / 2).sum() + positives.slice(0, kBins / 2).sum(), rows)},
             {"auc", ratio(positives.dot(negatives.cumsum(0) - negatives / 2), positives.sum() * negatives.sum())}};
    if (positives.sum().minimum(negatives.sum()).item<double>() < kLeastSignal * of_rows / std::numbers::sqrt2)
      found.back().second.reset();
  } else if (task_ == TaskKind::kClassification) {
    found = {{"accuracy", ratio(total[1], rows)}};
  } else if (task_ == TaskKind::kMultilabel) {
    found = {{"micro_f1", ratio(2 * total[1], 2 * total[1] + total[2])}};
  } else {
    found = {{"rmse", std::sqrt(ratio(total[1], rows).value_or(0)) * kMostError * scale.deviation}};
  }
  for (auto& [name, figure] : found) {
    if (rows.item<double>() < kLeastSignal * of_rows) figure.reset();
  }
  found.insert(found.end(), {{"samples", std::max(0.0, std::round(rows.item<double>()))}, {"noise", of_rows}});
  return found;
}

}  // namespace medley::privacy
