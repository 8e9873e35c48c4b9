#include "train/objective.h"

#include <ATen/ops/cat.h>

#include "core/threads/profile.h"
#include "image/views.h"
#include "task/task.h"
#include "train/losses.h"
#include "train/sizes.h"

namespace medley {
namespace {

constexpr const char* kReverse = "reverse_cross_entropy";
constexpr const char* kJsd = "jsd";
constexpr const char* kContrastive = "contrastive";
constexpr const char* kSimilarity = "similarity";

enum ViewIndex : uint8_t { kOriginal, kComplex, kSecondComplex, kSimple };

void add_robust_terms(const Output& output, const Tensor& labels, const Robust& robust, std::vector<Term>& terms) {
  const int64_t n = labels.size(0);
  terms.push_back(
      {kJsd, jensen_shannon(output.logits.unflatten(0, {-1, n}).narrow(0, kOriginal, 3)), robust.jsd_weight});
  if (robust.contrast == Contrast::kNone) return;

  const std::vector<Tensor> z = unit_rows(output.features).split(n);
  const bool dcl = robust.contrast == Contrast::kDcl;
  const Tensor anchors = at::cat({z[kOriginal], z[dcl ? kSimple : kComplex]});
  terms.push_back({kContrastive, supervised_contrast(anchors, labels.repeat(2), robust.contrastive_temperature),
                   robust.contrastive_weight});
  if (!dcl) return;
  // The complex view copies the simple view's pattern, and is never pulled towards a class directly.
  terms.push_back(
      {kSimilarity,
       similarity_gap(anchors, z[kSimple], z[kComplex], robust.similarity_temperature, robust.exponential_similarity),
       robust.similarity_weight});
}

}  // namespace

std::vector<std::string> objective_names(const TrainSettings& settings) {
  if (settings.objective == Objective::kPlain) return {kCrossEntropy};
  if (settings.objective == Objective::kSymmetric) return {kCrossEntropy, kReverse};
  std::vector<std::string> names{kCrossEntropy, kJsd};
  if (settings.robust.contrast != Contrast::kNone) names.emplace_back(kContrastive);
  if (settings.robust.contrast == Contrast::kDcl) names.emplace_back(kSimilarity);
  return names;
}

Batch read_views(const View& data, std::span<const int64_t> positions, const TrainSettings& settings, Stream& stream) {
  const int64_t views = view_count(settings);
  if (views == 1 && settings.augment == Augment::kNone) return read_batch(data, positions);

  const profile::Scope scope(profile::Activity::kBatches);
  const int64_t n = std::ssize(positions);
  const Array inputs = room_for(data, views * n);
  const Border border = settings.augment == Augment::kCrop ? Border::kBlack : Border::kMirror;
  for (int64_t i = 0; i < n; ++i) {
    const auto put = [&](ViewIndex view, const Image& image) {
      data.scale(image, &inputs.values<float>()[(view * n + i) * image.size()]);
    };
    const Image stored = data.image(positions[i]);
    const Image original = settings.augment == Augment::kNone ? stored : shifted_view(stored, border, stream);
    put(kOriginal, original);
    if (views > kComplex) put(kComplex, augmix(original, stream));
    if (views > kSecondComplex) put(kSecondComplex, augmix(original, stream));
    if (views > kSimple) put(kSimple, simple_view(stored, stream));
  }
  return batch_of(inputs, data, positions);
}

std::vector<Term> objective_terms(const Output& output, const Batch& batch, const TrainSettings& settings) {
  const Tensor& labels = batch.labels;
  const bool robust = settings.objective == Objective::kRobust;
  const Tensor logits = robust ? output.logits.narrow(0, 0, labels.size(0)) : output.logits;
  std::vector<Term> terms{task_for(batch.task).loss(logits, batch)};
  if (robust) add_robust_terms(output, labels, settings.robust, terms);
  if (settings.objective == Objective::kSymmetric) {
    terms.front().weight = 0.1;
    terms.push_back({kReverse, reverse_cross_entropy(logits, labels)});
  }
  return terms;
}

}  // namespace medley
