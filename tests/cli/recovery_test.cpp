// A run folder through interruptions, full disks, damage and rivals.
#include <csignal>

#include "support/process.h"

namespace medley {
namespace {

using test::mentions;
using test::Outcome;
using test::Process;

class Recovery : public testing::Test {
 protected:
  Recovery() { test::write_tiny_federation(scratch); }

  Outcome medley(const std::vector<std::string>& arguments, const test::Launch& launch = {}) const {
    return test::run_medley(scratch, arguments, launch);
  }

  void run(const std::string& folder, size_t rounds) const {
    ASSERT_EQ(medley({"run", "tiny.toml", "--out", folder, "--set", fmt::format("rounds={}", rounds)}).status, 0);
  }

  // Resumes, expects the result of an unbroken run, and returns what was said on the way.
  std::string expect_resumable(const std::string& folder, size_t rounds) const {
    const Outcome outcome = medley({"resume", folder, "--rounds", std::to_string(rounds)});
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    run("unbroken", rounds);
    EXPECT_EQ(test::summary_in(scratch / folder)["digest"], test::summary_in(scratch / "unbroken")["digest"]);
    EXPECT_EQ(test::read_json_lines(scratch / folder / "metrics.jsonl").size(), rounds);
    return outcome.err;
  }

  std::string refusal_to_resume() const {
    const Outcome outcome = medley({"resume", "run"});
    EXPECT_EQ(outcome.status, 2);
    return outcome.err;
  }

  void replace_in(const std::string& file, const std::string& before, const std::string& after) const {
    std::string text = test::read(scratch / file);
    scratch.write(file, text.replace(text.find(before), before.size(), after));
  }

  void damage_a_client(int round) const {
    const Json manifest = Json::parse(test::read(scratch / fmt::format("run/checkpoints/round-{:07}.json", round)));
    const std::string file = "run/checkpoints/" + manifest["parties"][2]["file"].get<std::string>();
    std::string bytes = test::read(scratch / file);
    bytes.back() ^= 1;
    scratch.write(file, bytes);
  }

  test::Scratch scratch;
};

TEST_F(Recovery, CtrlCLeavesAResumableRunThatNoRivalCouldTouch) {
  Process first(scratch, {"run", "tiny.toml", "--out", "my run", "--set", "rounds=100000"});
  ASSERT_TRUE(first.await_error_text("round 2/"));
  first.signal(SIGSTOP);
  const Outcome rival = medley({"resume", "my run"});
  EXPECT_EQ(rival.status, 2);
  EXPECT_THAT(rival.err, mentions("in use"));
  first.signal(SIGINT);
  first.signal(SIGCONT);

  const Outcome outcome = first.finish();
  EXPECT_EQ(outcome.status, 130);
  EXPECT_THAT(outcome.err, mentions("medley resume 'my run'"));
  EXPECT_THAT(expect_resumable("my run", test::read_json_lines(scratch / "my run/metrics.jsonl").size() + 1),
              mentions("resuming after round"));
}

TEST_F(Recovery, AFullDiskLeavesTheLastCheckpoint) {
  run("run", 2);
  const Outcome outcome = medley({"resume", "run", "--rounds", "4"}, {.max_file_bytes = 1'000'000});
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, mentions("cannot write", "medley resume run"));
  for (const auto& entry : fs::directory_iterator(scratch / "run/checkpoints"))
    EXPECT_NE(entry.path().extension(), ".partial");
  EXPECT_THAT(expect_resumable("run", 4), mentions("resuming after round 2"));
}

TEST_F(Recovery, ADiskThatFillsBeforeTheFirstCheckpoint) {
  EXPECT_EQ(medley({"run", "tiny.toml", "--out", "run"}, {.max_file_bytes = 1000}).status, 1);
  EXPECT_FALSE(fs::exists(scratch / "run/config.toml"));
  EXPECT_EQ(medley({"run", "tiny.toml", "--out", "run"}, {.max_file_bytes = 100'000}).status, 1);
  expect_resumable("run", 3);
}

TEST_F(Recovery, NothingThatExistsIsOverwritten) {
  run("run", 1);
  const std::string summary = test::read(scratch / "run/summary.json");
  scratch.write("notes/run.json", "mine");
  for (const std::string folder : {"run", "notes", "tiny.toml"}) {
    EXPECT_EQ(medley({"run", "tiny.toml", "--out", folder}).status, 2) << folder;
  }
  EXPECT_EQ(test::read(scratch / "run/summary.json"), summary);
  EXPECT_EQ(test::read(scratch / "notes/run.json"), "mine");
  EXPECT_EQ(std::distance(fs::directory_iterator(scratch / "notes"), {}), 1);

  fs::create_directory(scratch / "empty");
  run("empty", 1);
}

TEST_F(Recovery, AFinishedRunResumesToTheSameSummary) {
  run("run", 3);
  const Json summary = test::summary_in(scratch / "run");
  fs::remove(scratch / "run/summary.json");
  EXPECT_EQ(medley({"resume", "run", "--rounds", "2"}).status, 2);
  EXPECT_EQ(medley({"resume", "run"}).status, 0);
  EXPECT_EQ(test::summary_in(scratch / "run"), summary);
  EXPECT_EQ(std::distance(fs::directory_iterator(scratch / "run/checkpoints"), {}), 2 * (1 + 5));
}

TEST_F(Recovery, ADamagedCheckpointGivesWayToTheOneBefore) {
  run("run", 3);
  damage_a_client(3);
  EXPECT_THAT(expect_resumable("run", 3), mentions("checksum", "going back to round 2"));
  EXPECT_THAT(medley({"resume", "run"}).err, mentions("resuming after round 3"));
  damage_a_client(2);
  damage_a_client(3);
  EXPECT_THAT(refusal_to_resume(), mentions("no checkpoint is whole"));
}

// Every release must open what earlier ones stored, so this folder is never written anew.
TEST_F(Recovery, AStoredRunOfFormatOneResumesAndExtends) {
  fs::copy(test::source_dir() / "tests/data/run-format1", scratch / "stored", fs::copy_options::recursive);
  const Json before = test::summary_in(scratch / "stored");
  ASSERT_EQ(medley({"resume", "stored"}).status, 0);
  const Json after = test::summary_in(scratch / "stored");
  EXPECT_EQ(after["digest"], before["digest"]);
  for (const auto& [key, value] : before.items()) EXPECT_TRUE(after.contains(key)) << key;
  EXPECT_EQ(medley({"resume", "stored", "--rounds", "3"}).status, 0);
  EXPECT_EQ(medley({"extend", "stored", "--data", "stored/data", "--out", "later"}).status, 0);
}

TEST_F(Recovery, ALaterFormatIsRefusedAndLeftAlone) {
  run("run", 2);
  replace_in("run/checkpoints/round-0000002.json", "\"format\": 2", "\"format\": 3");
  EXPECT_THAT(refusal_to_resume(), mentions("format 3", "later release"));
  EXPECT_EQ(test::read_json_lines(scratch / "run/metrics.jsonl").size(), 2U);
}

TEST_F(Recovery, ChangedSettingsOrDataAreRefusedButMovedDataIsNot) {
  run("run", 1);
  replace_in("run/config.toml", "batch = 10", "batch = 11");
  EXPECT_THAT(refusal_to_resume(), mentions("train.batch has been changed"));
  replace_in("run/config.toml", "batch = 11", "batch = 10");

  fs::copy(scratch / "data", scratch / "moved");
  replace_in("data/train-labels-idx1-ubyte", "\x01\x02\x03", "\x02\x01\x03");
  EXPECT_THAT(refusal_to_resume(), mentions("not the data that the run began with"));
  replace_in("run/config.toml", "/data\"", "/moved\"");
  EXPECT_EQ(medley({"resume", "run", "--rounds", "2"}).status, 0);
}

}  // namespace
}  // namespace medley
