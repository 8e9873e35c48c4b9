#include "support/scripted.h"
#include "train/prototypes.h"

namespace medley {
namespace {

using test::client_hashes;
using test::near;
using test::play;
using test::values_of;

class Baselines : public testing::Test {
 protected:
  test::TinyFederation federation;
};

TEST_F(Baselines, FedAvgWeighsWeightsAndRunningMeansBySamples) {
  const Experiment experiment = federation.prepare({"method.name=fedavg", "model.group=resnet4", "split.clients=2"});
  const auto server = experiment.method.server(experiment.setup);
  play(experiment, *server, [&](int client, const Message&) {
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
    Experiment experiment = federation.prepare({"method.name=" + method, "split.clients=1"});
    experiment.method.stateless = false;  // so that the client's model is saved
    return federation.run(experiment);
  };
  EXPECT_EQ(client_hashes(run("fedavg")), client_hashes(run("local")));
}

TEST_F(Baselines, FedProtoTakesPlainMeansAndKeepsWhatNobodySent) {
  const Experiment experiment = federation.prepare({"method.name=fedproto", "split.clients=2", "model.features=1"});
  const auto server = experiment.method.server(experiment.setup);
  const auto upload = [](const std::vector<float>& means) -> Message {
    return {{"means", test::floats(means, {4, 1})}, {"held", test::floats(means) != 0}};
  };
  play(experiment, *server, [&](int client, const Message&) {
    return upload(client == 0 ? std::vector<float>{1, 7, 0, 0} : std::vector<float>{5, 0, 0, 0});
  });
  EXPECT_THAT(values_of(server->for_evaluation()["global"]), near({3, 7, 0, 0}));
  play(experiment, *server, [&](int, const Message&) { return upload({2, 0, 9, 0}); });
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
  play(experiment, *server, [](int client, const Message&) -> Message {
    return {{"features", zeros({1, 32})}, {"labels", test::integers({client})}};
  });
  EXPECT_THAT(values_of(server->for_evaluation()[Graph::kHeadBias]),
              near(values_of(bias - 0.01 * (bias.softmax(0) - test::floats({0.5, 0.5, 0, 0})))));
}

TEST_F(Baselines, FedGhLeavesOutLabelsThatAreNoClass) {
  const Experiment experiment = federation.prepare({"method.name=fedgh", "split.clients=2"});
  const auto server = experiment.method.server(experiment.setup);
  const Tensor bias = server->for_evaluation()[Graph::kHeadBias];
  const RoundRecord record = play(experiment, *server, [](int client, const Message&) -> Message {
    return {{"features", zeros({client, 32})}, {"labels", zeros({client}, DType::kInt64) + 4}};
  });
  EXPECT_THAT(record.warnings, testing::ElementsAre(test::mentions("client 1", "label 4", "4 classes")));
  EXPECT_TRUE(server->for_evaluation()[Graph::kHeadBias].equal(bias));
}

TEST_F(Baselines, LgFedAvgAndFedGenWeighHeadsBySamples) {
  for (const std::string method : {"lg-fedavg", "fedgen"}) {
    const Experiment experiment =
        federation.prepare({"method.name=" + method, "split.clients=2", "method.fedgen.server_steps=1"});
    const auto server = experiment.method.server(experiment.setup);
    EXPECT_TRUE(
        server->for_evaluation()[Graph::kHeadWeight].equal(experiment.setup.initial_head(0).at(Graph::kHeadWeight)));
    play(experiment, *server, [](int client, const Message&) -> Message {
      const int value = client == 0 ? 1 : 5;
      return {{Graph::kHeadWeight, zeros({4, 32}) + value},
              {Graph::kHeadBias, zeros({4}) + value},
              {"samples", scalar_of<int64_t>(client == 0 ? 30 : 10)}};
    });
    const Message head = server->for_evaluation();
    for (const auto& [name, tensor] : head.fields()) EXPECT_THAT(values_of(tensor), testing::Each(2)) << method;
  }
}

TEST_F(Baselines, FedGenWithoutItsTermTrainsAsLgFedAvg) {
  const auto trained = [&](const std::string& method) {
    const Experiment experiment = federation.prepare({"method.name=" + method, "method.fedgen.weight=0"});
    test::LoneClient client(experiment, 3);
    client.handle(test::first_message(experiment));
    return client.model.named_tensors();
  };
  const Tensors expected = trained("lg-fedavg");
  for (const auto& [name, tensor] : trained("fedgen")) EXPECT_TRUE(tensor.allclose(expected.at(name), 0, 1e-5)) << name;
}

TEST_F(Baselines, FedGenSendsTheGeneratorThatItHasTrained) {
  const auto generated_loss = [&](const std::string& steps) {
    return federation.run({"method.name=fedgen", "method.fedgen.server_steps=" + steps, "rounds=2", "train.rate=1e-6"})
        .rounds.back()["losses"]["generated"]
        .get<double>();
  };
  EXPECT_LT(generated_loss("100"), 0.1 * generated_loss("0"));
}

TEST_F(Baselines, FedGenPoolsTheLabelCountsAndDrawsFromThem) {
  const Experiment experiment =
      federation.prepare({"method.name=fedgen", "method.fedgen.weight=1000"}, {{5, 0}, {2, 0}});
  const auto server = experiment.method.server(experiment.setup);
  test::ScriptedClients clients([&](int client, const wire::Request& request) {
    return test::answer(experiment.protocol, test::LoneClient(experiment, client).handle({}, request.step),
                        request.step);
  });
  Coordinator start(experiment, clients, 0);
  server->start(start);
  EXPECT_THAT(values_of(test::state_of(*server).at("histogram")), near({2, 2, 2, 1}));
  EXPECT_EQ(start.record().traffic.scalars_up, 8);

  Tensors down = test::first_message(experiment).fields();
  down["histogram"] = test::integers({0, 0, 9, 0});
  const Tensor rise = test::LoneClient(experiment, 0).handle(Message(down))[Graph::kHeadBias] - down[Graph::kHeadBias];
  EXPECT_THAT(values_of(rise > 0), near({0, 0, 1, 0}));
}

TEST_F(Baselines, AnswerToHtFllibsNames) {
  const auto config_of = [&](const Names& settings) {
    return load_config(federation.scratch() / "tiny.toml", settings, built_in_methods());
  };
  const std::map<std::string, std::string> names{{"Local", "local"},
                                                 {"FedProto", "fedproto"},
                                                 {"FedGen", "fedgen"},
                                                 {"FD", "fd"},
                                                 {"FedDistill", "fd"},
                                                 {"LG-FedAvg", "lg-fedavg"},
                                                 {"FML", "fml"},
                                                 {"FedKD", "fedkd"},
                                                 {"FedGH", "fedgh"},
                                                 {"FedTGP", "fedtgp"},
                                                 {"FedMRL", "fedmrl"},
                                                 {"FedL2G-feat", "fedl2g-feat"},
                                                 {"FedL2G-logit", "fedl2g-logit"},
                                                 {"FedKTL-stylegan-xl", "fedktl"},
                                                 {"FedKTL-stylegan-3", "fedktl"},
                                                 {"FedKTL-stable-diffusion", "fedktl"}};
  for (const auto& [theirs, ours] : names) EXPECT_EQ(config_of({"method.name=" + theirs})[options::kMethod], ours);
  EXPECT_THAT(resolved_toml(config_of({"method.name=FedKTL-stable-diffusion", "method.fedktl.mu=7"})),
              test::mentions("sd.pt2", "lambda = 0.01", "mu = 7"));
}

}  // namespace
}  // namespace medley
