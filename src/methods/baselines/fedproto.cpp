// FedProto, as HtFLlib has it: clients share the class means of their features and never weights, pull their features
// towards the global means, and predict by the nearest one.
#include "methods/parts/class_rows.h"
#include "methods/table.h"

namespace medley {
namespace {

constexpr const char* kPull = "prototype";

const Option<double> kLambda{"method.fedproto.lambda", 10.0,
                             "The weight of the mean squared distance from features to their class's prototype.",
                             at_least(0)};

// Prototypes are averaged across clients, so it matters that their features start out comparable, as they do in the
// reference code. docs/fedre.md has the figures.
void resolve(Config& config) { config.set_default(options::kCommonStart, true); }

Protocol protocol(const Setup& s) {
  const Step step = ClassMeanServer::step(prototypes("global", {s.classes, s.features}), {kCrossEntropy, kPull});
  return {.steps = {step}, .for_evaluation = step.down, .predictors = prototype_predictor_names()};
}

class FedProtoServer : public ClassMeanServer {
 public:
  explicit FedProtoServer(const Setup& s) : ClassMeanServer(s.classes, s.features) {}

  Message for_evaluation() const override { return table(); }
};

class FedProtoClient : public Client {
 public:
  explicit FedProtoClient(const Setup& setup) : setup_(setup) {}

  Message handle(const std::string& /*step*/, const Message& down, Context& context) override {
    ClassMeans means(setup_.classes, setup_.features);
    context.train(context.settings(), [&](const Batch& batch, const Output& output) -> std::vector<Term> {
      means.add(output.features, batch.labels);  // in the training pass, as in the reference code
      return {{kPull, squared_gap(output.features, batch.labels, down), setup_.config[kLambda]}};
    });
    return ClassMeanServer::upload(means);
  }

  std::vector<Predictor> predictors(const Message& down, const Model& model) const override {
    return prototype_predictors(down, model);
  }

 private:
  const Setup& setup_;
};

}  // namespace

Method fedproto_method() {
  return {.name = "fedproto",
          .summary = "Shares class prototypes, pulls features towards them, and predicts by the nearest",
          .options = {&kLambda},
          .resolve = resolve,
          .protocol = protocol,
          .server = make<FedProtoServer>,
          .client = make<FedProtoClient>,
          .any_head = true};
}

}  // namespace medley
