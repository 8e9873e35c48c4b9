// `medley compare` and `medley report`, as a user meets them.
#include <csignal>

#include "support/process.h"

namespace medley {
namespace {

using test::mentions;
using test::Outcome;
using testing::ContainsRegex;
using testing::Not;
using Words = std::vector<std::string>;

class Compare : public testing::Test {
 protected:
  Compare() { test::write_tiny_federation(scratch); }

  static Words command(const Words& more) {
    Words words{"compare", "tiny.toml", "--out",    "all",   "--workers",
                "1",       "--set",     "rounds=1", "--set", "model.list=htcnn8-0"};
    words.insert(words.end(), more.begin(), more.end());
    return words;
  }

  Outcome compare(const Words& more, int status = 0) const {
    const Outcome outcome = test::run_medley(scratch, command(more));
    EXPECT_EQ(outcome.status, status) << outcome.err;
    return outcome;
  }

  std::string refusal_of(const Words& more) const {
    const std::string message = compare(more, 2).err;
    EXPECT_FALSE(fs::exists(scratch / "all")) << message;
    return message;
  }

  std::string file(const std::string& name) const { return test::read(scratch / "all" / name); }
  std::string split(const std::string& run) const { return file(run + "/split.safetensors"); }
  Json digest(const fs::path& run) const { return test::summary_in(scratch / run)["digest"]; }

  test::Scratch scratch;
};

TEST_F(Compare, RunsEveryMethodAndLocalOnTheSameSplits) {
  const Words asked{"--methods", "FedRE, fedgh,fedre", "--seeds", "2"};
  const std::string table = compare(asked).out;
  EXPECT_THAT(table, ContainsRegex("\nlocal +2 +[0-9.]+ ± .*\nfedre +2 .*\nfedgh +2 .*\n.majority guess. +2 "));
  EXPECT_EQ(split("local-seed1"), split("fedre-seed1"));
  EXPECT_EQ(split("local-seed2"), split("fedgh-seed2"));
  EXPECT_NE(split("local-seed1"), split("local-seed2"));
  EXPECT_THAT(file("results.tex"), mentions("\nfedgh & 2 & "));
  EXPECT_THAT(file("results.md"), mentions("\n| fedgh | 2 | "));
  EXPECT_THAT(file("report.html"), testing::AllOf(mentions("3 methods on data"), Not(mentions("\"refresh\""))));

  // Sharing the loaded data among runs changes nothing in them.
  test::run_medley(scratch, {"run", "tiny.toml", "--out", "alone", "--set", "rounds=1", "--set", "model.list=htcnn8-0",
                             "--set", "method.name=fedgh", "--set", "seed=2"});
  EXPECT_EQ(digest("alone"), digest("all/fedgh-seed2"));
  EXPECT_EQ(test::read(scratch / "alone/config.toml"), file("fedgh-seed2/config.toml"));

  EXPECT_THAT(compare({"--methods", "fedre", "--set", "train.rate=0.5"}, 2).err,
              mentions("other settings (train.rate)"));
  fs::remove_all(scratch / "data");  // Finished runs do not need it.
  EXPECT_EQ(compare(asked).out, table);
  EXPECT_EQ(test::run_medley(scratch, {"report", "all"}).out, table);
  EXPECT_EQ(test::run_medley(scratch, {"report", "all", "--format", "csv"}).out, file("results.csv"));
}

TEST_F(Compare, GivesAllMethodsTheValidationSplitThatOneNeeds) {
  EXPECT_THAT(compare({"--methods", "local,rahfl", "--set", "data.public=public", "--set",
                       "method.rahfl.pretrain_epochs=1", "--set", "scenario.corruption_rate=0.5"})
                  .out,
              mentions("corrupted %", "validation %"));
  EXPECT_EQ(split("local-seed1"), split("rahfl-seed1"));
  EXPECT_THAT(file("report.html"), mentions("rahfl also has its own default for"));
}

TEST_F(Compare, VariesAMethodsOwnKeyForThatMethodAlone) {
  const Outcome outcome =
      compare({"--methods", "fedre", "--vary", "split.alpha=0.5,10", "--vary", "method.fedre.server_rate=0.1, 0.2"});
  EXPECT_THAT(outcome.err, mentions("Run 6 of 6"));
  EXPECT_THAT(outcome.out, ContainsRegex("^split.alpha +method .*\n10 +local .*\n10 +fedre .server_rate = 0.1. +1 "));
  const std::string run = "fedre-split.alpha=10-method.fedre.server_rate=0.2-seed1";
  EXPECT_THAT(file(run + "/config.toml"), mentions("alpha = 10", "server_rate = 0.2"));
  EXPECT_EQ(split(run), split("local-split.alpha=10-seed1"));
  EXPECT_NE(split(run), split("local-split.alpha=0.5-seed1"));
}

TEST_F(Compare, AVariedValueMayBeAListOrAnyPath) {
  fs::copy(scratch / "data", scratch / "=a,<b>");
  compare({"--methods", "local", "--vary", "data.path='=a,<b>',../" + scratch.path().filename().string() + "/data",
           "--vary", R"(model.list=["htcnn8-0","htcnn8-0"])"});
  EXPECT_THAT(file("results.csv"), mentions(R"("'=a,<b>'","[""htcnn8-0"",""htcnn8-0""]",local,)"));
  EXPECT_THAT(file("report.html"), testing::AllOf(mentions("=a,&#60;b&#62;"), Not(mentions("=a,<b>"))));
  for (const Json& run : Json::parse(file("comparison.json"))["runs"].get<std::vector<Json>>()) {
    EXPECT_THAT(run["folder"].get<std::string>(), testing::MatchesRegex("[a-z0-9_.=-]+"));
  }
}

TEST_F(Compare, RefusesBadInputBeforeAnyRunStarts) {
  EXPECT_THAT(refusal_of({"--methods", "local,fedhg"}), mentions("\"fedgh\""));
  EXPECT_THAT(refusal_of({"--methods", ","}), mentions("no method"));
  EXPECT_THAT(refusal_of({"--methods", "fedre,fedavg", "--vary", R"(model.list=cnn4,["cnn4","resnet4"])"}),
              mentions("architecture"));
  EXPECT_THAT(refusal_of({"--methods", "fedre", "--best-round"}), mentions("validation"));
  EXPECT_THAT(refusal_of({"--methods", "fedre", "--vary", "rounds=1", "--vary", "rounds=2"}), mentions("twice"));
  for (const auto& [vary, cause] : {std::pair("train.rat=1,2", "--vary train.rat=1: unknown key"),
                                    {"train.rate", "KEY=V1,V2"},
                                    {"train.rate=0,1,0,5", "decimals take a point"},
                                    {"train.rate=1,", "empty"},
                                    {"seed=1,2", "--seeds"},
                                    {"method.fedprox.mu=1,2", "does not name"}}) {
    EXPECT_THAT(refusal_of({"--methods", "fedre", "--vary", vary}), mentions(cause));
  }
  for (const char* shard : {"3/2", "1", "1/0", "a/2", "/2"}) {
    EXPECT_THAT(refusal_of({"--methods", "fedre", "--shard", shard}), mentions("I/N"));
  }
  std::string many = "rounds=1";
  for (int rounds = 2; rounds <= 101; ++rounds) many += fmt::format(",{}", rounds);
  EXPECT_THAT(refusal_of({"--methods", "local", "--seeds", "1000", "--vary", many}), mentions("100,000 runs"));
  EXPECT_THAT(test::run_medley(scratch, {"report", "data"}).err, mentions("neither a run nor a comparison"));
}

TEST_F(Compare, CarriesOnPastAFailedRun) {
  const Outcome outcome = compare({"--methods", "local", "--vary", "train.rate=1e30,0.01"}, 1);
  EXPECT_THAT(outcome.err, mentions("medley: 1 run failed: local-train.rate=1e30-seed1"));
  EXPECT_THAT(outcome.out, ContainsRegex("1e30 +local +0 of 1 +- .*\n0.01 +local +1 +[0-9]"));
  EXPECT_THAT(file("report.html"), testing::AllOf(mentions("<td>failed", "diverged"), Not(mentions("\"refresh\""))));
}

TEST_F(Compare, ShardsShareAFolder) {
  const auto shard = [](const char* which) { return Words{"--methods", "fedre", "--seeds", "3", "--shard", which}; };
  EXPECT_THAT(compare(shard("1/3")).out, mentions("1 of 3", "So far 2 of 6 runs"));
  EXPECT_THAT(file("report.html"), mentions("\"refresh\""));

  test::Process second(scratch, command(shard("2/3")));
  test::Process third(scratch, command(shard("3/3")));
  test::Process third_again(scratch, command(shard("0/3")));
  int rounds_played = 0;
  for (test::Process* process : {&second, &third, &third_again}) {
    const Outcome outcome = process->finish();
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    for (size_t at = 0; (at = outcome.err.find("round 1/1", at + 1)) != std::string::npos;) ++rounds_played;
  }
  EXPECT_EQ(rounds_played, 4);
  EXPECT_THAT(file("results.md"), testing::AllOf(mentions("| local | 3 |", "| fedre | 3 |"), Not(mentions("So far"))));
}

TEST_F(Compare, GoesOnAfterAnInterruption) {
  const Words asked{"--methods", "fedre", "--set", "rounds=30"};
  test::Process first(scratch, command(asked));
  ASSERT_TRUE(first.await_error_text("round 2/30"));
  first.signal(SIGINT);
  EXPECT_EQ(first.finish().status, 130);
  EXPECT_FALSE(fs::exists(scratch / "all/fedre-seed1.failed"));
  const Outcome outcome = compare(asked);
  EXPECT_THAT(outcome.err, mentions("resuming after round"));
  EXPECT_THAT(outcome.out, ContainsRegex("\nlocal +1 .*\nfedre +1 "));
}

TEST_F(Compare, TakesUpAFolderOfTheFirstRelease) {
  const fs::path run = scratch / "all/gldp-seed1";
  fs::create_directories(run);
  fs::copy(test::source_dir() / "tests/data/run-format1", run, fs::copy_options::recursive);
  std::string config = test::read(run / "config.toml");
  config.replace(config.find("\"data\""), 6, '"' + (run / "data").string() + '"');
  scratch.write(run / "config.toml", config);
  scratch.write("old.toml", config);
  EXPECT_THAT(test::run_medley(scratch, {"report", "all"}).out, ContainsRegex("\ngldp +1 +40.00 +- "));
  EXPECT_TRUE(fs::exists(run / "report.html"));

  const Outcome outcome = test::run_medley(scratch, {"compare", "old.toml", "--methods", "gldp", "--out", "all"});
  EXPECT_THAT(outcome.err, mentions("gldp-seed1 is finished already"));
  EXPECT_THAT(outcome.out, ContainsRegex("\ngldp +1 +40.00 +[-+][0-9]"));
}

}  // namespace
}  // namespace medley
