#include "federation/trained.h"
#include "support/suite.h"

namespace medley {
namespace {

using test::Finished;

const Names kQuickToLearn{"train.epochs=2", "model.features=512", "rounds=12"};
const Names kGuarded{"train.safeguard=true", "split.validation_fraction=0.2", "train.rate=0.03", "rounds=4"};

class Safeguard : public testing::Test {
 protected:
  Tensors weights_of(const Names& settings, const Finished& run, const std::string& predictor) const {
    const Experiment experiment = federation.prepare(settings);
    const Trained trained = trained_predictors(experiment, RunFolder::open(run.folder), 1);
    return std::ranges::find(trained.predictors, predictor, &Predictor::name)->model.named_tensors();
  }

  test::TinyFederation federation;
};

TEST_F(Safeguard, LeavesTheMethodAsItIsAndTrainsTheOtherModelAsLocalDoes) {
  const Names guarded = kGuarded + Names{"method.name=fedgh", "train.participation=0.75"};
  const Names local = guarded + Names{"method.name=local"};
  const Finished both = federation.run(guarded);
  const Finished plain = federation.run(guarded + Names{"train.safeguard=false"});
  EXPECT_EQ(both.summary["accuracies"]["shared_head"], plain.summary["accuracy"]);
  EXPECT_EQ(both.rounds.back()["losses"], plain.rounds.back()["losses"]);
  const Tensors alone = weights_of(guarded, both, "alone");
  for (const auto& [name, value] : weights_of(local, federation.run(local), "own_head")) {
    EXPECT_TRUE(value.equal(alone.at(name))) << name;
  }
}

TEST_F(Safeguard, KeepsTheModelThatWasTrainedAloneWhenTheFederationHarms) {
  const Finished run =
      federation.run(kGuarded + kQuickToLearn + Names{"method.name=fedgh", "method.fedgh.server_rate=1000"});
  EXPECT_LT(run.summary["accuracies"]["shared_head"], 0.7);
  EXPECT_GT(run.summary["accuracy"], 0.85);
}

TEST_F(Safeguard, KeepsTheFederationsModelWhenItHelps) {
  // Each client holds two classes and is tested on four, as its common validation set shows.
  const Finished run =
      federation.run(kGuarded + kQuickToLearn +
                     Names{"method.name=fedavg", "model.group=cnn4", "split.scheme=pathological",
                           "split.common_test=20", "split.common_validation=20", "split.validation_fraction=0"});
  EXPECT_LT(run.summary["accuracies"]["alone"], 0.7);
  EXPECT_GT(run.summary["accuracy"], 0.85);
}

TEST_F(Safeguard, GivesTheSameBitsHoweverItIsRun) {
  for (const char* method : {"method.name=gldp", "method.name=fedre"}) {
    const Names settings = kGuarded + Names{method, "train.participation=0.5"};
    const std::string digest = federation.run(settings).digest();
    EXPECT_EQ(federation.run(settings, {.workers = 2, .rebuild_clients = true}).digest(), digest);
    EXPECT_EQ(federation.resume(federation.run(settings + Names{"rounds=2"}).folder, 4).digest(), digest);
  }
}

TEST_F(Safeguard, NeedsValidationData) {
  EXPECT_TRUE(federation.prepare({"train.safeguard=true"}).setup.has_held_out);
  EXPECT_THAT([&] { federation.prepare(kGuarded + Names{"split.validation_fraction=0"}); },
              test::refuses("split.validation_fraction", "train.safeguard"));
}

}  // namespace
}  // namespace medley
