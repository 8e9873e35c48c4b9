#include "audit/disentangling.h"

#include <ATen/ops/cat.h>
#include <ATen/ops/linalg_solve.h>

#include "train/losses.h"
#include "train/prototypes.h"

namespace medley::audit {

Tensor solve_prototypes(const Tensor& uploads, const Tensor& weights) {
  // A little pull towards the uploads' mean settles what too few rounds leave open, and damps the drift.
  constexpr double kPull = 0.003;
  const Tensor w = weights.to(at::kDouble);
  const Tensor centre = uploads.to(at::kDouble).mean(0);
  const Tensor gram = w.t().mm(w);
  gram.diagonal().add_(kPull);
  return (centre + at::linalg_solve(gram, w.t().mm(uploads - centre))).to(at::kFloat);
}

std::vector<double> disentangle(const Setup& setup, const AuditedClient& subject) {
  const auto classes = std::ranges::count_if(subject.members.histogram(), [](int64_t count) { return count > 0; });
  if (classes < 2) return {};
  const Stream stream(setup.seed, subject.client, 0, "audit/disentangling");
  Model model = setup.initial_model(subject.client);
  model.load(subject.model.named_tensors());
  std::vector<Tensor> features;
  std::vector<Tensor> labels;
  for (int round = 0; round < kRoundsSolved.back(); ++round) {
    train(model, subject.members, TrainSettings::from(setup.config), stream.fork(round));
    const Message up = Uploads(setup, model, subject.members, stream, 1).entangled(round);
    features.insert(features.begin(), up["features"]);  // the latest first
    labels.insert(labels.begin(), up["labels"]);
  }

  const ClassMeans means = class_means(model, subject.members);
  const Tensor held = means.held().nonzero().flatten();
  const Tensor truth = means.means().index_select(0, held);
  const Tensor centre = truth.mean(0);
  std::vector<double> cosines;
  for (const int rounds : kRoundsSolved) {
    const Tensor solved =
        solve_prototypes(at::cat(features).narrow(0, 0, rounds), at::cat(labels).narrow(0, 0, rounds));
    cosines.push_back((unit_rows(solved.index_select(0, held) - centre) * unit_rows(truth - centre))
                          .sum(1)
                          .mean()
                          .nan_to_num()
                          .item<double>());
  }
  return cosines;
}

}  // namespace medley::audit
