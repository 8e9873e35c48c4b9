// APFL: beside the shared model w, which is trained and averaged as in FedAvg, each client keeps a private model v and
// a weight α. It predicts with u = α·v + (1 − α)·w, and both v and α follow the gradient of u's loss.
#include <cmath>

#include "methods/parts/shared_weights.h"
#include "methods/table.h"
#include "train/passes.h"
#include "train/trainer.h"

namespace medley {
namespace {

constexpr const char* kMixed = "mixed_model";
constexpr const char* kSharedModel = "shared_model";
constexpr const char* kPersonal = "personal";

const Option<double> kAlpha{"method.apfl.alpha", 0.5, "The private model's first share of the mixture.", between(0, 1)};
const Option<bool> kAdaptive{"method.apfl.adaptive", true, "Whether that share is learnt."};

Protocol protocol(const Setup& setup) {
  require_one_architecture(setup, "apfl");
  return WeightServer::protocol(SharedWeights(setup), {kCrossEntropy, kPersonal}, {kMixed, kSharedModel});
}

class ApflClient : public Client {
 public:
  explicit ApflClient(const Setup& setup) : setup_(setup), shared_(setup), alpha_(scalar_of(setup.config[kAlpha])) {}

  Message handle(const std::string& /*step*/, const Message& down, Context& context) override {
    Model& shared = context.model();
    shared.load(down.fields());
    if (own_.empty()) {
      for (const auto& [name, tensor] : down.fields()) own_[name] = tensor.clone();
    }
    TrainSettings settings = context.settings();
    settings.watched = true;
    Model mixed = shared.with(mixture(shared));
    Trainer trainer(shared, settings, context.stream("shared"));
    const std::unique_ptr<Pass> mixed_pass = timed_begin(mixed, {.training = true, .stream = context.stream("mixed")});

    context.report(for_each_batch(context.data(), settings, context.stream("shuffle"), [&](const Batch& batch) {
      mixed.load(mixture(shared));
      const Tensor personal = total_of(objective_terms(timed_forward(*mixed_pass, batch.inputs), batch, settings));
      std::vector<Term> terms = objective_terms(trainer.forward(batch.inputs), batch, settings);
      const Tensor loss = total_of(terms);
      if (may_step_on(personal + loss)) {
        step_private(shared, timed_backward(*mixed_pass, personal), settings.rate);
        trainer.descend(loss);
      }
      terms.push_back({kPersonal, personal});
      return terms;
    }));
    return Message(shared_.pack_weighted(context));
  }

  void state(State& state) override { state("own", own_)("alpha", alpha_); }

  std::vector<Predictor> predictors(const Message& down, const Model& model) const override {
    const Model shared = model.with(down.fields());
    return {{.name = kMixed, .model = own_.empty() ? shared : shared.with(mixture(shared))},
            {.name = kSharedModel, .model = shared}};
  }

 private:
  // The tensors of u. Its running statistics are the very ones in `own_`, so training u keeps them.
  Tensors mixture(const Model& shared) const {
    Tensors mixed = own_;
    for (size_t i = 0; i < shared.tensors().size(); ++i) {
      const Parameter& parameter = shared.graph().parameters()[i];
      if (parameter.trained)
        mixed[parameter.name] = shared.tensors()[i].lerp(own_.at(parameter.name), alpha_.to(at::kFloat));
    }
    return mixed;
  }

  // Both steps are taken from the old α and v.
  void step_private(const Model& shared, const std::vector<Tensor>& gradients, double rate) {
    const Tensor alpha = alpha_.to(at::kFloat);
    Tensor slope = zeros({}, DType::kFloat64);
    for (size_t i = 0; i < gradients.size(); ++i) {
      if (!gradients[i].defined()) continue;
      const Tensor& own = own_.at(shared.graph().parameters()[i].name);
      slope += (own - shared.tensors()[i]).flatten().dot(gradients[i].flatten());
      own.addcmul_(gradients[i], alpha, -rate);
    }
    if (setup_.config[kAdaptive]) alpha_ = (alpha_ - rate * slope).clamp(0, 1);
  }

  const Setup& setup_;
  SharedWeights shared_;
  Tensors own_;  // v's weights and u's running statistics; empty until the first turn
  Tensor alpha_;
};

}  // namespace

Method apfl_method() {
  return {.name = "apfl",
          .summary = "Mixes a private model with FedAvg's, by a weight that each client learns",
          .options = {&kAlpha, &kAdaptive},
          .resolve = without_pretraining,
          .protocol = protocol,
          .server = [](const Setup& s) { return std::make_unique<WeightServer>(SharedWeights(s)); },
          .client = make<ApflClient>};
}

}  // namespace medley
