#include "methods/fedktl/fedktl.h"

#include <ATen/ops/cross_entropy_loss.h>

#include <set>

#include "federation/server/coordinator.h"
#include "formats/arrays/safetensors.h"
#include "graph/generators.h"
#include "support/federation.h"
#include "train/losses.h"

namespace medley {
namespace {

using test::Finished;
using test::floats;
using test::integers;
using test::near;
using test::values_of;

// fedktl.md, check 1.
TEST(FedKtl, TheClassifierIsASimplex) {
  for (const int64_t classes : {2, 10, 100}) {
    const Tensor v = fedktl::simplex(classes, Stream(classes, 0, 0, ""));
    const auto others = static_cast<double>(classes - 1);
    EXPECT_TRUE(v.t().mm(v).allclose(((zeros({classes}) + others + 1).diag() - 1) / others, 0, 1e-5));
    EXPECT_LT(v.sum(1).abs().max().item<double>(), 1e-5);
  }
}

// Check 2.
TEST(FedKtl, TheMarginIsAddedToTheTrueClassAlone) {
  const Tensor logits = fedktl::margin_logits(floats({0.5, 0.5, -1}, {1, 3}), integers({0}), 64, 0.5);
  EXPECT_THAT(values_of(logits / 64), near({0.0235966, 0.5, -1}));
  EXPECT_NEAR(at::cross_entropy_loss(logits, integers({0})).item<double>(), 30.4898, 1e-4);

  const Tensor exact = floats({1, -0.5, -0.5}, {1, 3}).requires_grad_();
  at::cross_entropy_loss(fedktl::margin_logits(exact, integers({0}), 64, 0.5), integers({0})).backward();
  EXPECT_TRUE(exact.grad().isfinite().all().item<bool>());
}

// Check 3.
TEST(FedKtl, MmdGivesTheWorkedValues) {
  const Numbers variances{10, 15, 20, 50};
  EXPECT_NEAR(fedktl::mmd(floats({0, 0}, {1, 2}), floats({2, 4}, {1, 2}), variances).item<double>(), 3.386884, 1e-5);
  Stream stream(0, 0, 0, "");
  const Tensor points = test::noise({5, 3}, stream);
  EXPECT_NEAR(fedktl::mmd(points, points, variances).item<double>(), 0, 1e-6);
}

class FedKtlRounds : public testing::Test {
 protected:
  FedKtlRounds() { write_generator(1); }

  // An MLP from `width` latents to 4×4 images, whose last layer is scaled by `gain`.
  void write_generator(double gain, int64_t width = 6) const {
    const Model model(std::make_shared<Graph>(mlp_generator({width, 8, 16})), Executor::kTorch, Stream(0, 0, 0, ""));
    model.named_tensors()["2.weight"].mul_(gain);
    federation.scratch().write("mlp.safetensors",
                               Safetensors({.arrays = Message(model.named_tensors()).arrays()}).joined());
  }

  Names settings(const Names& more = {}) const {
    Names all{"method.name=fedktl", "method.fedktl.server_epochs=10",
              "method.fedktl.generator=" + (federation.scratch() / "mlp.safetensors").string()};
    all.insert(all.end(), more.begin(), more.end());
    return all;
  }

  static Message saved(Server& server) {
    State state = State::saving();
    server.state(state);
    return Message(state.arrays());
  }

  test::TinyFederation federation;
};

// Check 4, on the client. With one step, the head's gradient cannot have felt the pairs through the features.
TEST_F(FedKtlRounds, ThePairsReachTheExtractorAndNotTheHeadAndEachRoundStartsFromTheSameLayer) {
  for (const std::string network : {"model.group=cnn4", "model.group=resnet4"}) {
    const Experiment experiment =
        federation.prepare(settings({network, "method.fedktl.scale=1", "method.fedktl.mu=1"}), {{8, 0}});
    const auto client = experiment.method.client(experiment.setup);
    const auto turn = [&](int round, int64_t pairs) {
      Stream stream(0, 0, 0, "pairs");
      Model model = experiment.setup.initial_model(0);
      Context context(experiment.setup, model, {.data = experiment.training_data(0), .round = round});
      const Message up = client->handle(
          "train", {{"images", test::noise({pairs, 1, 16, 16}, stream)}, {"latents", test::noise({pairs, 6}, stream)}},
          context);
      EXPECT_THAT(values_of(up["prototypes"].norm(2, 1)), near({1, 1, 1, 1}));
      return std::pair(model.named_tensors(), pairs > 0 ? context.losses().at("transfer") : 0);
    };
    auto [alone, none] = turn(1, 0);
    auto [helped, loss] = turn(1, 4);
    EXPECT_TRUE(helped[Graph::kHeadWeight].allclose(alone[Graph::kHeadWeight], 0, 1e-7));
    EXPECT_FALSE(helped["conv1.weight"].allclose(alone["conv1.weight"], 0, 1e-7));
    EXPECT_GT(loss, 0);
    EXPECT_NEAR(turn(2, 4).second, loss, 1e-5);
    EXPECT_GT(turn(2, 1).second, 0);
  }
}

// Check 4, on the server.
TEST_F(FedKtlRounds, CentroidsAreMeansOfTransformedPrototypesAndOnlySeenClassesGetPairs) {
  const Experiment experiment = federation.prepare(settings({"split.clients=2"}));
  const auto server = experiment.method.server(experiment.setup);
  Stream stream(0, 0, 0, "prototypes");
  const Tensor prototypes = unit_rows(test::noise({4, 4}, stream));
  int64_t pairs_sent = 0;
  const auto play = [&](const Tensor& labels, int64_t each) {
    test::ScriptedClients clients([&](int k, const wire::Request& request) {
      pairs_sent = request.down.at("images").shape()[0];
      const int64_t first = k * each;
      const auto part = [&](const Tensor& rows) {
        return rows.slice(0, first, std::min(first + each, labels.size(0)));
      };
      return test::answer(experiment.protocol, {{"prototypes", part(prototypes)}, {"labels", part(labels)}});
    });
    Coordinator round(experiment, clients, 1);
    server->round(round);
  };
  play(integers({0, 2, 0, 3}), 2);
  const Message state = saved(*server);
  const auto of = [&](const std::string& name) { return state["transformer/" + name]; };
  const Tensor hidden = (of("fc.bias").addmm(prototypes, of("fc.weight").t()) - of("norm.running_mean")) /
                        (of("norm.running_var") + 1e-5).sqrt();
  const Tensor q = of("head.bias").addmm((hidden * of("norm.weight") + of("norm.bias")).relu(), of("head.weight").t());
  EXPECT_THAT(values_of(state["centroids"][0]), near(values_of((q[0] + q[2]) / 2), 1e-5));
  EXPECT_THAT(values_of(state["centroids"][3]), near(values_of(q[3]), 1e-5));

  play(integers({0}), 1);  // One prototype in all: nothing is trained, and the other classes keep theirs.
  EXPECT_EQ(pairs_sent, 3);
  EXPECT_THAT(values_of(saved(*server)["centroids"][0]), near(values_of(q[0]), 1e-5));
  EXPECT_TRUE(saved(*server)["centroids"][3].equal(state["centroids"][3]));
}

TEST_F(FedKtlRounds, CentroidsStayInTheDomainWhilePrototypesAreAlikeAndOnTheMove) {
  const Experiment experiment = federation.prepare(settings({"split.clients=1", "method.fedktl.server_epochs=100"}));
  const auto server = experiment.method.server(experiment.setup);
  Stream stream(0, 0, 0, "alike");
  test::ScriptedClients clients([&](int, const wire::Request&) {
    const Tensor prototypes = unit_rows(test::noise({1, 4}, stream) + 0.003 * test::noise({4, 4}, stream));
    return test::answer(experiment.protocol, {{"prototypes", prototypes}, {"labels", integers({0, 1, 2, 3})}});
  });
  for (int number = 1; number <= 6; ++number) {
    Coordinator round(experiment, clients, number);
    server->round(round);
    EXPECT_LT(saved(*server)["centroids"].abs().max().item<double>(), 5) << number;
  }
}

// Check 5.
TEST_F(FedKtlRounds, TheDownloadIsAsPublished) {
  std::string records;
  for (int i = 0; i < 400; ++i)
    records += std::string(2, static_cast<char>(i % 100)) + std::string(3072, static_cast<char>(i));
  write_generator(1, 512);
  const Finished run = federation.run(
      settings({"data.path=" + federation.scratch().write("cifar/train.bin", records).string(), "split.clients=20",
                "split.scheme=iid", "split.test_fraction=0", "model.group=cnn4", "rounds=2"}));
  EXPECT_EQ(run.rounds[0]["scalars_down"], 0);
  EXPECT_EQ(run.rounds[1]["scalars_down"], 7'168'000);
}

TEST_F(FedKtlRounds, EveryAblationRunsAndGivesItsOwnResult) {
  std::set<std::string> digests{federation.run(settings()).digest()};
  for (const std::string setting :
       {"mu=0", "lambda=0", "mmd=false", "etf=false", "centroids=false", "untrained=true", "bandwidth_unit=absolute"}) {
    EXPECT_TRUE(digests.insert(federation.run(settings({"method.fedktl." + setting})).digest()).second) << setting;
  }
  EXPECT_TRUE(digests.insert(federation.run(settings({"train.objective=robust"})).digest()).second);
}

TEST_F(FedKtlRounds, RunsWithDifferentHeadsAndWithOneClient) {
  const Finished mixed = federation.run(settings({"model.heads=0,16"}));
  EXPECT_EQ(mixed.summary["clients"][0]["model"], "cnn4");
  EXPECT_EQ(mixed.summary["clients"][3]["model"], "cnn4+16");
  EXPECT_THAT([&] { federation.prepare({"model.heads=0,16"}); }, test::refuses("fedre needs linear heads"));
  EXPECT_GT(federation.run(settings({"split.clients=1"})).rounds.back()["server"]["mmd"], 0);
}

// The row of cases.md on diagnosis.
TEST_F(FedKtlRounds, SavesItsImagesLogsEveryTermAndWarnsOfAConstantGenerator) {
  const Finished healthy = federation.run(settings());
  EXPECT_THAT(healthy.warnings, testing::IsEmpty());
  for (const char* name : {"generated-0000001.png", "generated-0000003.png"}) {
    EXPECT_THAT(test::read(healthy.folder / "images" / name), testing::StartsWith("\x89PNG"));
  }
  write_generator(0);
  EXPECT_THAT([&] { federation.resume(healthy.folder, 4); }, test::refuses("generator is not the one"));
  const Finished constant = federation.run(settings());
  EXPECT_THAT(constant.warnings, testing::ElementsAre(test::mentions("round 1", "generator's output is constant")));
  for (const Json& line : constant.rounds) {
    EXPECT_TRUE(line["losses"].contains("transfer") && line["server"].contains("mmd") &&
                line["server"].contains("mse"));
  }
}

TEST_F(FedKtlRounds, BadSetupsAreRefused) {
  const auto preparing = [&](const Names& more) { return [this, more] { federation.prepare(settings(more)); }; };
  EXPECT_THAT(preparing({"method.fedktl.generator="}), test::refuses("name a generator"));
  EXPECT_THAT(preparing({"method.fedktl.generator=Small"}), test::refuses("data.public is missing"));
  EXPECT_THAT(preparing({"method.fedktl.domain=fitted"}), test::refuses("data.public is missing"));
  EXPECT_THAT(preparing({"method.fedktl.generator=absent.pt2"}), test::refuses("absent.pt2 does not exist"));
  EXPECT_THAT(preparing({"data.path=" + (test::source_dir() / "tests/data/pfllib-numpy2").string(), "split.clients=3",
                         "model.group=resnet4"}),
              test::refuses("not grey or colour images"));
  federation.scratch().write("data/train-labels-idx1-ubyte", test::idx({200}, std::string(200, 0)));
  EXPECT_THAT(preparing({}), test::refuses("single class"));
}

}  // namespace
}  // namespace medley
