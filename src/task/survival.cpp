// A time to an event, which may be censored. The one output is the log hazard of Cox's model. Samples are compared only
// within a client, so each has a baseline hazard of its own.
#include <ATen/ops/cat.h>

#include "task/concordance.h"
#include "task/summed_task.h"

namespace medley {
namespace {

class Survival : public SummedTask {
 public:
  std::string_view name() const override { return "survival"; }
  std::string loss_name() const override { return "partial_likelihood"; }

  // The negative log partial likelihood within the batch, with Efron's ties: of d events at one time, the l-th has l/d
  // of their hazards taken out of its risk set.
  Term loss(const Tensor& logits, const Batch& batch) const override {
    const Tensor times = batch.labels.select(1, 0);
    const Tensor events = batch.labels.select(1, 1);
    const Tensor tied = times.eq(times.unsqueeze(1)) * events;
    const Tensor shares = tied.tril(-1).sum(1, true) / tied.sum(1, true).clamp_min(1);
    const Tensor weights = times.ge(times.unsqueeze(1)).to(at::kDouble) - shares * tied * events.unsqueeze(1);
    const Tensor hazards = logits.flatten();
    const Tensor risk_sets = (hazards + weights.log().to(logits.scalar_type())).logsumexp(1);
    return {loss_name(), ((risk_sets - hazards) * events.to(logits.scalar_type())).mean()};
  }

  Numbers own_sums(const Tensor& scores, const Tensor& targets) const override {
    const Concordance pairs = Concordance::of(scores, targets);
    return {pairs.concordant, pairs.comparable};
  }

  Tensor predictions(const Tensor& scores, const Target& /*target*/) const override {
    return at::cat({scores.to(at::kDouble), scores.to(at::kDouble).exp()}, 1);
  }
  Names prediction_columns(const Names& /*outputs*/) const override { return {"log_hazard", "relative_hazard"}; }

 private:
  int64_t own_sums_size(int64_t /*width*/) const override { return 2; }

  Named<Figure> measures_of(std::span<const double> sums, double /*samples*/, const Target& /*target*/) const override {
    return {{"c_index", share_of(sums[0], sums[1])}};
  }
};

}  // namespace

const Task& survival_task() {
  static const Survival task;
  return task;
}

}  // namespace medley
