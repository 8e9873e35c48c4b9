// The figures beside accuracy, the best round, and stopping early.
#include "core/statistics.h"
#include "federation/client/evaluation.h"
#include "federation/extension.h"
#include "federation/trained.h"
#include "support/suite.h"
#include "task/classification_measures.h"

namespace medley {
namespace {

using test::Finished;
using test::refuses;

TEST(Measures, AreOfThePositiveClass) {
  const Measures measures = Measures::of({.confusion = {{{0, 0}, 81}, {{0, 1}, 9}, {{1, 0}, 4}, {{1, 1}, 6}}}, 1);
  EXPECT_DOUBLE_EQ(*measures.sensitivity, 0.6);
  EXPECT_DOUBLE_EQ(*measures.specificity, 0.9);
  EXPECT_DOUBLE_EQ(*measures.balanced_accuracy, 0.75);
  EXPECT_DOUBLE_EQ(*measures.macro_f1, (162.0 / 175 + 12.0 / 25) / 2);
  EXPECT_FALSE(measures.auc);
  EXPECT_FALSE(measures.calibration_error);
}

TEST(Measures, AClassWithoutSamplesCountsOnlyWhereItIsPredicted) {
  // Class 2 is predicted once and never true, class 3 does not occur, and one sample has no prediction.
  const Measures measures =
      Measures::of({.confusion = {{{0, 0}, 3}, {{0, 2}, 1}, {{1, 1}, 2}, {{1, 0}, 1}, {{1, kNoClass}, 1}}}, {});
  EXPECT_DOUBLE_EQ(*measures.balanced_accuracy, (0.75 + 0.5) / 2);
  EXPECT_DOUBLE_EQ(*measures.macro_f1, (0.75 + 2.0 / 3 + 0) / 3);
  EXPECT_DOUBLE_EQ(*measures.specificity, (0.75 + 1) / 2);
  EXPECT_FALSE(Measures::of({}, {}).macro_f1);
}

TEST(Measures, AucCountsATieAsHalf) {
  EXPECT_DOUBLE_EQ(*area_under_curve({{0.1, false}, {0.4, false}, {0.35, true}, {0.8, true}}), 0.75);
  EXPECT_DOUBLE_EQ(*area_under_curve({{1, false}, {1, true}, {0, false}}), 0.75);
  EXPECT_FALSE(area_under_curve({{1, true}, {0, true}}));
}

TEST(Measures, CalibrationErrorIsTheGapWithinEachBin) {
  Tally tally;
  for (const bool correct : {true, true, true, false}) tally.add_confidence(1, correct);
  Tally other;
  other.add_confidence(0.5, true);
  tally = Tally::from(tally.statistics() += other.statistics());
  EXPECT_DOUBLE_EQ(*Measures::of(tally, 1).calibration_error, (1 + 0.5) / 5);
}

class Measured : public testing::Test {
 protected:
  test::TinyFederation federation;
};

TEST_F(Measured, TheSummarysMatrixAndBinsAgreeWithItsAccuracy) {
  for (const std::string method : {"fedre", "fedproto"}) {
    const Json summary = federation.run({"method.name=" + method, "rounds=1"}).summary;
    double samples = 0;
    double correct = 0;
    for (const Json& cell : summary["confusion"]) {
      samples += cell[2].get<double>();
      if (cell[0] == cell[1]) correct += cell[2].get<double>();
    }
    double binned = 0;
    for (const Json& bin : summary["reliability"])
      binned += bin["accuracy"].get<double>() * bin["samples"].get<double>();
    EXPECT_NEAR(correct / samples, summary["accuracy"], 1e-12);
    EXPECT_NEAR(binned, correct, 1e-9);
    EXPECT_GT(summary["measures"]["auc"], 0.6);
    EXPECT_TRUE(summary["best_round"].is_null());
  }
}

TEST_F(Measured, ScoresThatCannotBeTrueAreRefused) {
  const Experiment experiment = federation.prepare({"method.name=local"});
  const auto spoilt = [&](const char* field, size_t at, int64_t value) {
    const Arrays answer =
        evaluate_client(experiment, 0, 0, {{.name = "own_head", .model = experiment.setup.initial_model(0)}});
    answer.at(field).values<int64_t>()[at] = value;
    return [&, answer] { read_counts(answer, experiment); };
  };
  EXPECT_NO_THROW(spoilt("test/correct", 0, 0)());
  EXPECT_THAT(spoilt("test/correct", 0, 1000), refuses<RunError>("test/correct", "1000"));
  EXPECT_THAT(spoilt("confusion", 0, 2), refuses<RunError>("confusion"));
  EXPECT_THAT(spoilt("confusion", 2, 4), refuses<RunError>("confusion"));
}

// The task is easy, so validation accuracy soon has nothing left to gain.
const Names kPatient{"split.validation_fraction=0.2", "train.rate=0.05", "rounds=60", "evaluate.patience=4",
                     "runtime.checkpoint_seconds=1000"};

TEST_F(Measured, ARunStopsAPatienceAfterItsBestRoundAndStaysStopped) {
  const Finished stopped = federation.run(kPatient);
  const auto best =
      std::ranges::max_element(stopped.rounds, {}, [](const Json& line) { return line["validation_accuracy"]; });
  const int round = (*best)["round"];
  EXPECT_EQ(stopped.summary["best_round"]["round"], round);
  EXPECT_EQ(stopped.summary["best_round"]["accuracy"], (*best)["accuracy"]);
  EXPECT_EQ(stopped.summary["rounds"], round + 4);
  EXPECT_EQ(stopped.summary["stopped_early"], true);
  EXPECT_EQ(federation.resume(stopped.folder, 60).summary, stopped.summary);
  EXPECT_EQ(federation.resume(federation.run(kPatient + Names{"rounds=2"}).folder, 60).digest(), stopped.digest());

  const Finished at_best = federation.run(kPatient + Names{fmt::format("rounds={}", round)});
  const Experiment experiment = federation.prepare(kPatient);
  const Trained kept = trained_predictors(experiment, RunFolder::open(stopped.folder), 0, {.best = true});
  const Trained then = trained_predictors(experiment, RunFolder::open(at_best.folder), 0);
  EXPECT_EQ(kept.round, round);
  EXPECT_TRUE(kept.member.model.tensors()[0].equal(then.member.model.tensors()[0]));

  const auto later = begin_extension(RunFolder::open(stopped.folder), {federation.scratch() / "data", 2},
                                     federation.scratch() / "later", built_in_methods());
  EXPECT_EQ(later.first.config()[options::kRounds], round + 6);
}

TEST_F(Measured, TestLabelsDoNotChooseTheBestRound) {
  const Experiment experiment = federation.prepare(kPatient + Names{"evaluate.best_by=macro_f1"});
  const auto altered = std::make_shared<Dataset>(*experiment.corpus.data);
  for (const Share& share : experiment.split.shares) {
    for (const int64_t row : share.test) altered->labels[row] = (altered->labels[row] + 1) % 4;
  }
  Corpus corpus = experiment.corpus;
  corpus.data = altered;
  const Json honest = federation.run(experiment).summary;
  const Json relabelled =
      federation.run(prepare(experiment.config(), built_in_methods(), corpus, experiment.split)).summary;
  EXPECT_EQ(relabelled["digest"], honest["digest"]);
  EXPECT_EQ(relabelled["best_round"]["round"], honest["best_round"]["round"]);
  EXPECT_NE(relabelled["best_round"]["accuracy"], honest["best_round"]["accuracy"]);
}

TEST_F(Measured, PatienceNeedsValidationData) {
  EXPECT_THAT([&] { federation.prepare({"evaluate.patience=3"}); },
              refuses("evaluate.patience", "split.validation_fraction"));
}

TEST_F(Measured, BalancedClassesCountAlikeInTheLoss) {
  // Labels count 0, 1, 2, 3, so five samples hold class 0 twice.
  const Experiment experiment = federation.prepare({"train.class_weights=balanced", "train.shuffle=false"}, {{5, 1}});
  const TrainSettings settings = TrainSettings::from(experiment.config());
  const Tensor logits = test::floats({2, 0, 0, 0}).repeat({5, 1});
  const Losses losses = for_each_batch(experiment.training_data(0), settings, {1, 0, 0, ""}, [&](const Batch& batch) {
    return objective_terms({.logits = logits}, batch, settings);
  });
  EXPECT_NEAR(losses.at(kCrossEntropy), std::log(std::exp(2) + 3) - 2.0 / 4, 1e-6);
}

}  // namespace
}  // namespace medley
