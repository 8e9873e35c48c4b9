// One number for each sample. Networks learn it standardised, and measures and predictions are in its own unit.
#include <cmath>

#include "task/summed_task.h"

namespace medley {
namespace {

class Regression : public SummedTask {
 public:
  std::string_view name() const override { return "regression"; }
  std::string loss_name() const override { return "squared_error"; }

  Term loss(const Tensor& logits, const Batch& batch) const override {
    return {loss_name(), (logits - batch.labels.to(logits.scalar_type())).square().mean()};
  }

  Numbers own_sums(const Tensor& scores, const Tensor& targets) const override {
    const Tensor errors = targets - scores;
    const auto sum = [](const Tensor& values) { return values.sum().item<double>(); };
    return {sum(targets), sum(targets.square()), sum(errors.abs()), sum(errors.square())};
  }

  Tensor predictions(const Tensor& scores, const Target& target) const override {
    return scores.to(at::kDouble) * target.scale.deviation + target.scale.mean;
  }
  Names prediction_columns(const Names& /*outputs*/) const override { return {"predicted"}; }

 private:
  int64_t own_sums_size(int64_t /*width*/) const override { return 4; }

  Named<Figure> measures_of(std::span<const double> sums, double samples, const Target& target) const override {
    const double spread = sums[1] - sums[0] * sums[0] / samples;
    const double unit = target.scale.deviation;
    return {{"r2", spread > 1e-9 * sums[1] ? Figure(1 - sums[3] / spread) : std::nullopt},
            {"rmse", unit * std::sqrt(sums[3] / samples)},
            {"mae", unit * sums[2] / samples}};
  }
};

}  // namespace

const Task& regression_task() {
  static const Regression task;
  return task;
}

}  // namespace medley
