// FedPer: base and head train together, and only the base is averaged, by sample count.
#include "methods/parts/shared_weights.h"
#include "methods/table.h"

namespace medley {
namespace {

constexpr const char* kOwnHead = "own_head";

void resolve(Config& config) {
  without_pretraining(config);
  config.set_default(options::kCommonStart, true);
}

class FedPerClient : public Client {
 public:
  explicit FedPerClient(const Setup& setup) : base_(SharedWeights::base(setup)) {}

  Message handle(const std::string& /*step*/, const Message& down, Context& context) override {
    context.model().load(base_.unpack(down.fields(), context.model().graph()));
    context.train();
    return Message(base_.pack_weighted(context));
  }

  std::vector<Predictor> predictors(const Message& down, const Model& model) const override {
    return {{.name = kOwnHead, .model = model.with(base_.unpack(down.fields(), model.graph()))}};
  }

 private:
  SharedWeights base_;
};

}  // namespace

Method fedper_method() {
  return {
      .name = "fedper",
      .summary = "Averages bases within each architecture, and keeps heads private",
      .resolve = resolve,
      .protocol =
          [](const Setup& s) { return WeightServer::protocol(SharedWeights::base(s), {kCrossEntropy}, {kOwnHead}); },
      .server = [](const Setup& s) { return std::make_unique<WeightServer>(SharedWeights::base(s)); },
      .client = make<FedPerClient>,
      .any_width = true,
      .any_task = true,
      .private_epochs = configured_epochs};
}

}  // namespace medley
