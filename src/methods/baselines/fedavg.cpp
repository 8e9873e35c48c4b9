// FedAvg: one architecture for all, whose weights the server averages by sample count. Batch-norm statistics are
// averaged with them, which PFLlib does not do. FedProx adds (μ/2)·‖w − w_global‖² to the clients' loss.
#include "methods/parts/shared_weights.h"
#include "methods/table.h"

namespace medley {
namespace {

constexpr const char* kSharedModel = "shared_model";
constexpr const char* kProximal = "proximal";

const Option<double> kMu{"method.fedprox.mu", 0.1, "μ, the weight of half the squared distance from the global model.",
                         at_least(0)};

Protocol protocol(const Setup& setup, std::string_view method, const Names& losses) {
  require_one_architecture(setup, method);
  Protocol all = WeightServer::protocol(SharedWeights(setup), losses, {kSharedModel});
  all.common_predictor = kSharedModel;
  return all;
}

std::unique_ptr<Server> server(const Setup& setup) { return std::make_unique<WeightServer>(SharedWeights(setup)); }

class FedAvgClient : public Client {
 public:
  explicit FedAvgClient(const Setup& setup, std::optional<double> mu = std::nullopt) : shared_(setup), mu_(mu) {}

  Message handle(const std::string& /*step*/, const Message& down, Context& context) override {
    context.model().load(down.fields());
    TrainSettings settings = context.settings();
    settings.proximal = mu_.value_or(0);
    context.train(settings);
    if (mu_) context.report({{kProximal, half_squared_distance(context.model(), down)}});  // as it is at the end
    return Message(shared_.pack_weighted(context));
  }

  std::vector<Predictor> predictors(const Message& down, const Model& model) const override {
    return {{.name = kSharedModel, .model = model.with(down.fields())}};
  }

 private:
  static double half_squared_distance(const Model& model, const Message& global) {
    double sum = 0;
    for (size_t i = 0; i < model.tensors().size(); ++i) {
      const Parameter& parameter = model.graph().parameters()[i];
      if (parameter.trained) sum += (model.tensors()[i] - global[parameter.name]).square().sum().item<double>();
    }
    return sum / 2;
  }

  SharedWeights shared_;
  std::optional<double> mu_;
};

}  // namespace

Method fedavg_method() {
  return {.name = "fedavg",
          .summary = "Averages whole models; needs one architecture for all",
          .resolve = without_pretraining,
          .protocol = [](const Setup& s) { return protocol(s, "fedavg", {kCrossEntropy}); },
          .server = server,
          .client = make<FedAvgClient>,
          .stateless = true,
          .any_task = true,
          .private_epochs = configured_epochs};
}

Method fedprox_method() {
  return {.name = "fedprox",
          .summary = "FedAvg, with clients held near the global model",
          .options = {&kMu},
          .resolve = without_pretraining,
          .protocol = [](const Setup& s) { return protocol(s, "fedprox", {kCrossEntropy, kProximal}); },
          .server = server,
          .client = [](const Setup& s) { return std::make_unique<FedAvgClient>(s, s.config[kMu]); },
          .stateless = true,
          .any_task = true,
          .private_epochs = configured_epochs};
}

}  // namespace medley
