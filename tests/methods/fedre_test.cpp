#include "methods/fedre/fedre.h"

#include <ATen/ops/cat.h>
#include <ATen/ops/one_hot.h>
#include <rapidcheck/gtest.h>

#include <set>

#include "federation/client/client_host.h"
#include "federation/server/coordinator.h"
#include "methods/parts/shared_head.h"
#include "support/federation.h"
#include "train/prototypes.h"

namespace medley {
namespace {

using fedre::Distribution;
using fedre::Mechanism;
using test::floats;
using test::near;
using test::values_of;

fedre::Entangler entangle(Mechanism mechanism, const Tensor& features, const std::vector<int64_t>& labels,
                          int64_t classes, Stream stream, Distribution distribution = Distribution::kUniform) {
  const auto next_draw = [&] { return fedre::draw(distribution, stream); };
  fedre::Entangler mix(fedre::weights_of(mechanism, labels, next_draw, stream), classes, features.size(1));
  for (int64_t at = 0; at < features.size(0); at += 7)
    mix.add(features.slice(0, at, at + 7), tensor_of(labels).slice(0, at, at + 7));
  return mix;
}

Tensors head_of(const Tensor& weight, const Tensor& bias) {
  return {{Graph::kHeadWeight, weight}, {Graph::kHeadBias, bias}};
}

// Check 1.
RC_GTEST_PROP(FedRe, EveryMechanismGivesADistributionOverTheHeldClasses, (uint16_t seed)) {
  const auto labels = *rc::gen::nonEmpty(rc::gen::container<std::vector<int64_t>>(rc::gen::element<int64_t>(0, 2, 3)));
  const auto distribution = *rc::gen::element(Distribution::kUniform, Distribution::kGaussian, Distribution::kLaplace);
  Stream stream(seed, 0, 0, "");
  const Tensor features = test::noise({std::ssize(labels), 3}, stream);
  ClassMeans classes(5, 3);
  classes.add(features, tensor_of(labels));

  for (const Mechanism mechanism :
       {Mechanism::kRsr, Mechanism::kVar, Mechanism::kRar, Mechanism::kRsp, Mechanism::kVap, Mechanism::kRap}) {
    const fedre::Entangler mix = entangle(mechanism, features, labels, 5, stream, distribution);
    const Tensor y = mix.soft_label();
    RC_ASSERT(y.min().item<double>() >= 0);
    RC_ASSERT(std::abs(y.sum().item<double>() - 1) < 1e-6);
    RC_ASSERT(y.masked_fill(classes.held(), 0).sum().item<double>() == 0);
    if (mechanism == Mechanism::kRsr) RC_ASSERT(features.eq(mix.representation()).all(1).any().item<bool>());
    if (mechanism == Mechanism::kRsr || mechanism == Mechanism::kRsp) RC_ASSERT(y.max().item<double>() > 0.999999);
    if (mechanism != Mechanism::kRsr && mechanism != Mechanism::kRar) {
      RC_ASSERT(mix.representation().allclose(y.mm(classes.means()), 1e-5, 1e-5));
    }
  }
}

TEST(FedRe, VanillaAveragesAgreeOnlyOnEqualClasses) {
  const auto soft_label = [](Mechanism mechanism, const std::vector<int64_t>& labels) {
    return values_of(entangle(mechanism, floats({1, 2, 3, 4}, {4, 1}), labels, 2, Stream(0, 0, 0, "")).soft_label());
  };
  EXPECT_THAT(soft_label(Mechanism::kVar, {0, 1, 1, 0}), near(soft_label(Mechanism::kVap, {0, 1, 1, 0})));
  EXPECT_THAT(soft_label(Mechanism::kVar, {0, 1, 1, 1}), near({0.25, 0.75}));
  EXPECT_THAT(soft_label(Mechanism::kVap, {0, 1, 1, 1}), near({0.5, 0.5}));
}

TEST(FedRe, DrawsAreNonNegativeWithTheirOwnMeans) {
  for (const auto& [distribution, mean] :
       {std::pair(Distribution::kUniform, 0.5), {Distribution::kGaussian, 0.7979}, {Distribution::kLaplace, 1.0}}) {
    Stream stream(1, 0, 0, "");
    std::vector<double> draws(50'000);
    for (double& draw : draws) draw = fedre::draw(distribution, stream);
    EXPECT_GE(std::ranges::min(draws), 0);
    EXPECT_NEAR(tensor_of(draws).mean().item<double>(), mean, 0.015);
  }
}

// Check 2. The first two draws are zeros, which must be drawn again.
TEST(FedRe, TheWorkedExample) {
  const std::array draws{0.0, 0.0, 0.2, 0.6};
  size_t drawn = 0;
  Stream stream(0, 0, 0, "");
  fedre::Entangler mix(fedre::weights_of(Mechanism::kRap, {2, 0, 2}, [&] { return draws.at(drawn++); }, stream), 3, 2);
  mix.add(floats({0, 1, 1, 0, 0, 3}, {3, 2}), test::integers({2, 0, 2}));
  EXPECT_THAT(values_of(mix.representation()), near({0.25, 1.5}));
  EXPECT_THAT(values_of(mix.soft_label()), near({0.25, 0, 0.75}));

  for (const int copies : {1, 2}) {
    Tensors head = head_of(floats({1, 0, 0, 1, 0, 0}, {3, 2}), zeros({3}));
    const double mean_loss =
        train_head(head, mix.representation().repeat({copies, 1}), mix.soft_label().repeat({copies, 1}),
                   {.rate = 1, .batch = 10, .epochs = 1, .step = HeadStep::kSum}, stream);
    EXPECT_NEAR(mean_loss, 1.8494, 1e-4);
    EXPECT_THAT(values_of(-head[Graph::kHeadBias]), near({-0.0602 * copies, 0.6624 * copies, -0.6022 * copies}, 1e-4));
    EXPECT_NEAR(head[Graph::kHeadWeight][2][1].item<double>(), 0.6022 * 1.5 * copies, 1e-3);
  }
}

TEST(FedRe, ANormalisedStepIsTheSameForAnyFeatureScaleAndClientCount) {
  const auto logit_after = [](float scale, int64_t clients) {
    Tensors head = head_of(zeros({2, 1}), zeros({2}));
    train_head(head, floats({scale}, {1, 1}).repeat({clients, 1}), floats({1, 0}, {1, 2}).repeat({clients, 1}),
               {.rate = 1, .batch = 1000, .epochs = 1, .step = HeadStep::kNormalised}, Stream(0, 0, 0, ""));
    return (head[Graph::kHeadWeight][0] * scale + head[Graph::kHeadBias][0]).item<double>();
  };
  EXPECT_NEAR(logit_after(0.1F, 1), 0.5, 1e-5);
  EXPECT_NEAR(logit_after(100, 500), 0.5, 1e-5);
}

class FedReRounds : public testing::Test {
 protected:
  // What client 1 uploads in rounds 1 and 2.
  std::array<Message, 2> uploads(const Names& settings) const {
    const Experiment experiment = federation.prepare(settings, {{10, 0}, {20, 0}});
    ClientHost host(experiment);
    const auto upload = [&](int round) {
      const wire::Request request{"train", round, 0, Message(experiment.setup.initial_head(0)).arrays()};
      return Message(wire::decode_response(host.handle(1, wire::encode(request))).up);
    };
    return {upload(1), upload(2)};
  }

  test::TinyFederation federation;
};

// Check 4.
TEST_F(FedReRounds, TheServersHeadReplacesEveryClientsAndStaysItsOwn) {
  for (const std::string rate : {"1e-30", "0.1"}) {
    const Experiment experiment = federation.prepare({"train.rate=" + rate, "method.fedre.server_rate=0"});
    const auto server = experiment.method.server(experiment.setup);
    const Tensor first = experiment.setup.initial_model(0).named_tensors()[Graph::kHeadWeight];
    ClientHost host(experiment);
    test::ScriptedClients clients([&](int client, const wire::Request& request) {
      return wire::decode_response(host.handle(client, wire::encode(request)));
    });
    Coordinator round(experiment, clients, 1);
    server->round(round);

    EXPECT_TRUE(server->for_evaluation()[Graph::kHeadWeight].equal(first));
    for (int client = 0; client < 4; ++client) {
      // At a rate too small to move anything, a client's head is still as it was received.
      EXPECT_EQ(to_tensor(host.state_of(client).at("model/head.weight")).equal(first), rate == "1e-30");
    }
  }
}

TEST_F(FedReRounds, FixedWeightsRepeatTheLabelAndNotTheRepresentation) {
  const auto [first, second] = uploads({"method.fedre.resample=false"});
  EXPECT_TRUE(first["labels"].equal(second["labels"]));
  EXPECT_FALSE(first["features"].equal(second["features"]));
  const auto [third, fourth] = uploads({});
  EXPECT_FALSE(third["labels"].equal(fourth["labels"]));
}

TEST_F(FedReRounds, UploadingEverythingSendsWhatTheAverageMixes) {
  const Message all = uploads({"method.fedre.upload=all"})[0];
  EXPECT_EQ(all["features"].size(0), 20);
  EXPECT_TRUE(all["features"].mean(0).allclose(uploads({"method.fedre.mechanism=var"})[0]["features"], 1e-5, 1e-6));
}

TEST_F(FedReRounds, EveryVariantRunsAndGivesItsOwnResult) {
  std::set<std::string> digests{federation.run({"rounds=2"}).digest()};
  for (const std::string setting :
       {"model.mapping=mp", "model.mapping=fc", "method.fedre.mechanism=rsr", "method.fedre.mechanism=var",
        "method.fedre.mechanism=rar", "method.fedre.mechanism=rsp", "method.fedre.mechanism=vap",
        "method.fedre.distribution=gaussian", "method.fedre.distribution=laplace", "method.fedre.resample=false",
        "method.fedre.upload=all", "method.fedre.server_step=sum", "method.fedre.server_step=mean",
        "method.fedre.server_rate=0", "method.fedre.server_batch=1"}) {
    EXPECT_TRUE(digests.insert(federation.run({"rounds=2", setting}).digest()).second) << setting;
  }
}

// Check 5, as far as it concerns traffic.
TEST_F(FedReRounds, TrafficIsAsPublished) {
  std::string labels(200, 0);
  for (size_t i = 0; i < labels.size(); ++i) labels[i] = static_cast<char>(i % 100);
  federation.scratch().write("data/train-labels-idx1-ubyte", test::idx({200}, labels));
  const Json summary = federation.run({"rounds=1", "split.clients=10", "model.features=512"}).summary;
  EXPECT_EQ(summary["scalars_up"], 5120 + 1000);
  EXPECT_EQ(summary["scalars_down"], 513'000);
}

// The two-dimensional toy: four classes N((±1, ±1), I), two clients, identity extractors and no local training.
class Toy {
 public:
  enum class Sent : uint8_t { kResampled, kFixed, kPrototypes };
  struct Result {
    double accuracy = 0;
    double confidence = 0;
  };

  static Result mean_result(Sent sent) {
    constexpr int kDraws = 8;
    Result mean;
    for (int seed = 0; seed < kDraws; ++seed) {
      const Result result = Toy(seed).play(sent);
      mean.accuracy += result.accuracy / kDraws;
      mean.confidence += result.confidence / kDraws;
    }
    return mean;
  }

 private:
  explicit Toy(int seed) : seed_(seed), stream_(seed, 0, 0, "toy") {}

  std::pair<Tensor, std::vector<int64_t>> points(int64_t count) {
    std::vector<int64_t> labels = stream_.permutation(count);
    for (int64_t& label : labels) label %= 4;
    const Tensor centres = floats({1, 1, 1, -1, -1, 1, -1, -1}, {4, 2});
    return {centres.index_select(0, tensor_of(labels)) + test::noise({count, 2}, stream_), labels};
  }

  Result play(Sent sent) {
    const auto [x, y] = points(300);
    const auto [test_x, test_y] = points(200);
    const Parameter weight{"w", {4, 2}, Parameter::Start::kUniform, 0.7};
    const Parameter bias{"b", {4}, Parameter::Start::kUniform, 0.7};
    Tensors head = head_of(initial_value(weight, stream_), initial_value(bias, stream_));
    // Mixing a client's prototypes, one for each class, is the same as mixing its samples (check 1), and quicker.
    std::vector<Tensor> prototypes;
    for (const int64_t first : {0, 150}) {
      ClassMeans means(4, 2);
      means.add(x.narrow(0, first, 150), tensor_of(y).narrow(0, first, 150));
      prototypes.push_back(means.means());
    }
    for (int round = 0; round < 1000; ++round) {
      std::vector<Tensor> features;
      std::vector<Tensor> targets;
      for (int client = 0; client < 2; ++client) {
        const Stream stream(seed_, client, sent == Sent::kFixed ? 0 : round, "entangle");
        const fedre::Entangler mix = entangle(Mechanism::kRap, prototypes[client], {0, 1, 2, 3}, 4, stream);
        features.push_back(sent == Sent::kPrototypes ? prototypes[client] : mix.representation());
        targets.push_back(sent == Sent::kPrototypes ? at::one_hot(test::integers({0, 1, 2, 3})).to(at::kFloat)
                                                    : mix.soft_label());
      }
      train_head(head, at::cat(features), at::cat(targets),
                 {.rate = 0.1, .batch = 10, .epochs = 1, .step = HeadStep::kSum}, stream_);
    }
    const auto [top, guess] = head[Graph::kHeadBias].addmm(test_x, head[Graph::kHeadWeight].t()).softmax(1).max(1);
    return {guess.eq(tensor_of(test_y)).to(at::kDouble).mean().item<double>(), top.mean().item<double>()};
  }

  int seed_;
  Stream stream_;
};

// The expected figures are fedre.md's, with three standard errors of room.
TEST(FedRe, InTheToyFixedWeightsFailAndPrototypesAreOverconfident) {
  const Toy::Result resampled = Toy::mean_result(Toy::Sent::kResampled);
  const Toy::Result fixed = Toy::mean_result(Toy::Sent::kFixed);
  const Toy::Result prototypes = Toy::mean_result(Toy::Sent::kPrototypes);
  EXPECT_NEAR(resampled.accuracy, 0.700, 0.04);
  EXPECT_NEAR(fixed.accuracy, 0.435, 0.125);
  EXPECT_NEAR(prototypes.accuracy, 0.701, 0.04);
  EXPECT_NEAR(resampled.confidence, 0.72, 0.04);
  EXPECT_NEAR(prototypes.confidence, 0.90, 0.04);
}

}  // namespace
}  // namespace medley
