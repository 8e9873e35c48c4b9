// Many clients under a memory budget.
#include "core/memory/memory.h"

#include "support/process.h"

namespace medley {
namespace {

using test::mentions;
using test::Outcome;

TEST(Sizes, ReadAsPeopleWriteThem) {
  for (const char* text : {"2GiB", "2 gib", "2G", "2Gi", "2048MiB", " 2.0 GiB "})
    EXPECT_EQ(parse_size(text), int64_t{2} << 30U) << text;
  EXPECT_EQ(parse_size("1.5GB"), 1'500'000'000);
  EXPECT_EQ(parse_size("100b"), 100);
  for (const char* text : {"", "2", "GiB", "-1G", "0G", "2GiBs", "2bb", "nanG", "1e30G", "2,5GiB"})
    EXPECT_FALSE(parse_size(text)) << text;
}

class Budgets : public testing::Test {
 protected:
  Budgets() { test::write_tiny_federation(scratch, 2000); }

  // 500 clients of 2.4 MB, ten a round.
  Outcome medley(std::vector<std::string> arguments, const test::Launch& launch = {}) const {
    if (arguments[0] != "resume") {
      arguments.insert(arguments.begin() + 1, "tiny.toml");
      for (const char* setting :
           {"split.clients=500", "split.scheme=iid", "train.participation=0.02", "model.group=htcnn8-0", "rounds=20",
            "evaluate.clients=participants", "runtime.checkpoint_seconds=1"}) {
        arguments.insert(arguments.begin() + 2, {"--set", setting});
      }
    }
    return test::run_medley(scratch, arguments, launch);
  }

  Json last_manifest(const std::string& run, int round) const {
    return Json::parse(test::read(scratch / run / fmt::format("checkpoints/round-{:07}.json", round)));
  }

  test::Scratch scratch;
};

TEST_F(Budgets, ThePeakStaysWithinOneAndTheBitsAreTheSame) {
  constexpr int64_t kBudget = int64_t{512} << 20U;
  const Outcome free = medley({"run", "--out", "free", "--set", "runtime.memory=8GiB"});
  const Outcome held = medley({"run", "--out", "held", "--set", "runtime.memory=512MiB", "--workers", "3"});
  ASSERT_EQ(free.status, 0) << free.err;
  ASSERT_EQ(held.status, 0) << held.err;
  EXPECT_EQ(test::summary_in(scratch / "held")["digest"], test::summary_in(scratch / "free")["digest"]);
  EXPECT_EQ(test::summary_in(scratch / "held")["clients"], test::summary_in(scratch / "free")["clients"]);
#if !defined(__SANITIZE_ADDRESS__)
  EXPECT_GT(free.peak_bytes, 2 * kBudget);
  EXPECT_LT(held.peak_bytes, kBudget);
#endif
}

TEST_F(Budgets, OnlyClientsThatHaveTakenPartHaveFilesAndOldOnesGo) {
  ASSERT_EQ(medley({"run", "--out", "run", "--set", "runtime.memory=320MiB", "--set", "rounds=6", "--set",
                    "split.clients=40", "--set", "train.participation=0.1", "--set", "runtime.checkpoint_seconds=0"})
                .status,
            0);
  std::set<int> drawn;
  for (const Json& line : test::read_json_lines(scratch / "run/metrics.jsonl")) {
    for (const int client : line["participants"]) drawn.insert(client);
  }
  const Json parties = last_manifest("run", 6)["parties"];
  for (int client = 0; client < 40; ++client)
    EXPECT_EQ(!parties[client + 1]["file"].get<std::string>().empty(), drawn.contains(client)) << client;

  std::set<std::string> named{"round-0000005.json", "round-0000006.json"};
  for (const int round : {5, 6}) {
    const Json manifest = last_manifest("run", round);
    for (const Json& party : manifest["parties"]) named.insert(party["file"]);
  }
  named.erase("");
  std::set<std::string> there;
  for (const auto& entry : fs::directory_iterator(scratch / "run/checkpoints")) there.insert(entry.path().filename());
  EXPECT_EQ(there, named);
  EXPECT_LE(there.size(), 2 + 2 + drawn.size() + 4);
}

TEST_F(Budgets, AFullSpillDiskLeavesTheLastCheckpoint) {
  const auto run = [&](const std::string& out, const std::string& rounds) {
    return medley({"run", "--out", out, "--set", "runtime.memory=280MiB", "--set", "split.clients=20", "--set",
                   "train.participation=0.5", "--set", "runtime.checkpoint_seconds=1000", "--set", rounds});
  };
  ASSERT_EQ(run("run", "rounds=2").status, 0);
  const Outcome full = medley({"resume", "run", "--rounds", "5"}, {.max_file_bytes = 1'000'000});
  EXPECT_EQ(full.status, 1);
  EXPECT_THAT(full.err, mentions("cannot write", "client-", "medley resume run"));
  EXPECT_EQ(test::read_json_lines(scratch / "run/metrics.jsonl").size(), 2U)
      << "it was a spill that failed, and no checkpoint";

  EXPECT_THAT(medley({"resume", "run", "--rounds", "5"}).err, mentions("resuming after round 2"));
  ASSERT_EQ(run("unbroken", "rounds=5").status, 0);
  EXPECT_EQ(test::summary_in(scratch / "run")["digest"], test::summary_in(scratch / "unbroken")["digest"]);
}

TEST_F(Budgets, ARunThatCannotFitIsRefusedBeforeItStarts) {
  const Outcome memory = medley({"run", "--out", "run", "--set", "runtime.memory=100MiB"});
  EXPECT_EQ(memory.status, 2);
  EXPECT_THAT(memory.err, mentions("runtime.memory", "needs about"));
  EXPECT_THAT(medley({"run", "--out", "run", "--set", "runtime.memory=2"}).err, mentions("with its unit"));

  // 100,000 clients of 36 MB.
  std::string labels(200'000, '\0');
  labels[0] = 1;
  scratch.write("data/train-images-idx3-ubyte", test::idx({200'000, 16, 16}, std::string(labels.size() * 256, '\0')));
  scratch.write("data/train-labels-idx1-ubyte", test::idx({200'000}, labels));
  const Outcome disk =
      medley({"run", "--out", "run", "--set", "split.clients=100000", "--set", "model.mapping=fc", "--set",
              "model.features=16384", "--set", "train.participation=1", "--set", "method.name=local"});
  EXPECT_EQ(disk.status, 2);
  EXPECT_THAT(disk.err, mentions("checkpoints need about", "TiB"));
  EXPECT_FALSE(fs::exists(scratch / "run"));
}

TEST_F(Budgets, CheckEstimatesMemoryDiskAndTime) {
  const Outcome outcome = medley({"check", "--set", "runtime.memory=512MiB"});
  EXPECT_THAT(outcome.out, mentions("of a budget of 512.0 MiB", "wait on disk", "MiB of checkpoints", "s a round"));
}

}  // namespace
}  // namespace medley
