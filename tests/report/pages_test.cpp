// Reports of run folders that are made up here, so that every figure in them can be checked on paper.
#include "report/comparison/comparison_report.h"
#include "report/comparison/comparison_tables.h"
#include "report/comparison/comparison_verdict.h"
#include "report/run/run_report.h"
#include "support/files.h"

namespace medley::report {
namespace {

using test::mentions;
using testing::ContainsRegex;
using testing::Not;

struct MadeUp {
  std::string method = "fedre";
  int seed = 1;
  double accuracy = 0.8;
  double guess = 0.5;
  int rounds = 2;
  int clients = 2;
  int classes = 2;
  std::string split = "same";
  Json more = Json::object();  ///< Further keys of the summary.
};

class Pages : public testing::Test {
 protected:
  // Client 0 is 10 points above the run's accuracy in every method but Local.
  fs::path write(const MadeUp& run) const {
    const fs::path folder = fmt::format("{}-seed{}", run.method, run.seed);
    scratch.write(folder / "config.toml",
                  fmt::format("seed = {}\nrounds = {}\ndata.path = 'a/heart'\nmethod.name = '{}'", run.seed, run.rounds,
                              run.method));
    Json origin{{"format", 1}, {"classes", run.classes}, {"split_sha256", run.split}};
    Json summary{{"format", 1}, {"rounds", run.rounds}, {"accuracy", run.accuracy}, {"majority_accuracy", run.guess}};
    for (int id = 0; id < run.clients; ++id) {
      origin["clients"].push_back({{"name", fmt::format("site {}", id)}, {"class_counts", {{id % run.classes, 5}}}});
      summary["clients"].push_back({{"id", id},
                                    {"test_samples", 50},
                                    {"accuracy", run.accuracy + (id == 0 && run.method != "local" ? 0.1 : 0)}});
    }
    for (int label = 0; label < run.classes; ++label) summary["confusion"].push_back({label, label / 2, 3});
    summary.update(run.more);
    std::string lines;
    for (int round = 1; round <= run.rounds; ++round) {
      lines += fmt::format(R"({{"seconds":1.5,"accuracy":{},"bytes_up":1024,"bytes_down":512}})"
                           "\n",
                           run.accuracy * round / run.rounds);
    }
    scratch.write(folder / "run.json", origin.dump());
    scratch.write(folder / "metrics.jsonl", lines);
    scratch.write(folder / "summary.json", summary.dump());
    return scratch / folder;
  }

  void write_seeds(const std::string& method, const std::vector<double>& accuracies, double guess = 0.5) const {
    int seed = 0;
    for (const double accuracy : accuracies) write({method, ++seed, accuracy, guess});
  }

  static std::string page_of(const fs::path& run) {
    write_run_report(run);
    return test::read(run / kReportFile);
  }

  Comparison comparison(const Basis& basis = {}) const { return read_comparison(scratch.path(), basis); }

  std::string verdict(const Basis& basis = {}) const {
    const Verdict said = comparison_verdict(comparison(basis));
    return fmt::format("{}\n{}", said.headline, fmt::join(said.reasons, "\n"));
  }

  test::Scratch scratch;
};

TEST_F(Pages, ARunIsHeldAgainstTheMajorityGuessAndItsSampleSize) {
  EXPECT_THAT(page_of(write({})), mentions("80.0% accuracy in 2 rounds, 30.0 points above the majority guess",
                                           "With 100 test samples", "71.1% to 86.7%", "80.0% (site 1) to 90.0%"));
  EXPECT_THAT(page_of(write({.guess = 0.78})), mentions("not clearly above"));
  EXPECT_THAT(page_of(write({.guess = 0.8})), mentions("no better than the majority guess"));
  EXPECT_THAT(page_of(write({.more = {{"accuracy", nullptr}}})), mentions("no test data"));
}

TEST_F(Pages, APageReloadsItselfUntilTheRunHasEnded) {
  const auto reloads = mentions("http-equiv=\"refresh\"");
  const fs::path run = write({});
  EXPECT_THAT(page_of(run), Not(reloads));
  scratch.write(run / "config.toml", "rounds = 5\nmethod.name = 'fedre'");  // as `resume --rounds 5` leaves it
  EXPECT_THAT(page_of(run), testing::AllOf(reloads, mentions("has done 2 of 5 rounds")));
  fs::remove(run / "metrics.jsonl");
  EXPECT_THAT(page_of(run), testing::AllOf(reloads, mentions("not finished its first round")));

  write({.more = {{"stopped_early", true}}});
  scratch.write(run / "config.toml", "rounds = 5\nmethod.name = 'fedre'");
  EXPECT_THAT(page_of(run), testing::AllOf(Not(reloads), mentions("stopped early")));
}

TEST_F(Pages, AFolderOfTheFirstReleaseGetsAPage) {
  fs::copy(test::source_dir() / "tests/data/run-format1", scratch / "old", fs::copy_options::recursive);
  EXPECT_THAT(page_of(scratch / "old"), mentions("gldp reached 40.0%", "With 10 test samples", "Stage matrix",
                                                 "Forgetting: 100.0 points", "nearest_global"));
}

TEST_F(Pages, ADamagedRunIsNamedAndDoesNotHideTheOthers) {
  write_seeds("local", {0.7, 0.7});
  const fs::path run = write({.more = {{"clients", {{{"id", "x"}, {"accuracy", 1}}}}}});
  EXPECT_THAT([&] { write_run_report(run); }, test::refuses(run.string(), "damaged"));
  EXPECT_THAT(results_as(comparison(), "table"), mentions("1 run failed", "fedre-seed1", "70.00 ± 0.00"));
  scratch.write(run / "config.toml", "");
  EXPECT_THAT([&] { write_run_report(run); }, test::refuses("config.toml", "lacks rounds"));
  scratch.write("comparison.json", R"({"format":1,"runs":[{"folder":"../x","method":"a","varied":{},)"
                                   R"("varied_in_method":{},"seed":1,"checked":""}]})");
  EXPECT_THAT([&] { comparison(); }, test::refuses("comparison.json", "../x"));
}

TEST_F(Pages, TheyStaySmallWhateverTheRunsSize) {
  for (const char* method : {"local", "fedre"}) {
    const fs::path run = write({.method = method, .rounds = 100'000, .clients = 10'000, .classes = 1000});
    EXPECT_THAT(page_of(run), testing::AllOf(mentions("10,000 clients", "Of 1,000 classes", "100,000 rounds"),
                                             testing::SizeIs(testing::Lt(100'000))));
  }
  write_comparison_report(scratch.path(), {});
  EXPECT_LT(fs::file_size(scratch / kReportFile), 100'000U);
  EXPECT_THAT(test::read(scratch / "clients.csv"), mentions("\nfedre,9999,site 9999,accuracy,0.8,1,0,,\n"));
}

TEST_F(Pages, TheDifferenceFromLocalIsPairedBySeed) {
  write_seeds("local", {0.6, 0.7, 0.8});
  write_seeds("fedre", {0.62, 0.73, 0.84});
  // The differences are 2, 3 and 4 points. Their interval is 3 ± 4.303 / √3, although the two means' intervals overlap
  // widely.
  const std::string table = results_as(comparison(), "table");
  EXPECT_THAT(table,
              ContainsRegex("\nlocal +3 +70.00 ± 10.00 .*\nfedre +3 +73.00 ± 11.00 +.3.00 ± 1.00 .* 3.0 KiB +1.50\n"
                            ".majority guess. +3 +50.00"));
  EXPECT_THAT(results_as(comparison(), "csv"), ContainsRegex("\nfedre,accuracy,last,3,0.73,.*,0.11,3,0.03,0.00515"));
  EXPECT_THAT(verdict(), mentions("Joining helped: fedre beats training alone by 3.0 points", "+0.5 and +5.5",
                                  "2 of 2 clients come out ahead, 2 of them clearly"));
  EXPECT_NEAR(client_differences(comparison().groups[0].arms[1], comparison().groups[0].arms[0])[0].mean, 0.13, 1e-9);

  write({.seed = 3, .accuracy = 0.84, .split = "other"});
  EXPECT_THAT(results_as(comparison(), "table"), mentions("+2.50 ± 0.71", "different data or splits"));
}

TEST_F(Pages, TheVerdictClaimsNoMoreThanTheSeedsShow) {
  write_seeds("local", {0.7});
  write_seeds("fedre", {0.8});
  EXPECT_THAT(verdict(), mentions("10.0 points ahead of training alone, but on one seed only"));
  write_seeds("local", {0.7, 0.7, 0.7});
  write_seeds("fedre", {0.8, 0.65, 0.75});
  EXPECT_THAT(verdict(), mentions("No method clearly beats", "may be noise"));
  write_seeds("fedgh", {0.71, 0.711, 0.712});
  EXPECT_THAT(verdict(), mentions("fedgh beats", "best of 2", "Within noise of training alone: fedre"));
  write_seeds("fedgh", {0.6, 0.6, 0.61});
  write_seeds("fedre", {0.5, 0.5, 0.51});
  EXPECT_THAT(verdict(), mentions("training alone beats every method", "The largest loss is 9.7 points, for site 1"));
  write_seeds("fedre", {0.8, 0.8, 0.81}, 0.9);
  EXPECT_THAT(verdict(), mentions("But fedre is no more accurate than the majority guess"));
}

TEST_F(Pages, AnotherMeasureOrTheBestRoundCanDecide) {
  for (const int seed : {1, 2}) {
    const auto keys = [](double error, double best) {
      return Json{{"measures", {{"calibration_error", error}}}, {"best_round", {{"accuracy", best}}}};
    };
    write({.method = "local", .seed = seed, .more = keys(0.1, 0.9)});
    write({.seed = seed, .more = keys(0.05, 0.85)});
  }
  const Basis calibration{measure_named("calibration_error")};
  EXPECT_THAT(verdict(calibration), mentions("fedre beats training alone by 5.0 points of calibration error"));
  EXPECT_THAT(results_as(comparison(calibration), "markdown"),
              mentions("| fedre | 2 | 5.00 ± 0.00 | -5.00 ± 0.00 | 80.00", "| (majority guess) | 2 |  |  | 50.00"));
  EXPECT_THAT(verdict({.best_round = true}),
              mentions("training alone beats fedre", "90.0% alone, and 85.0% with fedre"));
  EXPECT_THAT(verdict({measure_named("auc")}), mentions("No run has recorded its AUC"));
}

}  // namespace
}  // namespace medley::report
