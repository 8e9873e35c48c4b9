// FML, as HtFLlib has it: each client's model and the shared auxiliary one learn from the labels and from each other.
#include <ATen/ops/cross_entropy_loss.h>

#include "methods/parts/auxiliary.h"
#include "methods/parts/own_head.h"
#include "methods/table.h"

namespace medley {
namespace {

constexpr const char* kFromAuxiliary = "from_auxiliary";
constexpr const char* kToAuxiliary = "to_auxiliary";

const Option<double> kAlpha{"method.fml.alpha", 0.5,
                            "α, the labels' share of the local model's loss. The rest is distillation.", between(0, 1)};
const Option<double> kBeta{"method.fml.beta", 0.5, "β, the same for the auxiliary model.", between(0, 1)};
const Choice<Teaching> kTeaching = teaching_option("fml");

Protocol protocol(const Setup& setup) {
  return {.steps = {AuxiliaryServer::step(setup.network_of(0),
                                          {kCrossEntropy, kFromAuxiliary, kAuxiliaryCrossEntropy, kToAuxiliary})},
          .predictors = {OwnHeadClient::kOwnHead}};
}

class FmlClient : public OwnHeadClient {
 public:
  explicit FmlClient(const Setup& setup) : setup_(setup) {}

  Message handle(const std::string& /*step*/, const Message& down, Context& context) override {
    const Model shared = auxiliary_model(setup_, down.fields());
    train(shared, context);
    return Message(shared.changing_tensors());
  }

 private:
  void train(const Model& shared, Context& context) const {
    const double alpha = setup_.config[kAlpha];
    const double beta = setup_.config[kBeta];
    const Teaching teaching = setup_.config[kTeaching];
    JointTraining training(context);
    const auto local = training.add(context.model(), {.clip = kMutualClip});
    const auto auxiliary = training.add(shared, {.clip = kMutualClip});
    training.run(context.data(), [&](const Batch& batch) {
      const Output views = local(batch.inputs);
      std::vector<Term> terms = objective_terms(views, batch, training.settings());
      for (Term& term : terms) term.weight *= alpha;
      const Tensor own = original_view(views, batch).logits;
      const Tensor other = auxiliary(batch.inputs.narrow(0, 0, own.size(0))).logits;
      terms.push_back({kFromAuxiliary, taught(other, own, teaching), 1 - alpha});
      terms.push_back({kAuxiliaryCrossEntropy, at::cross_entropy_loss(other, batch.labels), beta});
      terms.push_back({kToAuxiliary, taught(own, other, teaching), 1 - beta});
      return terms;
    });
  }

  const Setup& setup_;
};

}  // namespace

Method fml_method() {
  return {
      .name = "fml",
      .summary = "Averages an auxiliary model, which each client's own teaches and learns from",
      .options = {&kAlpha, &kBeta, &kTeaching},
      .protocol = protocol,
      .server = [](const Setup& s) { return std::make_unique<AuxiliaryServer>(s.initial_model(0).changing_tensors()); },
      .client = make<FmlClient>,
      .any_width = true,
      .any_head = true};
}

}  // namespace medley
