// FML, FedKD and FedMRL.
#include "methods/parts/auxiliary.h"

#include <ATen/ops/cat.h>
#include <ATen/ops/cross_entropy_loss.h>
#include <ATen/ops/linalg_svd.h>

#include "methods/parts/low_rank.h"
#include "support/scripted.h"

namespace medley {
namespace {

using test::floats;
using test::near;
using test::values_of;

class Auxiliary : public testing::Test {
 protected:
  test::TinyFederation federation;
};

Tensors filled(Tensors tensors, double value) {
  for (auto& [name, tensor] : tensors) tensor = zeros(tensor.sizes().vec()) + value;
  return tensors;
}

Graph one_layer(int64_t rows, int64_t columns) {
  Graph graph("one layer", {columns});
  graph.add_head(rows);
  return graph;
}

TEST_F(Auxiliary, ModelsAndTheirStatisticsAreAveragedWithoutWeights) {
  for (const std::string method : {"fml", "fedmrl"}) {
    const Experiment experiment =
        federation.prepare({"method.name=" + method, "model.group=resnet4"}, {{30, 0}, {10, 0}});
    const auto server = experiment.method.server(experiment.setup);
    test::play(experiment, *server,
               [](int client, const Message& down) { return Message(filled(down.fields(), client == 0 ? 1 : 5)); });
    const Tensors state = test::state_of(*server);
    EXPECT_THAT(state, testing::Contains(testing::Key(testing::EndsWith("bn1.running_mean"))));
    for (const auto& [name, tensor] : state) EXPECT_TRUE(tensor.eq(3).all().item<bool>()) << method << ' ' << name;
  }
}

TEST_F(Auxiliary, FedKdAveragesWithoutWeightsAndLeavesOutFactorsThatDoNotFit) {
  const Experiment experiment = federation.prepare({"method.name=fedkd"}, {{30, 0}, {10, 0}, {10, 0}});
  const Graph& graph = experiment.setup.network_of(0);
  const auto server = experiment.method.server(experiment.setup);
  const RoundRecord record = test::play(experiment, *server, [&](int client, const Message& down) -> Message {
    const Message up = compress(graph, filled(decompress(graph, down).value(), client == 0 ? 1 : 5), 0.95);
    return client < 2 ? up : Message{{"ranks", up["ranks"] + 1}, {"values", up["values"]}};
  });
  EXPECT_THAT(record.warnings, testing::ElementsAre(test::mentions("client 2", "left out")));
  const Tensors state = test::state_of(*server);
  const Message mean{{"ranks", state.at("auxiliary/ranks")}, {"values", state.at("auxiliary/values")}};
  EXPECT_LT(mean["values"].numel(), graph.parameter_count() / 3);
  const Tensors whole = decompress(graph, mean).value();
  for (const auto& [name, tensor] : whole) EXPECT_LT((tensor - 3).abs().max().item<double>(), 1e-4) << name;
}

TEST(Teaching, DividesByTheClassesAndMovesTheTeacherUnlessDetached) {
  const Tensor teacher = floats({0.5, 0.5}, {1, 2}).log().requires_grad_();
  const Tensor student = floats({0.75, 0.25}, {1, 2}).log().requires_grad_();
  const Tensor detached = taught(teacher, student, Teaching::kDetached);
  EXPECT_NEAR(detached.item<double>(), 0.143841, 1e-6);
  detached.backward();
  EXPECT_FALSE(teacher.grad().defined());
  const Tensor mutual = taught(teacher, student, Teaching::kMutual);
  EXPECT_NEAR(mutual.item<double>(), 0.071921, 1e-6);
  mutual.backward();
  EXPECT_GT(teacher.grad().abs().sum().item<double>(), 0);
}

TEST(LowRank, KeepsTheLeastRankThatPassesTheEnergy) {
  const Factors two = truncated(floats({4, 2, 0.5}).diag(), 0.95);
  EXPECT_EQ(two.rank(), 2);
  EXPECT_THAT(values_of(two.left.mm(two.right)), near(values_of(floats({4, 2, 0}).diag())));
  EXPECT_EQ(truncated(floats({3, 2, 1}).diag(), 0.95).rank(), 3);
}

TEST(LowRank, SendsWholeWhatItCannotShrink) {
  Stream stream(1, 0, 0, "whole");
  for (const Tensor& weight : {floats({3, 2, 1}).diag(), test::noise({10, 512}, stream), zeros({3, 40})}) {
    const Graph graph = one_layer(weight.size(0), weight.size(1));
    const Tensors sent{{Graph::kHeadWeight, weight}, {Graph::kHeadBias, test::noise({weight.size(0)}, stream)}};
    const Message message = compress(graph, sent, 0.95);
    EXPECT_EQ(message["values"].numel(), graph.parameter_count());
    const Tensors received = decompress(graph, message).value();
    for (const auto& [name, tensor] : sent) EXPECT_TRUE(received.at(name).equal(tensor)) << name;
  }
}

TEST(LowRank, AgreesWithTheSvdOfWideAndTallMatricesAndOfKernelSlices) {
  Stream stream(1, 0, 0, "svd");
  for (const Shape& shape : {Shape{12, 40}, Shape{40, 12}, Shape{6, 3, 5, 5}}) {
    const Tensor matrices = test::noise(shape, stream);
    const auto [u, s, v] = at::linalg_svd(matrices, false);
    const Tensor squares = s.square().reshape({-1, s.size(-1)}).sum(0);
    int64_t rank = 1;
    while ((squares.narrow(0, 0, rank).sum() <= 0.6 * squares.sum()).item<bool>()) ++rank;
    const Factors factors = truncated(matrices, 0.6);
    EXPECT_EQ(factors.rank(), rank);
    const Tensor expected = (u * s.unsqueeze(-2)).narrow(-1, 0, rank).matmul(v.narrow(-2, 0, rank));
    EXPECT_THAT(values_of(factors.left.matmul(factors.right)), near(values_of(expected), 1e-3));
  }
}

TEST(LowRank, RefusesRanksAndLengthsThatDoNotFit) {
  const Graph graph = one_layer(8, 8);
  const auto fits = [&](const std::vector<int64_t>& ranks, int64_t length, double value = 1) {
    return decompress(graph, {{"ranks", test::integers(ranks)}, {"values", zeros({length}) + value}}).has_value();
  };
  EXPECT_TRUE(fits({2, 0}, 40));
  EXPECT_TRUE(fits({0, 0}, 72));
  for (const int64_t length : {0, 15, 20, 39, 41}) EXPECT_FALSE(fits({2, 0}, length)) << length;
  for (const int64_t rank : {int64_t{-1}, int64_t{4}, std::numeric_limits<int64_t>::max()})
    EXPECT_FALSE(fits({rank, 0}, 72));
  EXPECT_FALSE(fits({2, 1}, 40));
  EXPECT_FALSE(fits({2, 0}, 40, 1e30));
}

// The networks of one step, written out with autograd alone.
struct ByHand {
  explicit ByHand(const Model& of) : model(of) {
    for (const Tensor& tensor : of.tensors()) weights.push_back(tensor.clone().requires_grad_());
  }

  Output operator()(const Tensor& inputs) const { return model.apply(weights, inputs, {.training = true}); }

  // After backward(): how far `trained` is from a step of SGD, as a share of that step.
  double error(const Tensors& trained, double rate, double clip, const std::string& prefix = "") const {
    std::vector<Tensor> gradients;
    std::vector<Tensor> moves;
    for (size_t i = 0; i < weights.size(); ++i) {
      if (!weights[i].grad().defined()) continue;
      gradients.push_back(weights[i].grad().flatten());
      moves.push_back((weights[i] - trained.at(prefix + model.graph().parameters()[i].name)).flatten());
    }
    const Tensor step = rate * at::cat(gradients) * (clip / at::cat(gradients).norm()).clamp_max(1);
    return ((at::cat(moves) - step).norm() / step.norm()).item<double>();
  }

  Model model;
  std::vector<Tensor> weights;
};

// Client 1 has one batch, and a network unlike the auxiliary one.
class OneStep : public Auxiliary {
 protected:
  Experiment prepare(Names settings) const {
    settings.insert(settings.end(), {"model.list=cnn4,htcnn8-0", "train.rate=0.5"});
    return federation.prepare(settings, {{2, 0}, {6, 0}});
  }

  static Batch batch_of(const Experiment& experiment) {
    return read_batch(experiment.training_data(1), std::vector<int64_t>{0, 1, 2, 3, 4, 5});
  }

  static Tensor kl(const Tensor& teacher, const Tensor& student) {
    return (teacher.softmax(1) * (teacher.log_softmax(1) - student.log_softmax(1))).mean();
  }
};

TEST_F(OneStep, OfFmlFollowsBothLosses) {
  const Experiment experiment = prepare({"method.name=fml", "method.fml.alpha=0.1", "method.fml.beta=0.2"});
  test::LoneClient client(experiment, 1);
  const ByHand local(client.model);
  const ByHand shared(experiment.setup.initial_model(0));
  const Batch batch = batch_of(experiment);
  const Tensor own = local(batch.inputs).logits;
  const Tensor other = shared(batch.inputs).logits;
  (0.1 * at::cross_entropy_loss(own, batch.labels) + 0.9 * kl(other, own) +
   0.2 * at::cross_entropy_loss(other, batch.labels) + 0.8 * kl(own, other))
      .backward();
  const Message up = client.handle(test::first_message(experiment));
  EXPECT_LT(local.error(client.model.named_tensors(), 0.5, 10), 1e-3);
  EXPECT_LT(shared.error(up.fields(), 0.5, 10), 1e-3);
}

TEST_F(OneStep, OfFedKdFollowsItsLossInAllThreeNetworks) {
  const Experiment experiment = prepare({"method.name=fedkd", "method.fedkd.first_energy=1",
                                         "method.fedkd.auxiliary_rate=0.25", "method.fedkd.feature_weight=30000"});
  test::LoneClient client(experiment, 1);
  const Message down = test::first_message(experiment);
  client.handle(down);  // which makes W
  const Model matrix = linear_layer("bridge", 32, {.width = 32, .bias = false}, Stream(0, 0, 0, ""));
  const ByHand bridge(matrix.with({{"bridge.weight", test::state_of(*client.half).at("bridge/bridge.weight")}}));
  const ByHand local(client.model);
  const ByHand shared(experiment.setup.initial_model(0));
  const Batch batch = batch_of(experiment);
  const Output own = local(batch.inputs);
  const Output other = shared(batch.inputs);
  const Tensor d =
      at::cross_entropy_loss(own.logits, batch.labels) + at::cross_entropy_loss(other.logits, batch.labels);
  const Tensor gap = (own.features - bridge(other.features).logits).square().mean();
  (d + (kl(other.logits, own.logits) + kl(own.logits, other.logits) + 30000 * gap) / d).backward();
  ASSERT_GT(local.weights.front().grad().norm().item<double>(), 10) << "the step should be clipped";

  const Message up = client.handle(down);
  EXPECT_LT(local.error(client.model.named_tensors(), 0.5, 10), 1e-3);
  EXPECT_LT(shared.error(decompress(shared.model.graph(), up).value(), 0.25, 10), 1e-3);
  EXPECT_LT(bridge.error(test::state_of(*client.half), 0.5, 10, "bridge/"), 1e-3);
}

TEST_F(OneStep, OfFedMrlTrainsAndKeepsTheProjectorAndPredictsThroughIt) {
  const Experiment experiment = prepare({"method.name=fedmrl", "method.fedmrl.features=8"});
  test::LoneClient client(experiment, 1);
  const Message down = test::first_message(experiment);
  client.handle(down);  // which makes M
  const Tensors kept = test::state_of(*client.half);
  const Stream any(0, 0, 0, "");
  const ByHand projector(linear_layer("m", 40, {32}, any)
                             .with({{"m.weight", kept.at("projector/projector.weight")},
                                    {"m.bias", kept.at("projector/projector.bias")}}));
  const ByHand head(linear_layer("h", 8, {4}, any)
                        .with({{"h.weight", down["auxiliary.head.weight"]}, {"h.bias", down["auxiliary.head.bias"]}}));
  const ByHand local(client.model);
  const ByHand shared(experiment.setup.initial_model(0));
  const Batch batch = batch_of(experiment);
  const Tensor pooled = shared(batch.inputs).features.view({6, 8, 4}).mean(2);
  const Tensor u = projector(at::cat({pooled, local(batch.inputs).features}, 1)).logits;
  const Tensor logits = local.weights.back().addmm(u, local.weights.end()[-2].t());
  (at::cross_entropy_loss(logits, batch.labels) + at::cross_entropy_loss(head(u.narrow(1, 0, 8)).logits, batch.labels))
      .backward();
  const Model fused = client.half->predictors(down, client.model).front().model;
  EXPECT_THAT(values_of(fused.begin({})->forward(batch.inputs).logits), near(values_of(logits), 1e-5));

  const Message up = client.handle(down);
  const Tensors now = test::state_of(*client.half);
  constexpr double kNoClip = 1e9;
  EXPECT_LT(local.error(client.model.named_tensors(), 0.5, kNoClip), 1e-3);
  EXPECT_LT(shared.error(up.fields(), 0.5, kNoClip, "auxiliary."), 1e-3);
  EXPECT_LT(
      head.error({{"h.weight", up["auxiliary.head.weight"]}, {"h.bias", up["auxiliary.head.bias"]}}, 0.5, kNoClip),
      1e-3);
  EXPECT_LT(projector.error(
                {{"m.weight", now.at("projector/projector.weight")}, {"m.bias", now.at("projector/projector.bias")}},
                0.5, kNoClip),
            1e-3);
}

TEST_F(Auxiliary, MethodsRunOnMixedWidthsAndHeadsUnderTheRobustObjective) {
  for (const std::string method : {"fml", "fedkd", "fedmrl", "fd", "fedl2g-logit"}) {
    const test::Finished run = federation.run({"method.name=" + method, "model.features=0", "model.heads=16,0",
                                               "rounds=1", "train.objective=robust", "method.fedl2g-logit.warm_up=0"});
    EXPECT_THAT(run.rounds.back()["left_out"], testing::IsEmpty()) << method;
    EXPECT_GT(run.rounds.back()["losses"]["jsd"], 0) << method;
  }
}

TEST_F(Auxiliary, FedKdSurvivesAClientThatIsSureOfItsOnlyClass) {
  const Experiment experiment = federation.prepare({"method.name=fedkd", "model.group=cnn4"}, {{1, 0}});
  test::LoneClient client(experiment, 0);
  client.model.load({{Graph::kHeadBias, floats({100, 0, 0, 0})}});
  const Message up = client.handle(compress(client.model.graph(), client.model.named_tensors(), 1));
  EXPECT_EQ(client.losses.at(kCrossEntropy), 0);
  EXPECT_TRUE(std::isfinite(client.losses.at("feature_gap")));
  EXPECT_TRUE(to_array(up["values"]).all_finite());
}

}  // namespace
}  // namespace medley
