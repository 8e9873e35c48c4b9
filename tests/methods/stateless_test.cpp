// Methods whose clients remember nothing.
#include "federation/trained.h"
#include "support/scripted.h"
#include "support/suite.h"

namespace medley {
namespace {

using test::Finished;
using test::values_of;
using testing::Each;
using testing::IsEmpty;

const Names kAlike{"method.name=fedavg", "model.group=resnet4", "train.participation=0.75"};

Manifest manifest_of(const Finished& run) { return Checkpoints(run.folder / "checkpoints").recover({}).value(); }

class Stateless : public testing::Test {
 protected:
  Finished run_keeping_clients(const Names& more) {
    Experiment experiment = federation.prepare(kAlike + more);
    experiment.method.stateless = false;
    return federation.run(experiment);
  }

  test::TinyFederation federation;
};

TEST_F(Stateless, ClientsHaveNoFilesAndGiveTheResultsOfKeptOnes) {
  const Finished kept = run_keeping_clients({});
  const Finished unkept = federation.run(kAlike, {.workers = 2});
  EXPECT_THAT(test::client_hashes(kept), testing::Contains(testing::Not(IsEmpty())));
  EXPECT_THAT(test::client_hashes(unkept), Each(IsEmpty()));
  EXPECT_EQ(manifest_of(unkept).parties[0], manifest_of(kept).parties[0]);
  EXPECT_EQ(unkept.summary["clients"], kept.summary["clients"]);
}

TEST_F(Stateless, AFolderThatHoldsClientsResumesWithoutThem) {
  const Finished begun = run_keeping_clients({"rounds=1"});
  EXPECT_THAT(test::client_hashes(begun), testing::Contains(testing::Not(IsEmpty())));
  EXPECT_EQ(federation.resume(begun.folder, 3).digest(), federation.run(kAlike).digest());
}

TEST_F(Stateless, AWrongDeclarationEndsTheRun) {
  Experiment local = federation.prepare({"method.name=local"});
  local.method.stateless = true;
  EXPECT_THROW(federation.run(local), Diverged);
  Experiment apfl = federation.prepare(kAlike + Names{"method.name=apfl"});
  apfl.method.stateless = true;
  EXPECT_THAT([&] { federation.run(apfl); }, test::refuses<RunError>("declared stateless", "alpha"));
}

TEST_F(Stateless, AnAuditGetsTheModelOfTheNextRound) {
  const Names lone{"method.name=fedprox", "split.clients=1"};
  const Experiment experiment = federation.prepare(lone + Names{"rounds=1"});
  const Finished first = federation.run(experiment);
  const RunFolder folder = RunFolder::open(first.folder);
  Trained trained = trained_predictors(experiment, folder, 0);
  train_next_round(experiment, folder, manifest_of(first), 0, trained.member);
  const Finished second = federation.run(lone + Names{"rounds=2"});
  const Trained averaged = trained_predictors(experiment, RunFolder::open(second.folder), 0);
  EXPECT_EQ(values_of(trained.member.model.tensors()[0]), values_of(averaged.predictors[0].model.tensors()[0]));
  EXPECT_NE(values_of(trained.member.model.tensors()[0]), values_of(trained.predictors[0].model.tensors()[0]));
}

}  // namespace
}  // namespace medley
