// FedProto, as HtFLlib has it: clients share the class means of their features and never weights, pull their features
// towards the global means, and predict by the nearest one.
#include "methods/table.h"
#include "train/prototypes.h"

namespace medley {
namespace {

constexpr const char* kTrain = "train";
constexpr const char* kPull = "prototype";
constexpr const char* kNearest = "nearest_prototype";
constexpr const char* kOwnHead = "own_head";

const Option<double> kLambda{"method.fedproto.lambda", 10.0,
                             "The weight of the mean squared distance from features to their class's prototype.",
                             at_least(0)};

// Prototypes are averaged across clients, so it matters that their features start out comparable, as they do in the
// reference code. docs/fedre.md has the figures.
void resolve(Config& config) { config.set_default(options::kCommonStart, true); }

Protocol protocol(const Setup& s) {
  const Schema global{prototypes("global", {s.classes, s.features}), labels("known", DType::kBool, {s.classes})};
  const Upload up = summed({prototypes("means", {s.classes, s.features}), labels("held", DType::kBool, {s.classes})});
  return {.steps = {{.name = kTrain, .down = global, .up = up, .losses = {kCrossEntropy, kPull}}},
          .for_evaluation = global,
          .predictors = {kNearest, kOwnHead}};
}

class FedProtoServer : public Server {
 public:
  explicit FedProtoServer(const Setup& s)
      : global_(zeros({s.classes, s.features})), known_(zeros({s.classes}, DType::kBool)) {}

  void round(Round& round) override {
    const Sums sums = round.sum(kTrain, round.cohort(), for_evaluation());
    if (sums.clients == 0) return;
    // Each holder of a class counts once, whatever its sample size. A class that nobody sent keeps its last value.
    const Tensor holders = sums.total["held"].unsqueeze(1);
    global_ = (sums.total["means"] / holders.clamp_min(1)).to(at::kFloat).where(holders > 0, global_);
    known_ = known_.logical_or(sums.total["held"]);
  }

  void state(State& state) override { state("global", global_)("known", known_); }
  Message for_evaluation() const override { return {{"global", global_}, {"known", known_}}; }

 private:
  Tensor global_;
  Tensor known_;
};

class FedProtoClient : public Client {
 public:
  explicit FedProtoClient(const Setup& setup) : setup_(setup) {}

  Message handle(const std::string& /*step*/, const Message& down, Context& context) override {
    ClassMeans means(setup_.classes, setup_.features);
    context.train([&](const Batch& batch, const Output& output) -> std::vector<Term> {
      means.add(output.features, batch.labels);  // in the training pass, as in the reference code
      // A sample whose class has no prototype adds nothing, but counts in the divisor.
      const Tensor gap = (output.features - down["global"].index_select(0, batch.labels)) *
                         down["known"].index_select(0, batch.labels).unsqueeze(1);
      return {{.name = kPull, .value = (gap * gap).mean(), .weight = setup_.config[kLambda]}};
    });
    return {{"means", means.means()}, {"held", means.held()}};
  }

  std::vector<Predictor> predictors(const Message& down, const Model& model) const override {
    std::vector<Predictor> all{{.name = kOwnHead, .model = model}};
    if (down["known"].any().item<bool>()) {
      all.push_back({.name = kNearest, .model = model, .decide = Rule::nearest(down["global"], down["known"])});
    }
    return all;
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
