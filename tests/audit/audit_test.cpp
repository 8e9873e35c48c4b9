#include "audit/audit.h"

#include "audit/disentangling.h"
#include "audit/reconstruction.h"
#include "audit/roc.h"
#include "support/process.h"
#include "support/suite.h"

namespace medley {
namespace {

using test::floats;
using test::mentions;

// fedre.md, check 5.
TEST(Likeness, IsTakenImageByImage) {
  const audit::Likeness likeness =
      audit::Likeness::of(floats({0, 0}, {1, 1, 2}), floats({25.5, 25.5, 255, 255}, {2, 1, 1, 2}));
  EXPECT_NEAR(likeness.best_psnr, 20, 1e-6);
  EXPECT_NEAR(likeness.psnr, 10, 1e-6);
  EXPECT_NEAR(likeness.mse, (650.25 + 65025) / 2, 1e-6);
}

TEST(Roc, TheRateOfFindsIsAtNoMoreThanTheFalseAlarmsAllowed) {
  audit::Scored scored{.positives = {50, 197, 197.5, 300}};
  for (int i = 0; i < 200; ++i) scored.negatives.push_back(i);
  EXPECT_DOUBLE_EQ(audit::true_positive_rate(scored, 0.01), 0.5);
  const Json auc = audit::roc_figures(scored, {1, 0, 0, ""})["auc"];
  EXPECT_DOUBLE_EQ(auc["value"], (50.5 + 197.5 + 198 + 200) / 800);
  EXPECT_LT(auc["low"], 0.7);
  EXPECT_GT(auc["high"], 0.95);
}

TEST(Disentangling, EnoughRoundsGiveFixedPrototypesAway) {
  const Tensor prototypes = floats({1, 0, 5, 2, -3, 4}, {3, 2});
  const Tensor weights = floats({0.7, 0.2, 0.1, 0.1, 0.8, 0.1, 0.2, 0.2, 0.6}, {3, 3});
  EXPECT_THAT(test::values_of(audit::solve_prototypes(weights.mm(prototypes), weights)),
              test::near(test::values_of(prototypes), 0.08));
}

class Audit : public testing::Test {
 protected:
  // Smooth random blobs with random labels: there is nothing to learn but the samples themselves.
  void write_blobs() const {
    constexpr uint32_t kSamples = 1200;
    Stream stream(0, 0, 0, "blobs");
    std::string pixels;
    std::string labels;
    for (uint32_t sample = 0; sample < kSamples; ++sample) {
      labels += static_cast<char>(stream.below(4));
      std::array<char, 16> patches{};
      for (char& patch : patches) patch = static_cast<char>(stream.below(256));
      for (int pixel = 0; pixel < 256; ++pixel) pixels += patches[pixel / 64 * 4 + pixel % 16 / 4];
    }
    federation.scratch().write("data/train-images-idx3-ubyte", test::idx({kSamples, 16, 16}, pixels));
    federation.scratch().write("data/train-labels-idx1-ubyte", test::idx({kSamples}, labels));
  }

  Json audit_of(const Names& settings, const audit::Effort& effort) {
    const Experiment experiment = federation.prepare(
        Names{"model.group=cnn4", "model.features=128", "split.scheme=iid", "split.test_fraction=0.5"} + settings);
    return audit::audit_run(experiment, RunFolder::open(federation.run(experiment).folder), effort,
                            [](size_t, size_t) {});
  }

  test::TinyFederation federation;
};

const Names kOverfitted{"method.name=local",    "rounds=1",         "train.epochs=40",
                        "train.optimizer=adam", "train.rate=0.002", "train.batch=25"};

TEST_F(Audit, FindsAnOverfittedModelWhileItsControlScoresChance) {
  write_blobs();
  const Json found = audit_of(kOverfitted, {.targets = 0})["inference"];
  EXPECT_GT(found["weights"]["membership"]["auc"]["low"], 0.75);
  EXPECT_GT(found["prototypes"]["membership"]["auc"]["low"], 0.6);
  for (const auto& [kind, figures] : found.items()) EXPECT_NEAR(figures["control"]["auc"]["value"], 0.5, 0.06) << kind;
}

TEST_F(Audit, NoiseHidesTheSameModelsWeights) {
  write_blobs();
  const Json found = audit_of(kOverfitted + Names{"privacy.epsilon=1"}, {.targets = 0})["inference"];
  EXPECT_NEAR(found["weights"]["membership"]["auc"]["value"], 0.5, 0.06);
}

TEST_F(Audit, RebuildsImagesFromRawRepresentationsAndNotFromMixtures) {
  const Names fashion{"data.path=" + (test::source_dir() / "data/fashion-sample").string(), "data.limit=2000",
                      "model.features=512", "method.name=local", "rounds=1"};
  const Json found = audit_of(fashion, {.clients = 1, .targets = 2, .steps = 150})["reconstruction"];
  const auto gain = [&](const char* target, const char* attack) {
    return found[target][attack]["psnr"].get<double>() - found[target]["mean_image"]["psnr"].get<double>();
  };
  for (const char* attack : {"deep_image_prior", "decoder"}) {
    EXPECT_GT(gain("representation", attack), 1.5) << attack;
    EXPECT_LT(gain("entangled", attack), 1) << attack;
  }
}

TEST_F(Audit, SkipsReconstructionOfATableAndSaysSo) {
  const test::Scratch& scratch = federation.scratch();
  std::string table = "a,b,label\n";
  for (int row = 0; row < 200; ++row)
    table += fmt::format("{}.5,{}.25,{}\n", row % 17, row % 13, row % 2 == 0 ? "ill" : "well");
  scratch.write("table.csv", table);
  scratch.write(
      "table.toml",
      "rounds = 1\n[data]\npath = 'table.csv'\nsurvey = false\n[split]\nclients = 3\n[privacy]\nepsilon = 5\n");
  ASSERT_EQ(test::run_medley(scratch, {"run", "table.toml", "--out", "run"}).status, 0);
  EXPECT_THAT(test::run_medley(scratch, {"audit", "run"}).out,
              mentions("skipped, since the data is not images", "control's AUC"));
}

TEST_F(Audit, TheCommandAddsItsFindingsToTheReport) {
  const test::Scratch& scratch = federation.scratch();
  const fs::path run = federation.run({"split.alpha=0.2", "data.public=" + (scratch / "public").string()}).folder;
  const std::string digest = test::summary_in(run)["digest"];
  const test::Outcome outcome = test::run_medley(scratch, {"audit", run, "--steps", "3"});
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(outcome.out, mentions("assumed to know", "This method sends an entangled representation",
                                    "Deep Image Prior", "predictions on the public set"));
  EXPECT_THAT(test::read(run / "report.html"), mentions("assumed to know", "From a prototype", "data:image/png"));
  const Json found = Json::parse(test::read(run / "audit/audit.json"));
  EXPECT_EQ(found["inference"]["entangled"]["classes"]["auc"]["value"], 1.0);
  EXPECT_GT(found["solved_prototypes"].back()["cosine"], found["solved_prototypes"].front()["cosine"]);
  EXPECT_EQ(federation.resume(run, 3).digest(), digest);

  fs::remove(run / "summary.json");
  EXPECT_THAT(test::run_medley(scratch, {"audit", run}).err, mentions("has not finished", "medley resume"));
}

}  // namespace
}  // namespace medley
