// A site's rows as the learner sees them: fixed features and labels.
#pragma once

#include <functional>

#include "methods/commons/problem.h"

namespace medley::commons {

class LabelledFeatures {
 public:
  /// They are fetched from the map whenever they are needed.
  LabelledFeatures(const FeatureMap& map, const View& data);
  /// float32 [rows, width], and int64 [rows].
  LabelledFeatures(const Tensor& features, Tensor labels);

  int64_t size() const { return labels_.size(0); }
  const Tensor& labels() const { return labels_; }
  /// Empty if they were given as tensors.
  const View& data() const { return data_; }
  /// int64 [classes]
  Tensor counts(int64_t classes) const;
  Tensor features() const { return read_(0, size()); }
  /// Visits the rows in order, in batches that follow from the shapes alone.
  void for_each(const std::function<void(const Tensor& features, const Tensor& labels)>& visit) const;

 private:
  std::function<Tensor(int64_t first, int64_t count)> read_;
  Tensor labels_;
  int64_t width_;
  View data_;
};

struct SiteRows {
  LabelledFeatures training;
  LabelledFeatures validation;
  /// False for the common validation set. All sites hold it, so it enters no sums and has no site's prior.
  bool own_validation = true;
  /// int64 [fits, classes]: the rows of each fit, in all stages so far.
  Tensor counts;

  /// The rows that a fit adds to the one before it, or null if there are none.
  const LabelledFeatures* added_by(int64_t fit) const {
    if (fit == kTuning) return &training;
    return own_validation && validation.size() > 0 ? &validation : nullptr;
  }
  /// What is added to the tuning fit's scores on the validation rows.
  Tensor validation_prior() const { return log_prior(counts[kTuning] * static_cast<int>(own_validation)); }
};

/// Scores many mixtures of a few models on validation rows. Mixture m scores a row by offset + Σ_k shares[m, k] ·
/// evidence[k]. The result is float64 [2, mixtures]: the summed cross-entropy, and the same had the labels been drawn
/// from the offset's softmax. One row's loss is capped, so that a wrong label cannot decide alone.
Tensor mixture_losses(const Tensor& evidence, const Tensor& offset, const Tensor& labels, const Tensor& shares);

/// The same for heads [models, classes, width + 1] on a site's validation rows.
Tensor validation_losses(const Tensor& heads, const Tensor& shares, const SiteRows& rows);

/// float32 [combinations, axes]: every choice of one value from each axis.
Tensor grid_of(const std::vector<Numbers>& axes);

}  // namespace medley::commons
