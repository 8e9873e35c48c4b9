#include "runtime/checkpoints.h"
#include "runtime/coordinator.h"
#include "runtime/host.h"
#include "support/federation.h"
#include "train/prototypes.h"

namespace medley {
namespace {

using test::near;
using test::values_of;

class Baselines : public testing::Test {
 protected:
  // Plays a round of `server` against clients that upload what the test says.
  static void play(const Experiment& experiment, Server& server, const std::function<Message(int client)>& upload) {
    test::ScriptedClients clients(
        [&](int client, const wire::Request&) { return test::answer(experiment.protocol, upload(client)); });
    Coordinator round(experiment, clients, 1);
    server.round(round);
  }

  static std::vector<std::string> client_hashes(const test::Finished& run) {
    const Manifest manifest = *Checkpoints(run.folder / "checkpoints").recover({});
    std::vector<std::string> hashes;
    for (const SavedState& state : std::span(manifest.parties).subspan(1)) hashes.push_back(state.sha256);
    return hashes;
  }

  test::TinyFederation federation;
};

// baselines.md, check 1, and the batch-norm row of cases.md.
TEST_F(Baselines, FedAvgWeighsWeightsAndRunningMeansBySamples) {
  const Experiment experiment = federation.prepare({"method.name=fedavg", "model.group=resnet4", "split.clients=2"});
  const auto server = experiment.method.server(experiment.setup);
  play(experiment, *server, [&](int client) {
    Tensors up = experiment.setup.initial_model(0).named_tensors();
    up["conv1.weight"].fill_(client == 0 ? 1 : 5);
    up["bn1.running_mean"].fill_(client == 0 ? 0 : 4);
    up["samples"] = test::integers({client == 0 ? 30 : 10})[0];
    return Message(up);
  });
  EXPECT_THAT(values_of(server->for_evaluation()["conv1.weight"]), testing::Each(2));
  EXPECT_THAT(values_of(server->for_evaluation()["bn1.running_mean"]), testing::Each(1));
}

TEST_F(Baselines, FedAvgWithOneClientIsLocal) {
  const auto run = [&](const std::string& method) {
    return federation.run({"method.name=" + method, "split.clients=1"});
  };
  EXPECT_EQ(client_hashes(run("fedavg")), client_hashes(run("local")));
}

TEST_F(Baselines, FedProtoTakesPlainMeansAndKeepsWhatNobodySent) {
  const Experiment experiment = federation.prepare({"method.name=fedproto", "split.clients=2", "model.features=1"});
  const auto server = experiment.method.server(experiment.setup);
  const auto upload = [](const std::vector<float>& means) -> Message {
    return {{"means", test::floats(means, {4, 1})}, {"held", test::floats(means) != 0}};
  };
  play(experiment, *server, [&](int client) {
    return upload(client == 0 ? std::vector<float>{1, 7, 0, 0} : std::vector<float>{5, 0, 0, 0});
  });
  EXPECT_THAT(values_of(server->for_evaluation()["global"]), near({3, 7, 0, 0}));
  play(experiment, *server, [&](int) { return upload({2, 0, 9, 0}); });
  EXPECT_THAT(values_of(server->for_evaluation()["global"]), near({2, 7, 9, 0}));
  EXPECT_THAT(values_of(server->for_evaluation()["known"]), near({1, 1, 1, 0}));
}

TEST_F(Baselines, FedProtoHasNoAccuracyUntilItHasPrototypes) {
  const Experiment experiment = federation.prepare({"method.name=fedproto"});
  const Message down = experiment.method.server(experiment.setup)->for_evaluation();
  const auto predictors =
      experiment.method.client(experiment.setup)->predictors(down, experiment.setup.initial_model(0));
  EXPECT_THAT(predictors, testing::ElementsAre(testing::Field(&Predictor::name, "own_head")));
}

TEST_F(Baselines, FedProtoDividesByAllSamplesEvenThoseWithoutAPrototype) {
  const Experiment experiment = federation.prepare({"method.name=fedproto"}, {{4, 0}});
  const View data = experiment.training_data(0);  // one sample of each class
  Model model = experiment.setup.initial_model(0);
  const auto expected = (class_means(model, data).means()[2] - 3).square().sum().item<double>() / (4 * 32);
  Context context(experiment.setup, model, {.client = 0, .data = data});
  experiment.method.client(experiment.setup)
      ->handle("train", {{"global", zeros({4, 32}) + 3}, {"known", test::integers({0, 0, 1, 0}) > 0}}, context);
  EXPECT_NEAR(context.losses().at("prototype"), expected, 1e-5);
}

// baselines.md, check 2.
TEST_F(Baselines, FedProtoWithoutItsTermTrainsAsLocal) {
  EXPECT_EQ(client_hashes(federation.run({"method.name=fedproto", "method.fedproto.lambda=0"})),
            client_hashes(federation.run({"method.name=local", "model.common_start=true"})));
}

TEST_F(Baselines, FedGhUploadsTheTrainedMeansOfHeldClassesOnly) {
  const Experiment experiment = federation.prepare({"method.name=fedgh"}, {{1, 0}, {2, 0}});
  const View data = experiment.training_data(1);
  Model model = experiment.setup.initial_model(1);
  Context context(experiment.setup, model, {.client = 1, .data = data});
  const Message up =
      experiment.method.client(experiment.setup)->handle("train", Message(experiment.setup.initial_head(0)), context);
  EXPECT_THAT(values_of(up["labels"]), near({1, 2}));
  EXPECT_TRUE(up["features"].equal(class_means(model, data).means().slice(0, 1, 3)));
}

TEST_F(Baselines, FedGhStepsOnTheMeanLoss) {
  const Experiment experiment = federation.prepare({"method.name=fedgh", "split.clients=2"});
  const auto server = experiment.method.server(experiment.setup);
  const Tensor bias = server->for_evaluation()[Graph::kHeadBias];
  play(experiment, *server,
       [](int client) -> Message { return {{"features", zeros({1, 32})}, {"labels", test::integers({client})}}; });
  EXPECT_THAT(values_of(server->for_evaluation()[Graph::kHeadBias]),
              near(values_of(bias - 0.01 * (bias.softmax(0) - test::floats({0.5, 0.5, 0, 0})))));
}

}  // namespace
}  // namespace medley
