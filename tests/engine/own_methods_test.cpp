// The methods that are ours and not a paper's.
#include <cmath>

#include "scripted.h"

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
