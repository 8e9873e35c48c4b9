// What FML, FedKD and FedMRL have in common: beside its own model each client trains a copy of an auxiliary one, which
// has the group's first architecture and is averaged with every client counting once. Batch-norm statistics are
// averaged with its weights.
#pragma once

#include "methods/parts/joint.h"

namespace medley {

inline constexpr const char* kAuxiliaryCrossEntropy = "auxiliary_cross_entropy";
/// FML and FedKD hold each network's gradient to this norm.
inline constexpr double kMutualClip = 10;

/// A field for each of a network's tensors.
Schema weight_schema(const Graph& graph);
/// The first client's network on copies of these tensors.
Model auxiliary_model(const Setup& setup, const Tensors& tensors);

/// How one network learns from another's logits.
enum class Teaching : uint8_t {
  kMutual,    ///< HtFLlib's: KL is a mean over samples and classes, and gradients reach the teacher too.
  kDetached,  ///< KL is a mean over samples, and the teacher is a constant.
};

/// The option "method.METHOD.teaching".
Choice<Teaching> teaching_option(const std::string& method);
/// KL(teacher ‖ student), from two batches of logits.
Tensor taught(const Tensor& teacher, const Tensor& student, Teaching teaching);

/// A server whose round is one step: it sends the auxiliary model, and replaces it by the mean of what comes back.
class AuxiliaryServer : public Server {
 public:
  static constexpr const char* kTrain = "train";

  static Step step(const Graph& auxiliary, const Names& losses);

  explicit AuxiliaryServer(Tensors first) : weights_(std::move(first)) {}

  void round(Round& round) override;
  void state(State& state) override { state("auxiliary", weights_); }

 protected:
  Message model() const { return Message(weights_); }

 private:
  Tensors weights_;
};

}  // namespace medley
