// FedKD, as HtFLlib has it: each client's model and the shared auxiliary one learn from each other's logits and
// features, the more so the better both fit the labels. The auxiliary model travels as truncated SVDs.
#include <ATen/ops/cross_entropy_loss.h>

#include "medley/errors.h"
#include "methods/parts/auxiliary.h"
#include "methods/parts/low_rank.h"
#include "methods/parts/own_head.h"
#include "methods/table.h"

namespace medley {
namespace {

constexpr const char* kTrain = "train";
constexpr const char* kDistillation = "distillation";
constexpr const char* kFeatureGap = "feature_gap";

const Option<double> kWeight{"method.fedkd.weight", 1.0, "The weight of the two KL divergences.", at_least(0)};
const Option<double> kFeatureWeight{"method.fedkd.feature_weight", 2.0,
                                    "The weight of the mean squared difference between the two models' features.",
                                    at_least(0)};
const Option<double> kAuxiliaryRate{"method.fedkd.auxiliary_rate", std::nullopt,
                                    "The auxiliary model's learning rate. By default it is train.rate.", above(0)};
const Option<double> kFirstEnergy{"method.fedkd.first_energy", 0.95,
                                  "The share of each matrix's squared singular values that is sent in round 1. With 1, "
                                  "nothing is compressed.",
                                  between(0, 1)};
const Option<double> kLastEnergy{"method.fedkd.last_energy", 0.98, "The share that this moves to, in a straight line.",
                                 between(0, 1)};
const Option<int64_t> kEnergyRounds{"method.fedkd.energy_rounds", 1000,
                                    "The rounds that it takes to get there. It is apart from `rounds`, so that a run "
                                    "can be made longer without changing its past.",
                                    at_least(1)};
const Choice<Teaching> kTeaching = teaching_option("fedkd");

double energy_in(int round, const Config& config) {
  const double progress = std::min(1.0, (round - 1) / static_cast<double>(config[kEnergyRounds]));
  return std::lerp(config[kFirstEnergy], config[kLastEnergy], progress);
}

Protocol protocol(const Setup& setup) {
  const Schema model = low_rank_schema(setup.network_of(0));
  return {.steps = {{.name = kTrain,
                     .down = model,
                     .up = individual(model),
                     .losses = {kCrossEntropy, kAuxiliaryCrossEntropy, kDistillation, kFeatureGap}}},
          .predictors = {OwnHeadClient::kOwnHead}};
}

class FedKdServer : public Server {
 public:
  explicit FedKdServer(const Setup& setup)
      : config_(setup.config),
        graph_(setup.network_of(0)),
        compressed_(compress(graph_, setup.initial_model(0).named_tensors(), energy_in(1, config_)).fields()) {}

  void round(Round& round) override {
    Tensors mean;
    int clients = 0;
    for (const auto& [client, up] : round.gather(kTrain, round.cohort(), Message(compressed_))) {
      const std::optional<Tensors> model = decompress(graph_, up);
      if (!model) {
        round.warn(
            fmt::format("client {} sent factors that make no {}, so its upload is left out", client, graph_.name()));
        continue;
      }
      for (const auto& [name, tensor] : *model) {
        if (clients == 0) mean[name] = zeros(tensor.sizes().vec(), DType::kFloat64);
        mean[name].add_(tensor);
      }
      ++clients;
    }
    if (clients == 0) return;
    for (auto& [name, tensor] : mean) tensor = (tensor / clients).to(at::kFloat);
    const double energy = energy_in(round.number(), config_);
    compressed_ = compress(graph_, mean, energy).fields();
    round.log("energy", energy);
  }

  void state(State& state) override { state("auxiliary", compressed_); }

 private:
  const Config& config_;
  const Graph& graph_;
  Tensors compressed_;
};

class FedKdClient : public OwnHeadClient {
 public:
  explicit FedKdClient(const Setup& setup) : setup_(setup), config_(setup.config) {}

  Message handle(const std::string& /*step*/, const Message& down, Context& context) override {
    const Graph& graph = setup_.network_of(0);
    const std::optional<Tensors> received = decompress(graph, down);
    if (!received) throw RunError("fedkd/train: the server sent factors that make no {}", graph.name());
    const Model shared = auxiliary_model(setup_, *received);

    const layer::Linear shape{.width = context.model().graph().feature_width(), .bias = false};
    const Model bridge =
        linear_layer("bridge", graph.feature_width(), shape, context.fixed_stream("bridge")).with(bridge_);
    bridge_ = bridge.named_tensors();
    train(shared, bridge, context);
    return compress(graph, shared.named_tensors(), energy_in(context.round(), config_));
  }

  void state(State& state) override { state("bridge", bridge_); }

 private:
  void train(const Model& shared, const Model& bridge, Context& context) const {
    // Both cross-entropies round to zero on a client with one class.
    constexpr double kLeastDifficulty = 1e-6;
    const Teaching teaching = config_[kTeaching];
    const double rate = config_.given(kAuxiliaryRate) ? config_[kAuxiliaryRate] : config_[options::kRate];
    JointTraining training(context);
    const auto local = training.add(context.model(), {.clip = kMutualClip});
    const auto auxiliary = training.add(shared, {.rate = rate, .clip = kMutualClip});
    const auto carry = training.add_downstream(bridge, {.clip = kMutualClip});
    training.run(context.data(), [&](const Batch& batch) {
      const Output views = local(batch.inputs);
      std::vector<Term> terms = objective_terms(views, batch, training.settings());
      const Output own = original_view(views, batch);
      const Output other = auxiliary(batch.inputs.narrow(0, 0, batch.labels.size(0)));
      terms.push_back({kAuxiliaryCrossEntropy, at::cross_entropy_loss(other.logits, batch.labels)});

      const Tensor difficulty = (terms.front().value + terms.back().value).clamp_min(kLeastDifficulty);
      const Tensor both_ways = taught(other.logits, own.logits, teaching) + taught(own.logits, other.logits, teaching);
      const Tensor gap = (own.features - carry(other.features).logits).square().mean();
      terms.push_back({kDistillation, both_ways / difficulty, config_[kWeight]});
      terms.push_back({kFeatureGap, gap / difficulty, config_[kFeatureWeight]});
      return terms;
    });
  }

  const Setup& setup_;
  const Config& config_;
  Tensors bridge_;  // W, from the auxiliary model's features to the client's own; empty until the first turn
};

}  // namespace

Method fedkd_method() {
  return {
      .name = "fedkd",
      .summary = "Mutual distillation with an auxiliary model, which travels as truncated SVDs",
      .options = {&kWeight, &kFeatureWeight, &kAuxiliaryRate, &kFirstEnergy, &kLastEnergy, &kEnergyRounds, &kTeaching},
      .protocol = protocol,
      .server = make<FedKdServer>,
      .client = make<FedKdClient>,
      .any_width = true,
      .any_head = true};
}

}  // namespace medley
