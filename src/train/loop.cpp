#include "train/loop.h"

#include <ATen/core/Reduction.h>
#include <ATen/ops/_log_softmax_backward_data.h>
#include <ATen/ops/nll_loss_backward.h>
#include <ATen/ops/nll_loss_forward.h>

#include <cmath>
#include <numeric>

#include "core/threads/profile.h"
#include "core/threads/run_context.h"
#include "model/editing.h"
#include "task/task.h"
#include "train/feature_map.h"
#include "train/trainer.h"

namespace medley {
namespace {

std::vector<Term> terms_of(const Batch& batch, const Output& output, const TrainSettings& settings,
                           const ExtraTerms& extra) {
  std::vector<Term> terms = objective_terms(output, batch, settings);
  if (!extra) return terms;
  const auto original = [n = batch.labels.size(0)](const Tensor& views) {
    return views.size(0) == n ? views : views.narrow(0, 0, n);
  };
  const std::vector<Term> more = extra({.inputs = original(batch.inputs), .labels = batch.labels, .task = batch.task},
                                       {original(output.features), original(output.logits)});
  terms.insert(terms.end(), more.begin(), more.end());
  return terms;
}

// A step on the plain cross-entropy of logits that are a leaf. It calls the operators that autograd would, and so gives
// the same bits, without the cost of building and running a graph.
Tensor step_without_autograd(Trainer& trainer, const Tensor& logits, const Tensor& labels) {
  constexpr int64_t kIgnoredLabel = -100;  // libtorch's default
  const Tensor log_p = logits.detach().log_softmax(1);
  const auto [loss, count] = at::nll_loss_forward(log_p, labels, {}, at::Reduction::Mean, kIgnoredLabel);
  if (!may_step_on(loss)) return loss;
  const Tensor slope =
      at::nll_loss_backward(loss.new_ones({}), log_p, labels, {}, at::Reduction::Mean, kIgnoredLabel, count);
  logits.mutable_grad() = at::_log_softmax_backward_data(slope, log_p, 1, logits.scalar_type());
  trainer.descend();
  return loss;
}

Tensor balancing_weights(const View& data) {
  const Tensor counts = tensor_of(data.histogram()).to(at::kDouble);
  return (data.size() / (counts.count_nonzero() * counts.clamp_min(1))).to(at::kFloat);
}

// Adds up each term over the samples. On a GPU the sums stay there, so that no step waits for it.
class LossSums {
 public:
  void add(const std::vector<Term>& terms, int64_t samples) {
    for (const Term& term : terms) {
      if (term.value.is_cuda()) {
        Tensor& sum = on_device_[term.name];
        if (!sum.defined()) sum = zeros({}, DType::kFloat64);
        sum.add_(term.value.detach(), samples);
      } else {
        finite_ &= std::isfinite(sums_[term.name] += static_cast<double>(samples) * term.value.item<double>());
      }
    }
    samples_ += samples;
  }

  bool finite() const { return finite_; }

  Losses means() const {
    Losses means = sums_;
    for (const auto& [name, sum] : on_device_) means[name] += sum.item<double>();
    for (auto& [name, mean] : means) mean /= static_cast<double>(samples_);
    return means;
  }

 private:
  Losses sums_;
  Tensors on_device_;
  int64_t samples_ = 0;
  bool finite_ = true;
};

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
                      const std::function<std::vector<Term>(const Batch&)>& step, TrainingPosition* position,
                      const BatchReader& read) {
  TrainingPosition start;
  TrainingPosition& at = position != nullptr ? *position : start;
  Stream& augmentation = at.augmentation ? *at.augmentation : at.augmentation.emplace(stream.fork("augment"));
  std::vector<int64_t> order(data.size());
  std::iota(order.begin(), order.end(), 0);

  const Tensor class_weights = settings.balance_classes ? balancing_weights(data) : Tensor();

  LossSums sums;
  for (int64_t epoch = 0; epoch < settings.epochs && sums.finite(); ++epoch) {
    if (settings.shuffle) stream.shuffle(order);
    if (epoch < at.epochs) continue;
    ++at.epochs;
    std::span<const int64_t> rest = order;
    for (const int64_t size : batch_sizes(data.size(), settings.batch, settings.drop_last)) {
      check_stop();
      Batch batch = read ? read(rest.first(size)) : read_views(data, rest.first(size), settings, augmentation);
      batch.class_weights = class_weights;
      const profile::Scope scope(profile::Activity::kLoss);
      sums.add(step(batch), size);
      profile::note_step();
      rest = rest.subspan(size);
      if (!sums.finite()) break;
    }
  }
  return sums.means();
}

namespace {

Losses train_on_batches(const Model& model, const View& data, const TrainSettings& settings, Stream stream,
                        const ExtraTerms& extra, TrainingPosition* position, const BatchReader& read) {
  const TrainingPosition from = position != nullptr ? *position : TrainingPosition();
  Trainer trainer(model, settings, stream, {}, from.optimizer,
                  from.epochs * std::ssize(batch_sizes(data.size(), settings.batch, settings.drop_last)));
  const bool plain = !extra && data.task() == TaskKind::kClassification && settings.objective == Objective::kPlain &&
                     !settings.balance_classes;
  const auto step = [&](const Batch& batch) -> std::vector<Term> {
    const Output output = trainer.forward(batch.inputs);
    if (plain && output.logits.requires_grad() && output.logits.is_leaf())
      return {{kCrossEntropy, step_without_autograd(trainer, output.logits, batch.labels)}};
    std::vector<Term> terms = terms_of(batch, output, settings, extra);
    if (const Tensor loss = total_of(terms); may_step_on(loss)) trainer.descend(loss);
    return terms;
  };
  Losses losses = for_each_batch(data, settings, stream, step, position, read);
  if (position != nullptr) position->optimizer = trainer.memory();
  return losses;
}

}  // namespace

Losses train(Model& model, const View& data, const TrainSettings& settings, Stream stream, const ExtraTerms& extra,
             TrainingPosition* position) {
  const FeatureMap* frozen = model.frozen_features();
  if (frozen == nullptr || settings.augment != Augment::kNone || settings.objective == Objective::kRobust)
    return train_on_batches(model, data, settings, stream, extra, position, {});

  const int cut = frozen->model().graph().last();
  TrainSettings later = settings;
  later.first_node = std::max(settings.first_node - cut, 0);
  later.end_node = std::max(settings.end_node - cut, 0);
  const Tensor features = frozen->features(data, 0, data.size());
  Batch samples;  // which extra terms are to see
  const auto read = [&](std::span<const int64_t> positions) {
    if (extra) samples = read_batch(data, positions);
    return Batch{.inputs = features.index_select(0, tensor_of(Rows(positions.begin(), positions.end()))),
                 .labels = task_for(data.task()).targets(data, positions),
                 .task = data.task()};
  };
  const auto on_samples = [&](const Batch& /*features*/, const Output& output) { return extra(samples, output); };
  return train_on_batches(part_of(model, cut + 1, model.graph().last(), model.executor()), data, later, stream,
                          extra ? ExtraTerms(on_samples) : ExtraTerms(), position, read);
}

}  // namespace medley
