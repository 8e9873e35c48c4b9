#include "federation/client/pretraining.h"

#include <thread>

#include "core/threads/run_context.h"
#include "federation/client/client_host.h"
#include "support/suite.h"

namespace medley {
namespace {

class SavedPretraining : public testing::TestWithParam<const char*> {
 protected:
  // It has dropout, batch norm, an optimiser with a memory, and augmentation.
  Experiment experiment_of(int epochs, const Names& more = {}) const {
    return federation.prepare(Names{"method.name=local", "model.list=mobilenetv2,resnet4", "data.limit=80",
                                    "split.scheme=iid", "train.optimizer=adam", "train.augment=reflect",
                                    "runtime.checkpoint_seconds=0", fmt::format("runtime.executor={}", GetParam()),
                                    fmt::format("train.pretrain_epochs={}", epochs)} +
                              more);
  }

  std::string weights_after(const Experiment& experiment, int client, const std::string& run) const {
    ClientHost host(experiment, {.folder = federation.scratch() / run / "checkpoints"});
    host.handle(client, wire::encode(wire::Request{.step = kPretrain}));
    Hasher hasher;
    for (const auto& [name, array] : host.state_of(client)) hasher.add(array.bytes());
    return hasher.finish();
  }

  fs::path saved(const std::string& run, int client) const {
    return federation.scratch() / run / Pretraining::kFolder / fmt::format("client-{}.state", client);
  }

  test::TinyFederation federation;
};

TEST_P(SavedPretraining, IsOneTrainingHoweverOftenItIsSaved) {
  const Experiment experiment = experiment_of(3);
  for (const int client : {0, 1}) {
    ClientState whole = ClientState::fresh(experiment, client);
    Context(experiment.setup, whole.model, {.client = client, .data = experiment.training_data(client), .round = 0})
        .train(TrainSettings::for_pretraining(experiment.config()));
    Hasher hasher;
    for (const auto& [name, array] : whole.state()) hasher.add(array.bytes());
    EXPECT_EQ(weights_after(experiment, client, "run"), hasher.finish());
  }
}

TEST_P(SavedPretraining, GoesOnFromWhereItWasStopped) {
  const Experiment experiment = experiment_of(6);
  const std::string unbroken = weights_after(experiment, 0, "unbroken");
  std::atomic<bool> stop = false;
  {
    RunContext run{.cancel = &stop};
    const RunScope scope(run);
    const std::jthread stopper([&] {
      while (!fs::exists(saved("stopped", 0))) std::this_thread::yield();
      stop = true;
    });
    EXPECT_THROW(weights_after(experiment, 0, "stopped"), Interrupted);
  }
  EXPECT_EQ(weights_after(experiment, 0, "stopped"), unbroken);

  // One that had finished trains no epoch again, which would be saved.
  const fs::file_time_type written = fs::last_write_time(saved("stopped", 0));
  EXPECT_EQ(weights_after(experiment, 0, "stopped"), unbroken);
  EXPECT_EQ(fs::last_write_time(saved("stopped", 0)), written);
}

TEST_P(SavedPretraining, BeginsAgainFromAFileThatIsDamagedOrAnotherRuns) {
  const std::string unbroken = weights_after(experiment_of(2), 1, "run");
  const std::string slower = weights_after(experiment_of(2, {"train.rate=0.0001"}), 1, "run");
  EXPECT_NE(slower, unbroken);
  fs::resize_file(saved("run", 1), 100);
  EXPECT_EQ(weights_after(experiment_of(2, {"train.rate=0.0001"}), 1, "run"), slower);
  EXPECT_FALSE(fs::exists(federation.run(experiment_of(1, {"rounds=1"})).folder / Pretraining::kFolder));
}

INSTANTIATE_TEST_SUITE_P(Executor, SavedPretraining, testing::Values("cpu", "torch"));

}  // namespace
}  // namespace medley
