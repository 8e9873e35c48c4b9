// Any number of labels for each sample, each with a probability of its own.
#include <ATen/ops/softplus.h>

#include "core/statistics.h"
#include "task/summed_task.h"

namespace medley {
namespace {

Tensor label_losses(const Tensor& logits, const Tensor& labels) { return at::softplus(logits) - logits * labels; }

class Multilabel : public SummedTask {
 public:
  std::string_view name() const override { return "multilabel"; }
  std::string loss_name() const override { return "binary_cross_entropy"; }

  // The labels' losses are added, so that each output learns at the rate that it would alone.
  Term loss(const Tensor& logits, const Batch& batch) const override {
    return {loss_name(), label_losses(logits, batch.labels.to(logits.scalar_type())).sum(1).mean()};
  }

  Numbers own_sums(const Tensor& scores, const Tensor& targets) const override {
    const auto score = scores.accessor<double, 2>();
    const auto target = targets.accessor<double, 2>();
    Numbers sums{label_losses(scores, targets).mean(1).sum().item<double>()};
    for (int64_t label = 0; label < scores.size(1); ++label) {
      OfLabel own;
      std::vector<std::pair<double, bool>> scored;
      for (int64_t row = 0; row < scores.size(0); ++row) {
        const auto& [logit, present] = scored.emplace_back(score[row][label], target[row][label] == 1);
        own.hits += logit > 0 && present ? 1 : 0;
        own.mistakes += (logit > 0) != present ? 1 : 0;
      }
      const Figure auc = area_under_curve(std::move(scored));
      own.auc_samples = auc ? static_cast<double>(scores.size(0)) : 0;
      sums.insert(sums.end(), {own.hits, own.mistakes, auc.value_or(0) * own.auc_samples, own.auc_samples});
    }
    return sums;
  }

  Tensor predictions(const Tensor& scores, const Target& /*target*/) const override {
    return scores.to(at::kDouble).sigmoid();
  }
  Names prediction_columns(const Names& outputs) const override {
    return classification_task().prediction_columns(outputs);
  }

 private:
  struct OfLabel {
    double hits = 0;
    double mistakes = 0;
    double auc_sum = 0;  // each client's AUC times its samples
    double auc_samples = 0;
  };

  int64_t own_sums_size(int64_t width) const override { return 1 + 4 * width; }

  Named<Figure> measures_of(std::span<const double> sums, double samples, const Target& target) const override {
    OfLabel all;
    std::vector<Figure> f1s;
    std::vector<Figure> aucs;
    for (size_t at = 1; at < sums.size(); at += 4) {
      const OfLabel own{sums[at], sums[at + 1], sums[at + 2], sums[at + 3]};
      all.hits += own.hits;
      all.mistakes += own.mistakes;
      f1s.push_back(share_of(2 * own.hits, 2 * own.hits + own.mistakes));
      aucs.push_back(share_of(own.auc_sum, own.auc_samples));
    }
    return {{"micro_f1", share_of(2 * all.hits, 2 * all.hits + all.mistakes)},
            {"macro_f1", mean_of(f1s)},
            {"auc", mean_of(aucs)},
            {"hamming_loss", share_of(all.mistakes, samples * static_cast<double>(target.names.size()))},
            {"log_loss", share_of(sums[0], samples)}};
  }
};

}  // namespace

const Task& multilabel_task() {
  static const Multilabel task;
  return task;
}

}  // namespace medley
