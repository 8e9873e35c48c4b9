// FedAvg: one architecture for all, whose weights the server averages by sample count. Batch-norm statistics are
// averaged with them, which PFLlib does not do.
#include "methods/table.h"

namespace medley {
namespace {

constexpr const char* kTrain = "train";
constexpr const char* kSamples = "samples";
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

Protocol protocol(const Setup& setup) {
  require_one_architecture(setup);
  Schema model;
  for (const Parameter& parameter : setup.network_of(0).parameters()) {
    model.push_back(weights(parameter.name, {parameter.shape.begin(), parameter.shape.end()}));
  }
  Schema up = model;
  up.push_back(counts(kSamples, {}));
  return {.steps = {{.name = kTrain, .down = model, .up = summed(up, kSamples), .losses = {kCrossEntropy}}},
          .for_evaluation = model,
          .predictors = {kSharedModel}};
}

class FedAvgServer : public Server {
 public:
  explicit FedAvgServer(const Setup& setup) : model_(setup.initial_model(0).named_tensors()) {}

  void round(Round& round) override {
    const Sums sums = round.sum(kTrain, round.cohort(), Message(model_));
    if (sums.clients == 0) return;
    for (auto& [name, tensor] : model_) tensor = (sums.total[name] / sums.total[kSamples]).to(at::kFloat);
  }

  void state(State& state) override { state("model", model_); }
  Message for_evaluation() const override { return Message(model_); }

 private:
  Tensors model_;
};

class FedAvgClient : public Client {
 public:
  Message handle(const std::string& /*step*/, const Message& down, Context& context) override {
    context.model().load(down.fields());
    context.train();
    Tensors up = context.model().named_tensors();
    up[kSamples] = zeros({}, DType::kInt64).fill_(context.data().size());
    return Message(up);
  }

  std::vector<Predictor> predictors(const Message& down, const Model& model) const override {
    return {{.name = kSharedModel, .model = model.with(down.fields())}};
  }
};

}  // namespace

Method fedavg_method() {
  return {.name = "fedavg",
          .summary = "Averages whole models; needs one architecture for all",
          .protocol = protocol,
          .server = make<FedAvgServer>,
          .client = make<FedAvgClient>};
}

}  // namespace medley
