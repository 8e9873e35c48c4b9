#include "train/loop.h"

#include <cmath>
#include <numeric>

#include "core/stop.h"
#include "train/optimizer.h"

namespace medley {
namespace {

std::vector<Term> terms_of(const Batch& batch, const Output& output, const TrainSettings& settings,
                           const ExtraTerms& extra) {
  std::vector<Term> terms = objective_terms(output, batch.labels, settings);
  if (!extra) return terms;
  const auto original = [n = batch.labels.size(0)](const Tensor& views) {
    return views.size(0) == n ? views : views.narrow(0, 0, n);
  };
  const std::vector<Term> more =
      extra({original(batch.inputs), batch.labels}, {original(output.features), original(output.logits)});
  terms.insert(terms.end(), more.begin(), more.end());
  return terms;
}

}  // namespace

std::optional<std::string> why_untrainable(const Graph& graph, int64_t samples) {
  if (samples == 0) return "it has no training samples";
  if (samples == 1 && graph.has_batch_norm()) return "it has one training sample, and batch norm needs two";
  return std::nullopt;
}

Tensor total_of(const std::vector<Term>& terms) {
  const Term& first = terms.front();
  Tensor total = first.weight == 1 ? first.value : first.weight * first.value;
  for (const Term& term : std::span(terms).subspan(1)) {
    if (term.weight != 0) total = total.add(term.value, term.weight);
  }
  return total;
}

Losses for_each_batch(const View& data, const TrainSettings& settings, Stream stream,
                      const std::function<std::vector<Term>(const Batch&)>& step) {
  Stream augmentation = stream.fork("augment");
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
      for (const Term& term : step(read_views(data, rest.first(size), settings, augmentation))) {
        finite &= std::isfinite(sums[term.name] += static_cast<double>(size) * term.value.item<double>());
      }
      rest = rest.subspan(size);
      seen += size;
      if (!finite) break;
    }
  }
  for (auto& [name, sum] : sums) sum /= static_cast<double>(seen);
  return sums;
}

Losses train(Model& model, const View& data, const TrainSettings& settings, Stream stream, const ExtraTerms& extra) {
  Tensors memory;
  Optimizer optimizer(model, settings, memory);
  const std::unique_ptr<Pass> pass = model.begin(optimizer.phase());
  return for_each_batch(data, settings, stream, [&](const Batch& batch) {
    std::vector<Term> terms = terms_of(batch, pass->forward(batch.inputs), settings, extra);
    const Tensor loss = total_of(terms);
    if (std::isfinite(loss.item<double>())) optimizer.step(pass->backward(loss));
    return terms;
  });
}

}  // namespace medley
