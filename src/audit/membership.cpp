#include "audit/membership.h"

#include <ATen/ops/cat.h>
#include <ATen/ops/linalg_solve.h>

#include <limits>

#include "audit/gram.h"
#include "data/split/split.h"
#include "train/prototypes.h"
#include "train/public.h"

namespace medley::audit {
namespace {

std::vector<double> numbers_in(const Tensor& tensor) {
  const Array array = to_array(tensor.to(at::kDouble).nan_to_num(0, 0, 0));
  return {array.values<double>().begin(), array.values<double>().end()};
}

// Members and then as many outsiders, with the same number of each class, so that the class tells nothing.
View candidates_of(const AuditedClient& subject, const Stream& stream) {
  constexpr int64_t kMostOfAClass = 200;
  const Dataset& data = *ViewParts::dataset(subject.members);
  const auto shuffled_by_class = [&](const View& view) {
    return rows_by_class(data, ViewParts::rows(sample_of(view, view.size(), stream)));
  };
  const std::vector<Rows> inside = shuffled_by_class(subject.members);
  const std::vector<Rows> outside = shuffled_by_class(subject.outsiders);
  Rows rows;
  for (const std::vector<Rows>* side : {&inside, &outside}) {
    for (size_t label = 0; label < inside.size(); ++label) {
      const int64_t count = std::min({kMostOfAClass, std::ssize(inside[label]), std::ssize(outside[label])});
      rows.insert(rows.end(), (*side)[label].begin(), (*side)[label].begin() + count);
    }
  }
  return {ViewParts::dataset(subject.members), rows};
}

// Tracing (Homer et al., 2008): a mean leans from the population's towards each sample that went into it. Directions
// are weighted by the inverse of the spread within classes, since a sample stands out most where others vary least.
class Tracer {
 public:
  Tracer(const Tensor& reference, const Tensor& labels, int64_t classes) {
    const Tensor values = reference.to(at::kDouble).nan_to_num(0, 0, 0);
    ClassMeans means(classes, values.size(1));
    means.add(values, labels);
    centres_ = means.means().to(at::kDouble).where(means.held().unsqueeze(1), values.mean(0));
    const Tensor spread = values - centres_.index_select(0, labels);
    covariance_ = spread.t().mm(spread) / values.size(0);
    covariance_.diagonal().add_(0.01 * covariance_.diagonal().mean() + 1e-12);  // It is estimated from few samples.
  }

  const Tensor& centres() const { return centres_; }

  // `leanings` has a row for each class: how far what was observed lies from the population's.
  Tensor scores(const Tensor& values, const Tensor& labels, const Tensor& leanings) const {
    const Tensor directions = at::linalg_solve(covariance_, leanings.t()).t();
    return ((values - centres_.index_select(0, labels)) * directions.index_select(0, labels)).sum(1);
  }

 private:
  Tensor centres_;
  Tensor covariance_;
};

// How far the true class's logit lies above all others together. A model is surer of what it has trained on.
Tensor margins(const Tensor& logits, const Tensor& labels) {
  const Tensor column = labels.unsqueeze(1);
  return logits.gather(1, column).squeeze(1) -
         logits.scatter(1, column, -std::numeric_limits<double>::infinity()).logsumexp(1);
}

// Scores are standardised within each class, blind to membership, so that those of all classes and clients compare.
Scored halves_of(const Tensor& raw, const Tensor& labels, int64_t classes) {
  const auto class_mean = [&](const Tensor& values) {
    ClassMeans means(classes, 1);
    means.add(values.unsqueeze(1), labels);
    return means.means().flatten().index_select(0, labels);
  };
  const Tensor finite = raw.to(at::kDouble).nan_to_num(0, 0, 0);
  const Tensor scaled = finite / finite.abs().max().clamp_min(1e-300);
  const Tensor centred = scaled - class_mean(scaled);
  const std::vector<Tensor> halves = (centred / class_mean(centred.square()).sqrt().clamp_min(1e-30)).chunk(2);
  return {numbers_in(halves[0]), numbers_in(halves[1])};
}

// A copy of the model, learnt from its answers on the public set alone.
Model imitation(const Setup& setup, int client, const Tensor& logits, const Stream& stream) {
  constexpr int kEpochs = 10;
  Model student = setup.initial_model(client);
  const TrainSettings settings{.batch = 32, .rate = 0.001, .optimizer = OptimizerKind::kAdam};
  const Tensor targets = logits.softmax(1);
  Tensors memory;
  Optimizer optimizer(student, settings, memory);
  const std::unique_ptr<Pass> pass = student.begin(optimizer.phase(stream));
  for (int epoch = 0; epoch < kEpochs; ++epoch) {
    const PublicPass order(setup.public_data, settings, stream.fork(epoch), false);
    for (int64_t batch = 0; batch < order.batches(); ++batch) {
      const Tensor log_p = pass->forward(order.inputs(batch)).logits.log_softmax(1);
      optimizer.step(pass->backward(-(targets.index_select(0, order.positions(batch)) * log_p).sum(1).mean()));
    }
  }
  return student;
}

struct Evidence {
  Tensors of_samples;  // for each candidate
  Tensors of_classes;  // for each class
};

Evidence gather_evidence(const Setup& setup, const AuditedClient& subject, const View& candidates,
                         const Stream& stream) {
  const Uploads uploads(setup, subject.model, subject.members, stream, subject.rounds);
  const Output reference = outputs_for(subject.model, subject.reference);
  const Output own = outputs_for(subject.model, candidates);
  const Tensor labels = tensor_of(candidates.labels());
  const Tracer of_features(reference.features, tensor_of(subject.reference.labels()), setup.classes);
  const Tracer of_logits(reference.logits, tensor_of(subject.reference.labels()), setup.classes);
  Evidence evidence;
  const auto trace_means = [&](const char* kind, const Message& seen, const Tracer& tracer, const Tensor& values) {
    evidence.of_samples[kind] = tracer.scores(values, labels, seen["means"] - tracer.centres());
    evidence.of_classes[kind] = seen["held"];
  };
  const auto question = [&](const char* kind, const Model& model) {
    evidence.of_samples[kind] = margins(logits_for(model, candidates), labels);
    evidence.of_classes[kind] = logits_for(model, subject.reference).log_softmax(1).mean(0);
  };

  trace_means("prototypes", uploads.prototypes(), of_features, own.features);
  trace_means("logits", uploads.logits(), of_logits, own.logits);
  const Message mixed = uploads.entangled();
  const Tensor leaning = mixed["features"] - mixed["labels"].to(at::kDouble).mm(of_features.centres());
  evidence.of_samples["entangled"] = of_features.scores(own.features, labels, leaning.expand({setup.classes, -1}));
  evidence.of_classes["entangled"] = mixed["labels"][0];
  if (setup.feature_map) {
    const bool words = setup.type.modality == Modality::kText;
    evidence.of_samples[kind_of_sums(setup.type)] =
        membership_in_sums(*setup.feature_map, subject.members, candidates, words);
    evidence.of_classes[kind_of_sums(setup.type)] = tensor_of(subject.members.histogram());
  }
  question("weights", uploads.weights(subject.received));
  if (setup.public_data.size() > 0) {
    question("predictions", imitation(setup, subject.client, uploads.predictions(setup.public_data)["logits"],
                                      stream.fork("imitation")));
  }
  return evidence;
}

}  // namespace

void Inferences::add(const Inferences& more) {
  for (const auto part : {&Inferences::membership, &Inferences::control, &Inferences::classes}) {
    for (const auto& [kind, scored] : more.*part) (this->*part)[kind].add(scored);
  }
}

Inferences infer(const Setup& setup, const AuditedClient& subject) {
  const Stream stream(setup.seed, subject.client, 0, "audit/membership");
  const View candidates = candidates_of(subject, stream.fork("candidates"));
  if (candidates.size() == 0 || subject.reference.size() < 2) return {};
  AuditedClient stranger = subject;
  stranger.model = stranger.received = setup.initial_model(subject.client);
  stranger.members = subject.spare;

  Inferences inferences;
  const Tensor labels = tensor_of(candidates.labels());
  const Evidence evidence = gather_evidence(setup, subject, candidates, stream);
  for (const auto& [kind, scores] : evidence.of_samples)
    inferences.membership[kind] = halves_of(scores, labels, setup.classes);
  for (const auto& [kind, scores] : gather_evidence(setup, stranger, candidates, stream.fork("control")).of_samples) {
    inferences.control[kind] = halves_of(scores, labels, setup.classes);
  }
  const std::vector<int64_t> held = subject.members.histogram();
  for (const auto& [kind, scores] : evidence.of_classes) {
    const std::vector<double> numbers = numbers_in(scores);
    Scored& scored = inferences.classes[kind];
    for (size_t label = 0; label < held.size(); ++label)
      (held[label] > 0 ? scored.positives : scored.negatives).push_back(numbers[label]);
  }
  return inferences;
}

}  // namespace medley::audit
