// FedRE for clients whose heads differ, which its paper leaves open. The server's head cannot replace theirs, so it
// guides their features instead: they are trained to be classified by it as well.
#include <ATen/ops/cross_entropy_loss.h>

#include "methods/fedre/fedre.h"
#include "methods/parts/shared_head.h"
#include "methods/table.h"

namespace medley {
namespace {

constexpr const char* kGuidance = "guidance";

const Option<double> kWeight{"method.fedre-guide.weight", 1.0,
                             "The weight of the cross-entropy through the server's head.", at_least(0)};
const Option<double> kServerRate{"method.fedre-guide.server_rate", 0.3,
                                 "The head's learning rate, for FedRE's normalised steps.", at_least(0)};

Protocol protocol(const Setup& setup) {
  Protocol shared = shared_head_protocol(setup, fedre::pair_schema(setup));
  shared.steps.front().losses.emplace_back(kGuidance);
  std::ranges::reverse(shared.predictors);  // The client's own head gives the headline.
  return shared;
}

std::unique_ptr<Server> server(const Setup& setup) {
  const auto head = std::make_shared<Graph>("the shared head", Shape{setup.features});
  head->add_head(setup.classes);
  return std::make_unique<SharedHeadServer>(
      Model(head, setup.executor, Stream(setup.seed, kServer, 0, "head")).named_tensors(),
      HeadTraining{.rate = setup.config[kServerRate], .batch = 10, .epochs = 1, .step = HeadStep::kNormalised});
}

class GuidedClient : public Client {
 public:
  explicit GuidedClient(const Setup& setup) : weight_(setup.config[kWeight]) {}

  Message handle(const std::string& /*step*/, const Message& down, Context& context) override {
    context.train(context.settings(), [&](const Batch& batch, const Output& output) -> std::vector<Term> {
      return {{kGuidance, at::cross_entropy_loss(logits_of(down.fields(), output.features), batch.labels), weight_}};
    });
    Stream stream = context.stream("entangle");
    const auto draw = [&] { return stream.uniform(); };
    return fedre::entangled_pair(context,
                                 fedre::weights_of(fedre::Mechanism::kRap, context.data().labels(), draw, stream));
  }

  std::vector<Predictor> predictors(const Message& down, const Model& model) const override {
    return head_predictors(down, model);
  }

 private:
  double weight_;
};

}  // namespace

Method fedre_guide_method() {
  return {.name = "fedre-guide",
          .summary = "FedRE for clients that keep heads of their own, which may differ",
          .options = {&kWeight, &kServerRate},
          .protocol = protocol,
          .server = server,
          .client = make<GuidedClient>,
          .any_head = true};
}

}  // namespace medley
