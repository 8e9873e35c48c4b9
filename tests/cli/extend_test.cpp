// New data for a finished run.
#include "medley/random.h"
#include "support/process.h"

namespace medley {
namespace {

using test::mentions;
using test::Outcome;
using Words = std::vector<std::string>;

class Extend : public testing::Test {
 protected:
  Extend() {
    test::write_tiny_federation(scratch);
    write_images("new", 16, 4);
  }

  // Dark and light images, of the classes `first` and `first` + 1.
  void write_images(const std::string& folder, uint32_t side, char first) const {
    Stream stream(0, 0, 0, "new");
    std::string pixels;
    std::string labels;
    for (int sample = 0; sample < 160; ++sample) {
      labels += static_cast<char>(first + sample % 2);
      for (uint32_t i = 0; i < side * side; ++i)
        pixels += static_cast<char>(stream.below(40) + (sample % 2 == 0 ? 0 : 210));
    }
    scratch.write(folder + "/train-images-idx3-ubyte", test::idx({160, side, side}, pixels));
    scratch.write(folder + "/train-labels-idx1-ubyte", test::idx({160}, labels));
  }

  Json finish(Words words, const std::string& folder) const {
    words.insert(words.end(), {"--out", folder});
    const Outcome outcome = test::run_medley(scratch, words);
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    return test::summary_in(scratch / folder);
  }

  void first_run(const std::string& method) const {
    finish({"run", "tiny.toml", "--set", "method.name=" + method, "--set", "scenario.stages=2", "--set", "rounds=4",
            "--set", "data.max_classes=6"},
           "first");
  }

  std::string refusal(Words more) const {
    more.insert(more.begin(), {"extend", "first", "--out", "refused"});
    const Outcome outcome = test::run_medley(scratch, more);
    EXPECT_EQ(outcome.status, 2);
    EXPECT_FALSE(fs::exists(scratch / "refused"));
    return outcome.err;
  }

  test::Scratch scratch;
};

TEST_F(Extend, TheDefaultMethodLearnsNewClasses) {
  first_run("quilt");
  EXPECT_GT(finish({"extend", "first", "--data", "new", "--rounds", "40"}, "second")["accuracy"], 0.9);
}

TEST_F(Extend, LearnsNewClassesWithoutTheOldDataAndLeavesTheRunAlone) {
  first_run("gldp");
  fs::rename(scratch / "data", scratch / "gone");
  const std::string history = test::read(scratch / "first/metrics.jsonl");
  const Json summary = finish({"extend", "first", "--data", "new"}, "second");
  EXPECT_EQ(summary["rounds"], 4 + 2);
  EXPECT_GT(summary["accuracy"], 0.9);
  EXPECT_EQ(test::read(scratch / "first/metrics.jsonl"), history);
  EXPECT_THAT(test::read(scratch / "second/metrics.jsonl"), testing::StartsWith(history));

  // The banks came along: when the first classes return, the clients have a teacher for them.
  const Json third =
      finish({"extend", "second", "--data", "gone", "--rounds", "2", "--set", "scenario.stages=2"}, "third");
  EXPECT_GT(test::read_json_lines(scratch / "third/metrics.jsonl").at(6)["losses"]["local_prototype"], 0);
  EXPECT_EQ(third["stage_matrices"]["own_head"].size(), 2U);
}

TEST_F(Extend, TheNewRunResumesOnItsOwn) {
  first_run("fedre");
  const Json unbroken = finish({"extend", "first", "--data", "new", "--rounds", "3"}, "unbroken");
  finish({"extend", "first", "--data", "new", "--rounds", "1"}, "second");
  fs::remove_all(scratch / "first");
  EXPECT_EQ(test::run_medley(scratch, {"resume", "second", "--rounds", "7"}).status, 0);
  EXPECT_EQ(test::summary_in(scratch / "second")["digest"], unbroken["digest"]);

  fs::remove_all(scratch / "second/checkpoints");
  EXPECT_THAT(test::run_medley(scratch, {"resume", "second"}).err, mentions("lost the checkpoint of round 4"));
  EXPECT_EQ(test::read_json_lines(scratch / "second/metrics.jsonl").size(), 7U);
}

TEST_F(Extend, RefusesWhatTheModelsCannotTake) {
  first_run("gldp");
  write_images("many", 16, 5);
  write_images("large", 20, 4);
  EXPECT_THAT(refusal({"--data", "many"}), mentions("data.max_classes = 6", "room for 7"));
  EXPECT_THAT(refusal({"--data", "large"}), mentions("1×20×20", "1×16×16"));
  EXPECT_THAT(refusal({"--data", "nwe"}), mentions("does not exist", "\"new\""));
  EXPECT_THAT(refusal({"--data", "new", "--set", "model.features=8"}), mentions("model.features", "cannot change"));
  fs::remove(scratch / "first/checkpoints/round-0000004.json");
  EXPECT_THAT(refusal({"--data", "new"}), mentions("medley resume first"));
}

}  // namespace
}  // namespace medley
