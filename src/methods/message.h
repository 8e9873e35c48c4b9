#pragma once

#include <initializer_list>
#include <string>
#include <vector>

#include "core/schema.h"
#include "model/tensor.h"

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
};

/// The server sees only the total over clients.
Upload summed(Schema schema, std::string weight = "");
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

/// Everything that a method sends, declared before anything runs.
struct Protocol {
  std::vector<Step> steps;
  /// What clients are sent in order to be evaluated.
  Schema for_evaluation;
  /// The ways in which a client classifies. The first is the method's own, and gives the headline accuracy.
  std::vector<std::string> predictors;
  /// The one that gives the headline on all classes alike, if that is not the first.
  std::string global_predictor;
};

}  // namespace medley
