// FD (FedDistill), as HtFLlib has it: clients share the mean logits of each class, and learn from the global means as
// soft targets. The targets pass through a softmax; HtFLlib takes the raw logits for probabilities, and diverges.
#include "methods/parts/class_rows.h"
#include "methods/parts/own_head.h"
#include "methods/table.h"

namespace medley {
namespace {

constexpr const char* kDistillation = "class_distillation";

enum class Loss : uint8_t { kSoftTargets, kSquares };

const Option<double> kLambda{"method.fd.lambda", 1.0, "λ, the weight of the loss against the global logits.",
                             at_least(0)};
const Choice<Loss> kLoss{"method.fd.loss",
                         {{"cross_entropy", Loss::kSoftTargets}, {"mse", Loss::kSquares}},
                         "That loss: cross-entropy against their softmax, or the mean squared difference from them, "
                         "which HtFLlib used until April 2024."};

Protocol protocol(const Setup& s) {
  return {
      .steps = {ClassMeanServer::step(predictions("global", {s.classes, s.classes}), {kCrossEntropy, kDistillation})},
      .predictors = {OwnHeadClient::kOwnHead}};
}

class FdClient : public OwnHeadClient {
 public:
  explicit FdClient(const Setup& setup) : setup_(setup) {}

  Message handle(const std::string& /*step*/, const Message& down, Context& context) override {
    // A class with no global logits has a target of zeros, which teaches nothing.
    const Tensor targets = down["global"].softmax(1) * down["known"].unsqueeze(1);
    ClassMeans means(setup_.classes, setup_.classes);
    context.train(context.settings(), [&](const Batch& batch, const Output& output) -> std::vector<Term> {
      means.add(output.logits, batch.labels);
      const Tensor loss = setup_.config[kLoss] == Loss::kSquares
                              ? squared_gap(output.logits, batch.labels, down)
                              : -(targets.index_select(0, batch.labels) * output.logits.log_softmax(1)).sum(1).mean();
      return {{kDistillation, loss, setup_.config[kLambda]}};
    });
    return ClassMeanServer::upload(means);
  }

 private:
  const Setup& setup_;
};

}  // namespace

Method fd_method() {
  return {.name = "fd",
          .summary = "Shares the mean logits of each class, which serve as soft targets",
          .options = {&kLambda, &kLoss},
          .protocol = protocol,
          .server = [](const Setup& s) { return std::make_unique<ClassMeanServer>(s.classes, s.classes); },
          .client = make<FdClient>,
          .any_width = true,
          .any_head = true,
          .aliases = {{"feddistill", {}}}};
}

}  // namespace medley
