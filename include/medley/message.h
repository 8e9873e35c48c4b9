// What passes between a server and its clients, and what each remembers between steps.
#pragma once

#include <initializer_list>
#include <string>
#include <vector>

#include "medley/model.h"

namespace medley {

/// Named tensors: all that passes between a server and a client.
class Message {
 public:
  Message() = default;
  Message(std::initializer_list<Tensors::value_type> fields) : fields_(fields) {}
  explicit Message(Tensors fields) : fields_(std::move(fields)) {}
  explicit Message(const Arrays& arrays);

  /// Throws RunError if there is no such field.
  const Tensor& operator[](const std::string& name) const;
  const Tensors& fields() const { return fields_; }
  Arrays arrays() const;

 private:
  Tensors fields_;
};

/// float32 fields, by what they hold.
Field weights(std::string name, std::vector<Extent> shape);
Field prototypes(std::string name, std::vector<Extent> shape);
Field representations(std::string name, std::vector<Extent> shape);
Field predictions(std::string name, std::vector<Extent> shape);
/// A float64 field of accuracies, losses and the like.
Field metrics(std::string name, std::vector<Extent> shape);
/// An int64 field of sample counts.
Field counts(std::string name, std::vector<Extent> shape);
/// A field that tells which classes are present.
Field labels(std::string name, DType dtype, std::vector<Extent> shape);

/// What the clients answer to a step.
struct Upload {
  enum class Kind : uint8_t { kNone, kSummed, kIndividual };

  Kind kind = Kind::kNone;
  Schema schema;
  std::string weight;  ///< For a sum: the scalar field, if any, by which a client's other fields are multiplied.
  /// For a bounded sum: the share of the method's privacy budget that it takes, and in how many uploads.
  double budget_share = 0;
  int64_t times = 0;
};

/// The server sees only the total over clients.
Upload summed(Schema schema, std::string weight = "");
/// A sum that medley adds noise to under `privacy.unit = "record"` or `"group"`. The method promises that adding or
/// removing one patient moves all of its fields together by a Euclidean length of at most 1, whatever was sent down.
Upload bounded(Schema schema, double budget_share, int64_t times);
/// The server sees each client's answer.
Upload individual(Schema schema);

/// One kind of exchange.
struct Step {
  std::string name;
  Schema down;
  Upload up;
  /// If clients train in this step, the names of all the loss's terms. Their means are reported to the server, and a
  /// client with too little data to train on sits the step out. kCrossEntropy stands for all of the objective's terms.
  std::vector<std::string> losses;
};

/// The predictor that a client would have had without the federation, where a method has one.
inline constexpr const char* kAlonePredictor = "alone";
/// A field of Protocol::for_evaluation from which coefficients.csv is written. It is float64 [2, classes, inputs]: the
/// log odds against the first class that has rows, and their standard errors. An error of 0 marks an input that was
/// left out, and −1 an estimate that the data does not bound. Beside it, "logistic" says whether the fit is made, and
/// "counts" [any, classes] has the rows of each class.
inline constexpr const char* kCoefficients = "coefficients";
/// For another task it has a row for each output, and these stand beside it: whether the fit is made; the degrees of
/// freedom of Student's t for its intervals, or 0; and for survival each input's z-score against proportional hazards.
inline constexpr const char* kFitted = "fitted";
inline constexpr const char* kFreedom = "freedom";
inline constexpr const char* kHazardTrends = "hazard_trends";

/// Everything that a method sends, declared before anything runs.
struct Protocol {
  std::vector<Step> steps;
  /// What clients are sent in order to be evaluated.
  Schema for_evaluation;
  /// The ways in which a client classifies. The first is the method's own, and gives the headline accuracy.
  std::vector<std::string> predictors;
  /// The one that gives the headline on all classes alike, if that is not the first.
  std::string global_predictor;
  /// Those with which the first is compared row by row, for a paired test.
  std::vector<std::string> baselines;
  /// What the uploads reveal, in plain words, if an operator must know it before joining.
  std::string disclosure;
  /// The predictor that is the same for all clients, and that a client has before its first step, if there is one.
  /// `medley export --common` takes it.
  std::string common_predictor;
};

/// Visits what a party must remember between steps. One `state()` function, such as `s("head", head_)("seen", seen_)`,
/// serves for saving, restoring and the digest. Whatever it does not list may be lost at any step.
class State {
 public:
  static State saving() { return {false, {}}; }
  static State restoring(Arrays saved) { return {true, std::move(saved)}; }

  /// A tensor may change its shape from step to step, and may be undefined.
  State& operator()(const std::string& name, Tensor& member);
  State& operator()(const std::string& name, Tensors& members);

  /// What has been listed. It shares memory with the members.
  const Arrays& arrays() const { return arrays_; }

 private:
  State(bool restoring, Arrays arrays) : restoring_(restoring), arrays_(std::move(arrays)) {}

  bool restoring_;
  Arrays arrays_;
};

}  // namespace medley
