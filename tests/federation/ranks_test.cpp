// Simulations over MPI, with real processes under mpirun.
#include "federation/ranks.h"

#include <csignal>
#include <fstream>

#include "support/process.h"
#include "support/suite.h"

namespace medley {
namespace {

using test::mentions;
using test::Outcome;
using test::Process;

#ifdef MEDLEY_MPIRUN
constexpr std::string_view kMpirun = MEDLEY_MPIRUN;
#else
constexpr std::string_view kMpirun;
#endif

TEST(DealByCost, GivesEachClientToTheLightestRank) {
  EXPECT_THAT(deal_by_cost({1, 7, 3, 4, 2}, 2), testing::ElementsAre(1, 0, 1, 1, 0));
  EXPECT_THAT(deal_by_cost({5, 5}, 3), testing::ElementsAre(0, 1));
}

class OnRanks : public testing::Test {
 protected:
  void SetUp() override {
    if (kMpirun.empty()) GTEST_SKIP() << "this build has no MPI";
  }

  Process start(int ranks, const Names& arguments, const std::string& program = "medley") const {
    const Names mpirun{"--allow-run-as-root",
                       "--oversubscribe",
                       "--bind-to",
                       "none",
                       "--mca",
                       "pml",
                       "ob1",
                       "--mca",
                       "btl",
                       "self,sm",
                       "-n",
                       std::to_string(ranks),
                       test::bin_dir() / program};
    const std::string path = fmt::format("PATH={}:/usr/bin:/bin", fs::path(kMpirun).parent_path().string());
    return {scratch,
            mpirun + arguments,
            {.program = std::string(kMpirun), .environment = {path, "ASAN_OPTIONS=detect_leaks=0"}}};
  }

  static std::vector<pid_t> ranks_of(const Process& mpirun) {
    std::vector<pid_t> ranks;
    for (const auto& task : fs::directory_iterator(fmt::format("/proc/{}/task", mpirun.pid()))) {
      std::ifstream children(task.path() / "children");
      for (pid_t child = 0; children >> child;) ranks.push_back(child);
    }
    return ranks;
  }

  test::TinyFederation federation;
  const test::Scratch& scratch = federation.scratch();
};

TEST_F(OnRanks, TasksThatMpiHasNotJoinedAreRefused) {
  const test::Outcome outcome =
      test::run_medley(scratch, {"run", "tiny.toml", "--out", "run"},
                       {.environment = {"PMI_SIZE=2", "PMI_RANK=0", "ASAN_OPTIONS=detect_leaks=0"}});
  EXPECT_EQ(outcome.status, 2);
  EXPECT_THAT(outcome.err, test::mentions("--mpi=pmix"));
  EXPECT_FALSE(fs::exists(scratch / "run"));
}

TEST_F(OnRanks, TheSafeguardGivesTheThreadedRunsBits) {
  test::Finished threaded = federation.run({"method.name=fedgh", "train.safeguard=true", "train.participation=0.75"});
  ASSERT_TRUE(threaded.summary["accuracies"].contains("alone"));
  const Outcome outcome = start(3, {"run", threaded.folder / "config.toml", "--out", "ranks"}).finish();
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  const Json summary = test::summary_in(scratch / "ranks");
  threaded.summary["round_seconds"] = summary["round_seconds"];
  EXPECT_EQ(summary, threaded.summary);
}

class EveryMethodOnRanks : public OnRanks, public testing::WithParamInterface<std::string> {
 protected:
  void SetUp() override {
    OnRanks::SetUp();
    if (!test::tested_thoroughly(GetParam())) GTEST_SKIP() << "only `./dev test --full` runs this method over MPI";
  }
};

TEST_P(EveryMethodOnRanks, GivesTheThreadedRunsBits) {
  test::Finished threaded = federation.run(test::suite_settings(federation, GetParam()));
  for (const int ranks : {1, 2, 3}) {
    const std::string out = fmt::format("ranks{}", ranks);
    const Outcome outcome = start(ranks, {"run", threaded.folder / "config.toml", "--out", out}).finish();
    ASSERT_EQ(outcome.status, 0) << outcome.err;
    if (ranks > 1) EXPECT_THAT(outcome.err, mentions(fmt::format("{} ranks", ranks)));
    const Json summary = test::summary_in(scratch / out);
    threaded.summary["round_seconds"] = summary["round_seconds"];
    EXPECT_EQ(summary, threaded.summary);
  }
}

TEST_P(EveryMethodOnRanks, LosesARankOfTwoAndResumesOnThreeAndThenOnNone) {
  const test::Finished begun = federation.run(test::suite_settings(federation, GetParam()) + Names{"rounds=1"});
  Process job = start(2, {"run", begun.folder / "config.toml", "--set", "rounds=100000", "--out", "killed"});
  ASSERT_TRUE(job.await_error_text("round 3/")) << job.finish().err;
  const std::vector<pid_t> ranks = ranks_of(job);
  ASSERT_EQ(ranks.size(), 2U);
  kill(ranks[GetParam().size() % 2], SIGKILL);
  EXPECT_NE(job.finish().status, 0);

  const int64_t rounds = std::ranges::count(test::read(scratch / "killed/metrics.jsonl"), '\n') + 2;
  const Outcome resumed = start(3, {"resume", "killed", "--rounds", std::to_string(rounds)}).finish();
  ASSERT_EQ(resumed.status, 0) << resumed.err;
  EXPECT_THAT(resumed.err, mentions("3 ranks", "resuming after round"));
  EXPECT_EQ(test::summary_in(scratch / "killed")["digest"], federation.resume(begun.folder, rounds).digest());
  EXPECT_EQ(federation.resume(scratch / "killed", rounds + 1).digest(),
            federation.resume(begun.folder, rounds + 1).digest());
}

INSTANTIATE_TEST_SUITE_P(Suite, EveryMethodOnRanks, test::every_method(), test::name_of_method);

TEST_F(OnRanks, BadInputIsToldOnceWithItsStatus) {
  const Outcome outcome = start(3, {"run", "tiny.toml", "--set", "train.rtae=1"}).finish();
  EXPECT_EQ(outcome.status, 2);
  EXPECT_THAT(outcome.err, mentions("train.rtae"));
  EXPECT_EQ(outcome.err.find("medley: "), outcome.err.rfind("medley: "));
}

TEST_F(OnRanks, ARunThatFailsEndsTheJob) {
  const Outcome outcome = start(2, {"run", "tiny.toml", "--set", "train.rate=1e30"}).finish();
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, mentions("diverged"));
}

TEST_F(OnRanks, AStopOnAnotherRankLeavesAResumableRun) {
  Process job = start(2, {"run", "tiny.toml", "--set", "rounds=100000", "--out", "stopped"});
  ASSERT_TRUE(job.await_error_text("round 2/")) << job.finish().err;
  kill(std::ranges::max(ranks_of(job)), SIGTERM);
  const Outcome outcome = job.finish();
  EXPECT_EQ(outcome.status, 130);
  EXPECT_THAT(outcome.err, mentions("medley resume stopped"));
  const int64_t rounds = std::ssize(test::read_json_lines(scratch / "stopped/metrics.jsonl")) + 1;
  EXPECT_EQ(federation.resume(scratch / "stopped", rounds).digest(),
            federation.run({fmt::format("rounds={}", rounds)}).digest());
}

TEST_F(OnRanks, AComparisonUsesAllRanksForEachRun) {
  const Outcome outcome = start(2, {"compare", "tiny.toml", "--methods", "fedre,local", "--out", "table"}).finish();
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(test::read(scratch / "table/local-seed1/run.log"), mentions("2 ranks"));
  EXPECT_EQ(test::summary_in(scratch / "table/local-seed1")["digest"], federation.run({"method.name=local"}).digest());
}

TEST_F(OnRanks, MoreRanksThanClientsStandIdle) {
  const Outcome outcome = start(3, {"run", "tiny.toml", "--set", "split.clients=2", "--out", "few"}).finish();
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_EQ(test::summary_in(scratch / "few")["digest"], federation.run({"split.clients=2"}).digest());
}

TEST_F(OnRanks, LettersOfAnyLengthArriveIntact) {
  std::vector<int64_t> lengths{0, 3'000'001};
  if (test::full_tests()) lengths.push_back((int64_t{1} << 31U) + 1001);  // It takes 7 GB of memory.
  for (const int64_t length : lengths) {
    EXPECT_EQ(start(2, {std::to_string(length)}, "long_letter").finish().out, "intact\n") << length;
  }
}

}  // namespace
}  // namespace medley
