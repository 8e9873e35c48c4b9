// Quilt, our own combination of the papers' parts. From GLDP it has bases that are averaged within each architecture,
// and a bank of prototypes. From FedKTL and FedRE it has one head for all, which aligns the architectures. A client's
// class counts stay with it, as a shift of that head's bias. docs/results.md has what each part is worth.
#include <cmath>

#include "methods/fedktl/fedktl.h"
#include "methods/gldp/gldp.h"
#include "methods/parts/shared_head.h"
#include "methods/parts/shared_weights.h"
#include "methods/table.h"

namespace medley {
namespace {

constexpr const char* kTrain = "train";
constexpr const char* kPull = "prototype";
constexpr const char* kPersonal = "personal";
constexpr const char* kByPrior = "own_prior";
constexpr const char* kByHead = "shared_head";
constexpr const char* kByBank = "nearest_global";
constexpr double kBeta = 0.5;

const Choice<bool> kFixed{"method.quilt.head",
                          {{"simplex", true}, {"averaged", false}},
                          "The one head of all clients: a fixed simplex, or trained and averaged."};
const Option<double> kScale{"method.quilt.scale", 6.0, "About the length of the simplex's class vectors.", above(0)};
const Option<double> kLambda{"method.quilt.lambda", 1.0,
                             "The weight of the pull of a batch's class means towards the global prototypes.",
                             at_least(0)};
const Option<double> kPrior{"method.quilt.prior", 1.0,
                            "This times the logarithm of a client's class counts is added to the head's bias, in "
                            "training and on its own test data.",
                            at_least(0)};

bool has_several_clients(const Graph& graph, const Setup& setup) {
  int users = 0;
  for (int client = 0; client < setup.clients && users < 2; ++client) {
    if (setup.network_of(client).name() == graph.name()) ++users;
  }
  return users == 2;
}

// A base that has no other to be averaged with stays at home.
SharedWeights bases_of(const Setup& setup) {
  return SharedWeights(setup, [&](const Graph& graph) { return has_several_clients(graph, setup) ? graph.last() : 0; });
}

Protocol protocol(const Setup& setup) {
  Schema down = bases_of(setup).schema();
  Schema up = down;
  for (const Field& field : head_schema(setup)) {
    down.push_back(field);
    if (!setup.config[kFixed]) up.push_back(field);
  }
  gldp::declare_bank(setup.classes, setup.features, down, up);
  return {.steps = {{.name = kTrain, .down = down, .up = summed(up), .losses = {kCrossEntropy, kPull}}},
          .for_evaluation = down,
          .predictors = {kPersonal, kByPrior, kByHead, kByBank},
          .global_predictor = kByHead};
}

// A random map to the features' width all but keeps a simplex's lengths and angles.
Tensors simplex_head(const Setup& setup) {
  const Stream stream(setup.seed, kServer, 0, "simplex");
  const double deviation = setup.config[kScale] / std::sqrt(static_cast<double>(setup.features));
  const Parameter map{"map", {setup.classes, setup.features}, Parameter::Start::kNormal, deviation};
  // A rotated normal map is a normal map, so with many classes the simplex's rotation, whose cost is cubic, is left
  // out.
  constexpr int64_t kMostRotated = 1000;
  const Tensor drawn = initial_value(map, stream);
  const auto count = static_cast<double>(setup.classes);
  return {{Graph::kHeadWeight, setup.classes <= kMostRotated
                                   ? fedktl::simplex(setup.classes, stream).t().mm(drawn)
                                   : std::sqrt(count / (count - 1)) * (drawn - drawn.mean(0, true))},
          {Graph::kHeadBias, zeros({setup.classes})}};
}

class QuiltServer : public Server {
 public:
  explicit QuiltServer(const Setup& setup)
      : shared_(bases_of(setup)), weights_(shared_.initial()), bank_(setup.classes, setup.features) {
    weights_.merge(setup.config[kFixed] ? simplex_head(setup) : setup.initial_head(0));
  }

  void round(Round& round) override {
    const Sums sums = round.sum(kTrain, round.cohort(), for_evaluation());
    for (auto& [name, value] : weights_) {
      if (sums.weights.contains(name)) value = sums.mean(name);
    }
    bank_ = gldp::with_uploads(bank_, sums, kBeta);
  }

  void state(State& state) override { state("model", weights_)("global", bank_.prototypes)("known", bank_.known); }

  Message for_evaluation() const override {
    Tensors fields = weights_;
    fields.insert({{"global", bank_.prototypes}, {"known", bank_.known}});
    return Message(fields);
  }

 private:
  SharedWeights shared_;
  Tensors weights_;  // the bases and the head
  Bank bank_;
};

class QuiltClient : public Client {
 public:
  explicit QuiltClient(const Setup& setup)
      : config_(setup.config), shared_(bases_of(setup)), seen_(zeros({setup.classes}, DType::kInt64)) {}

  Message handle(const std::string& /*step*/, const Message& down, Context& context) override {
    const Tensor counts = tensor_of(context.data().histogram(seen_.size(0)));
    if (stage_.item<int64_t>() < context.stage()) {
      seen_ = seen_ + counts;
      latest_ = counts.sum();
      stage_ = scalar_of(int64_t{context.stage()});
    }
    // With the client's prior in the bias, the weights need not learn it, and so stay of use to the others.
    Model& model = context.model();
    Tensors weights = weights_in(down, model);
    weights[Graph::kHeadBias] = down[Graph::kHeadBias] + shift_for(counts);
    model.load(weights);

    TrainSettings settings = context.settings();
    if (config_[kFixed]) settings.end_node = model.graph().last();
    const Bank bank(down["global"], down["known"]);
    context.train(settings, [&](const Batch& batch, const Output& output) -> std::vector<Term> {
      return {{kPull, gldp::global_loss(output.features, batch.labels, bank, true), config_[kLambda]}};
    });

    const ClassMeans fresh = class_means(model, context.data());
    Tensors up = shared_.pack(model);
    up.insert({{"means", fresh.means()}, {"held", fresh.held()}});
    if (config_[kFixed]) return Message(up);
    up.merge(head_among(model.named_tensors()));
    up[Graph::kHeadBias] = up[Graph::kHeadBias] - shift_for(counts);
    return Message(up);
  }

  void state(State& state) override { state("seen", seen_)("latest", latest_)("stage", stage_); }

  std::vector<Predictor> predictors(const Message& down, const Model& model) const override {
    const Predictor plain{.name = kByHead, .model = model.with(weights_in(down, model))};
    const Rule shifted{.kind = Rule::Kind::kHead,
                       .weight = down[Graph::kHeadWeight],
                       .bias = down[Graph::kHeadBias] + shift_for(seen_)};
    return {{kPersonal, personal(model, plain.model), shifted},
            {kByPrior, plain.model, shifted},
            plain,
            gldp::nearest_in(Bank(down["global"], down["known"]), 1, kByBank, plain)};
  }

 private:
  Tensors weights_in(const Message& down, const Model& model) const {
    Tensors weights = shared_.unpack(down.fields(), model.graph());
    weights.merge(head_among(down.fields()));
    return weights;
  }

  // The client's own training suits its latest stage, and the average keeps more of the earlier ones. So the trained
  // network counts by that stage's share of all that the client has seen.
  Model personal(const Model& trained, const Model& averaged) const {
    const auto latest = latest_.item<double>();
    const auto seen = seen_.sum().item<double>();
    if (latest == 0) return averaged;
    if (latest == seen) return trained;
    Tensors mixed = averaged.named_tensors();
    for (const auto& [name, own] : trained.changing_tensors()) mixed[name] = mixed[name].lerp(own, latest / seen);
    return trained.with(mixed);
  }

  Tensor shift_for(const Tensor& counts) const { return config_[kPrior] * counts.to(at::kFloat).log1p(); }

  const Config& config_;
  SharedWeights shared_;
  Tensor seen_;                            // its samples of each class, in all stages so far
  Tensor stage_ = scalar_of(int64_t{-1});  // the latest of those
  Tensor latest_ = scalar_of(int64_t{0});  // its samples in that one
};

}  // namespace

Method quilt_method() {
  return {.name = "quilt",
          .summary = "Averages bases by architecture, under one head that each client shifts by its class counts",
          .options = {&kFixed, &kScale, &kLambda, &kPrior},
          .resolve =
              [](Config& config) {
                without_pretraining(config);
                config.set_default(options::kCommonStart, true);
              },
          .protocol = protocol,
          .server = make<QuiltServer>,
          .client = make<QuiltClient>};
}

}  // namespace medley
