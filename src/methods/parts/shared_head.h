// What FedRE and FedGH have in common: the server trains a linear head on uploaded pairs of a feature vector and a
// label, and that head replaces every client's.
#pragma once

#include "methods/internals.h"

namespace medley {

/// The fields of a linear head.
Schema head_schema(const Setup& setup);
Tensors head_among(const Tensors& tensors);
Tensor logits_of(const Tensors& head, const Tensor& features);

/// The server's newest head, and the client's own as local training left it.
Names head_predictor_names();
std::vector<Predictor> head_predictors(const Message& head, const Model& model);

/// How the gradient of a batch of pairs is scaled.
enum class HeadStep : uint8_t {
  kSum,
  kMean,
  /// The sum, divided by Σ (‖r‖² + 1) over all of the round's pairs. That total is twice a bound on the curvature of
  /// their loss, so one rate suits any feature scale and any number of clients.
  kNormalised,
};

struct HeadTraining {
  double rate;
  int64_t batch;
  int64_t epochs;
  HeadStep step;
};

/// SGD on the cross-entropy between softmax(head(features)) and `targets`, which are distributions [n, classes], in
/// shuffled batches with the short one kept. Returns the mean loss of a pair, each taken before its step.
double train_head(Tensors& head, const Tensor& features, const Tensor& targets, const HeadTraining& how, Stream stream);

/// The protocol of such a method, given its upload: the fields "features" and "labels", with a row for each pair.
/// Labels are class numbers (int64) or distributions (float32).
Protocol shared_head_protocol(const Setup& setup, Schema pairs);

class SharedHeadServer : public Server {
 public:
  /// It starts from client 0's head.
  SharedHeadServer(const Setup& setup, const HeadTraining& how) : SharedHeadServer(setup.initial_head(0), how) {}
  SharedHeadServer(Tensors head, const HeadTraining& how) : how_(how), head_(std::move(head)) {}

  void round(Round& round) override;
  void state(State& state) override { state("head", head_); }
  Message for_evaluation() const override { return Message(head_); }

 private:
  HeadTraining how_;
  Tensors head_;
};

class SharedHeadClient : public Client {
 public:
  /// Takes the server's head, trains the whole model, and uploads pairs().
  Message handle(const std::string& step, const Message& down, Context& context) final;
  std::vector<Predictor> predictors(const Message& down, const Model& model) const final;

 private:
  virtual Message pairs(const Context& context) const = 0;
};

}  // namespace medley
