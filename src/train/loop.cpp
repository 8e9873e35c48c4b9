#include "train/loop.h"

#include <ATen/ops/cross_entropy_loss.h>

#include <cmath>
#include <numeric>

#include "core/stop.h"
#include "train/optimizer.h"

namespace medley {
namespace {

// The weighted sum of a batch's terms. Each is also added to `sums`, once for every sample.
Tensor total_loss(const Batch& batch, const Output& output, const ExtraTerms& extra, Losses& sums) {
  const auto samples = static_cast<double>(batch.labels.size(0));
  Tensor total = at::cross_entropy_loss(output.logits, batch.labels);
  sums[kCrossEntropy] += samples * total.item<double>();
  if (!extra) return total;
  for (const Term& term : extra(batch, output)) {
    sums[term.name] += samples * term.value.item<double>();
    if (term.weight != 0) total = total.add(term.value, term.weight);
  }
  return total;
}

}  // namespace

std::optional<std::string> why_untrainable(const Graph& graph, int64_t samples, const TrainSettings& settings) {
  if (samples == 0) return "it has no training samples";
  if (settings.drop_last && samples < settings.batch) return "it has less than one batch, and train.drop_last is on";
  if (samples == 1 && graph.has_batch_norm()) return "it has one training sample, and batch norm needs two";
  return std::nullopt;
}

Losses train(Model& model, const View& data, const TrainSettings& settings, Stream stream, const ExtraTerms& extra) {
  Optimizer optimizer(model, settings);
  const std::unique_ptr<Pass> pass = model.begin(optimizer.phase());
  std::vector<int64_t> order(data.size());
  std::iota(order.begin(), order.end(), 0);

  Losses sums;
  int64_t seen = 0;
  bool finite = true;
  for (int64_t epoch = 0; epoch < settings.epochs && finite; ++epoch) {
    if (settings.shuffle) stream.shuffle(order);
    std::span<const int64_t> rest = order;
    for (const int64_t size : batch_sizes(data.size(), settings.batch, settings.drop_last)) {
      check_stop();
      const Batch batch = read_batch(data, rest.first(size));
      rest = rest.subspan(size);
      seen += size;
      const Tensor loss = total_loss(batch, pass->forward(batch.inputs), extra, sums);
      finite = std::isfinite(loss.item<double>());
      if (!finite) break;
      optimizer.step(pass->backward(loss));
    }
  }
  for (auto& [name, sum] : sums) sum /= static_cast<double>(seen);
  return sums;
}

}  // namespace medley
