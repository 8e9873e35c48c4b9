// FedAvg: one architecture for all, whose weights the server averages by sample count. Batch-norm statistics are
// averaged with them, which PFLlib does not do.
#include "methods/shared_weights.h"
#include "methods/table.h"

namespace medley {
namespace {

constexpr const char* kTrain = "train";
constexpr const char* kSharedModel = "shared_model";

void require_one_architecture(const Setup& setup) {
  const std::string& first = setup.networks.front()->name();
  for (const auto& network : setup.networks) {
    if (network->name() == first) continue;
    const std::string why = fmt::format(
        "fedavg averages weights, so all clients need the same architecture, and these include {} and {}. Name one, as "
        "in model.group = \"{}\", or choose a method for mixed architectures, such as fedre",
        first, network->name(), first);
    if (setup.config.given(options::kModelList)) setup.config.refuse(options::kModelList, why);
    setup.config.refuse(options::kGroup, why);
  }
}

// The server's model replaces each client's in round 1, and with it anything learnt before.
void resolve(Config& config) { config.set(options::kPretrainEpochs, int64_t{0}); }

Protocol protocol(const Setup& setup) {
  require_one_architecture(setup);
  const SharedWeights shared(setup);
  return {
      .steps = {{.name = kTrain, .down = shared.schema(), .up = shared.weighted_upload(), .losses = {kCrossEntropy}}},
      .for_evaluation = shared.schema(),
      .predictors = {kSharedModel}};
}

class FedAvgServer : public Server {
 public:
  explicit FedAvgServer(const Setup& setup) : shared_(setup), model_(shared_.initial()) {}

  void round(Round& round) override { shared_.average(model_, round.sum(kTrain, round.cohort(), Message(model_))); }
  void state(State& state) override { state("model", model_); }
  Message for_evaluation() const override { return Message(model_); }

 private:
  SharedWeights shared_;
  Tensors model_;
};

class FedAvgClient : public Client {
 public:
  explicit FedAvgClient(const Setup& setup) : shared_(setup) {}

  Message handle(const std::string& /*step*/, const Message& down, Context& context) override {
    context.model().load(down.fields());
    context.train();
    return Message(shared_.pack_weighted(context));
  }

  std::vector<Predictor> predictors(const Message& down, const Model& model) const override {
    return {{.name = kSharedModel, .model = model.with(down.fields())}};
  }

 private:
  SharedWeights shared_;
};

}  // namespace

Method fedavg_method() {
  return {.name = "fedavg",
          .summary = "Averages whole models; needs one architecture for all",
          .resolve = resolve,
          .protocol = protocol,
          .server = make<FedAvgServer>,
          .client = make<FedAvgClient>};
}

}  // namespace medley
