// The methods that are ours and not a paper's.
#include <cmath>

#include "support/scripted.h"

namespace medley {
namespace {

using test::Finished;
using test::values_of;

TEST(FedReGuide, RunsOnHeadsThatDifferAndSendsWhatFedReDoes) {
  test::TinyFederation federation;
  const Finished guided = federation.run({"method.name=fedre-guide", "model.heads=0,16,8", "rounds=1"});
  const Finished plain = federation.run({"method.name=fedre", "rounds=1"});
  EXPECT_EQ(guided.summary["scalars_up"], plain.summary["scalars_up"]);
  EXPECT_EQ(guided.summary["scalars_down"], plain.summary["scalars_down"]);
  EXPECT_EQ(guided.summary["accuracy"], guided.summary["accuracies"]["own_head"]);
}

TEST(Quilt, IsTheMethodOfAConfigThatNamesNone) {
  const test::Scratch scratch;
  const Methods methods = built_in_methods();
  const Config config = load_config(scratch.write("bare.toml", "data.path = 'data'\n"), {}, methods);
  EXPECT_EQ(config[options::kMethod], "quilt");
}

TEST(Quilt, WarnsOfAnotherMethodsKeyOnlyIfItWasNotAskedFor) {
  const test::TinyFederation federation;
  const Experiment named =
      federation.prepare({"method.name=quilt", "method.fedre.server_rate=0.1", "method.quilt.prior=0"});
  EXPECT_THAT(named.warnings, testing::IsEmpty());

  Config config = named.config();
  config.unset(options::kMethod);
  EXPECT_THAT(prepare(config, built_in_methods(), named.corpus, named.split).warnings,
              testing::ElementsAre(test::mentions("method.fedre.server_rate has no effect", "method.name")));
}

TEST(Quilt, AClientsClassCountsShiftItsBiasAndStayWithIt) {
  const test::TinyFederation federation;
  // At so low a rate nothing is learnt.
  const Experiment experiment = federation.prepare(
      {"method.name=quilt", "method.quilt.head=averaged", "method.quilt.prior=0.5", "train.rate=1e-12"});
  const Message down = test::first_message(experiment);
  test::LoneClient client(experiment, 0);
  const Message up = client.handle(down);
  EXPECT_THAT(values_of(up[Graph::kHeadBias]), test::near(values_of(down[Graph::kHeadBias])));

  std::vector<double> shifts;
  for (const int64_t count : experiment.training_data(0).histogram()) shifts.push_back(0.5 * std::log(count + 1));
  client.handle(down);  // The same stage is not counted twice.
  const Predictor own = client.half->predictors(down, client.model).front();
  EXPECT_THAT(values_of(own.rule()->bias - down[Graph::kHeadBias]), test::near(shifts));
}

TEST(Quilt, AClientsTrainedNetworkCountsByItsLatestStagesShare) {
  const test::TinyFederation federation;
  const Experiment experiment = federation.prepare({"method.name=quilt"}, {{30, 4}, {10, 4}, {10, 4}, {10, 4}});
  const Message down = test::first_message(experiment);
  test::LoneClient client(experiment, 0);
  const auto first_weights_of = [&](size_t predictor) {
    return client.half->predictors(down, client.model).at(predictor).model.tensors().front();
  };
  const Tensor averaged = first_weights_of(1);
  const Tensor& trained = client.model.tensors().front();
  trained.add_(1);
  EXPECT_TRUE(first_weights_of(0).equal(averaged));  // It has not trained yet.

  client.handle(down);
  EXPECT_FALSE(trained.equal(averaged));
  EXPECT_TRUE(first_weights_of(0).equal(trained));

  Context later(experiment.setup, client.model, {.data = experiment.training_data(1), .stage = 1});
  client.half->handle("train", down, later);
  EXPECT_THAT(values_of(first_weights_of(0)), test::near(values_of(0.25 * trained + 0.75 * averaged)));
}

TEST(Quilt, AClientThatIsAloneWithItsArchitectureSendsNoWeights) {
  const test::TinyFederation federation;
  const Experiment experiment = federation.prepare({"method.name=quilt"});
  const auto upload_of = [&](int client) {
    return test::LoneClient(experiment, client).handle(test::first_message(experiment)).fields();
  };
  EXPECT_THAT(upload_of(0), testing::Contains(testing::Key(testing::StartsWith("cnn4/"))));  // Client 3 has cnn4 too.
  EXPECT_THAT(upload_of(1), testing::ElementsAre(testing::Key("held"), testing::Key("means")));
}

TEST(Quilt, TheSimplexHeadHasClassesFarApartAndIsNeitherTrainedNorSent) {
  const test::TinyFederation federation;
  const Experiment experiment = federation.prepare(
      {"method.name=quilt", "method.quilt.head=simplex", "method.quilt.scale=2", "model.features=4096"});
  const Message down = test::first_message(experiment);
  const Tensor& head = down[Graph::kHeadWeight];
  EXPECT_THAT(values_of(head.mm(head[0].unsqueeze(1)) / 4), test::near({1, -1 / 3.0, -1 / 3.0, -1 / 3.0}, 0.07));
  test::LoneClient client(experiment, 0);
  EXPECT_FALSE(client.handle(down).fields().contains(Graph::kHeadWeight));
  EXPECT_TRUE(client.model.named_tensors()[Graph::kHeadWeight].equal(head));
}

}  // namespace
}  // namespace medley
