#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "train/batches.h"

namespace medley {

class FeatureMap;

/// The prediction for a sample that could not be scored. It is never right.
inline constexpr int64_t kNoClass = -1;

/// Each row's highest column, or kNoClass where that is not finite.
Tensor best_class(const Tensor& scores);

/// How a network's outputs become a score for each class, whose softmax is its probability.
struct Rule {
  enum class Kind : uint8_t {
    kLogits,   ///< The network's own logits.
    kHead,     ///< features · weightᵀ + bias.
    kNearest,  ///< −‖features − weight's row‖², up to a constant, among the `known` classes.
    kCosine,   ///< scale · (logits / ‖logits‖) · weightᵀ.
    kFixed,    ///< the map's features · weightᵀ + bias + scale · logits.
  };

  Kind kind = Kind::kLogits;
  Tensor weight;  ///< [classes, width]
  Tensor bias;    ///< [classes]
  Tensor known;   ///< bool [classes]
  double scale = 1;
  std::shared_ptr<const FeatureMap> map;

  static Rule nearest(const Tensor& prototypes, const Tensor& known) {
    return {.kind = Kind::kNearest, .weight = prototypes, .known = known};
  }

  /// [n, classes]. A class that can never be predicted has −∞.
  Tensor scores(const Output& output) const;
  Tensor operator()(const Output& output) const { return best_class(scores(output)); }
};

/// One way in which a client can classify.
struct Predictor {
  std::string name;
  Model model;
  /// From a batch's outputs to its classes. Only a Rule has an AUC and a calibration, and can be exported.
  std::function<Tensor(const Output&)> decide = Rule{};
  /// If `decide` was fitted to the validation samples too: the rule that was not, which is scored on them in its place.
  std::optional<Rule> on_validation;

  /// Null if `decide` is any other function.
  const Rule* rule() const { return decide.target<Rule>(); }
};

/// Runs predictors over all of `data`, in order. Those with the same weights share one pass, and may have only one
/// feature map among them.
void for_each_prediction(
    const std::vector<Predictor>& predictors, const View& data, Inference& inference,
    const std::function<void(size_t predictor, const Output& output, const Tensor& labels)>& visit);

/// bool [predictors, samples]: whether each is right.
Tensor mark(const std::vector<Predictor>& predictors, const View& data);

}  // namespace medley
