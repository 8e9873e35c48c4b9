// How a client trains and predicts: batches, loss terms, settings, and the rules that turn a network's outputs into
// classes.
#pragma once

#include <functional>
#include <limits>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "medley/config.h"
#include "medley/data.h"
#include "medley/model.h"

namespace medley {

struct Batch {
  Tensor inputs;         ///< float32 [n, ...]
  Tensor labels;         ///< int64 [n], or for any task but classification as View::targets() has them
  Tensor class_weights;  ///< float32 [classes] in the cross-entropy, if they are not all 1.
  TaskKind task = TaskKind::kClassification;
};

/// The name of the term that every objective begins with.
inline constexpr const char* kCrossEntropy = "cross_entropy";

/// One part of a loss. It is logged before it is weighted, and with weight 0 it is only logged.
struct Term {
  std::string name;
  Tensor value;
  double weight = 1;
};

/// What a method adds to the objective. It sees the original view of a batch, and the outputs for that.
using ExtraTerms = std::function<std::vector<Term>(const Batch& batch, const Output& output)>;

/// Each term's mean over the samples trained on.
using Losses = std::map<std::string, double>;

enum class OptimizerKind : uint8_t { kSgd, kAdam, kAdamW };
enum class Augment : uint8_t { kNone, kCrop, kReflect };
enum class Objective : uint8_t { kPlain, kRobust, kSymmetric };
enum class Contrast : uint8_t { kDcl, kSupCon, kNone };

/// The parts of the robust objective.
struct Robust {
  Contrast contrast;
  bool exponential_similarity;
  double jsd_weight;
  double contrastive_weight;
  double similarity_weight;
  double contrastive_temperature;
  double similarity_temperature;
};

/// How a client trains. Start from Context::settings(), change what the method needs, and pass it to Context::train().
struct TrainSettings {
  int64_t batch;
  double rate;
  int64_t epochs;
  OptimizerKind optimizer;
  double momentum;
  double weight_decay;
  bool shuffle;
  bool drop_last;
  Augment augment;
  Objective objective;
  Robust robust;
  bool balance_classes = false;

  // These have no config key. A method sets them for a phase of its training.
  int first_node = 0;  ///< Only the nodes first_node … end_node − 1 learn, as in Phase.
  int end_node = std::numeric_limits<int>::max();
  double proximal = 0;   ///< This times each weight's distance from where the phase began is added to its gradient.
  bool watched = false;  ///< The extra terms may read the weights, which must then be up to date at every step.

  double clip = 0;  ///< If above 0, the norm of the whole gradient is held to this before each step.

  /// With a round, the rate is that of the schedule.
  static TrainSettings from(const Config& config, int client = 0, int round = 0);
  static TrainSettings for_pretraining(const Config& config);
};

/// Runs a model in evaluation mode over all of `data`, in order and in large batches.
void for_each_output(const Model& model, const View& data,
                     const std::function<void(const Output& output, const Tensor& labels)>& visit);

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

/// Running means of the features of each class, added up in float64.
class ClassMeans {
 public:
  ClassMeans(int64_t classes, int64_t features);

  void add(const Tensor& features, const Tensor& labels);
  /// float32 [classes, features], zero for a class with no sample.
  Tensor means() const;
  /// bool [classes]: the classes with a sample.
  Tensor held() const;

 private:
  Tensor sums_;
  Tensor counts_;
};

/// The class means of a model's features over `data`, in evaluation mode.
ClassMeans class_means(const Model& model, const View& data);

/// For each row of `features`, the nearest prototype among the `known` ones, the lowest class winning a tie.
Tensor nearest_prototype(const Tensor& features, const Tensor& prototypes, const Tensor& known);

}  // namespace medley
