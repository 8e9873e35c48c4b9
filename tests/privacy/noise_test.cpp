// Differential privacy for whole uploads.
#include "federation/extension.h"
#include "privacy/accountant.h"
#include "privacy/envelope.h"
#include "privacy/options.h"
#include "support/suite.h"
#include "support/summing.h"

namespace medley {
namespace {

using test::Finished;
using test::floats;
using test::near;
using test::refuses;
using test::values_of;

double length_of(const Tensors& fields) {
  double squares = 0;
  for (const auto& [name, values] : fields)
    squares += values.to(at::kFloat).to(at::kDouble).square().sum().item<double>();
  return std::sqrt(squares);
}

TEST(Accountant, ReleasesComposeAsOneGaussianAndCalibrationUndoesIt) {
  EXPECT_NEAR(privacy::epsilon_of(1, 2, 1e-5), 4.37718, 1e-5);
  EXPECT_DOUBLE_EQ(privacy::epsilon_of(25, 10, 1e-5), privacy::epsilon_of(1, 2, 1e-5));
  const double noise = privacy::noise_for(20, 8, 1e-5);
  EXPECT_LE(privacy::epsilon_of(20, noise, 1e-5), 8);
  EXPECT_GT(privacy::epsilon_of(20, noise * 0.9999, 1e-5), 8);
}

TEST(Envelope, HidesTheNumberOfRowsAndBoundsAnyUpload) {
  const Step step{.up = individual({prototypes("rows", {up_to(3), 2}), labels("labels", DType::kInt64, {up_to(3)})})};
  const privacy::Envelope envelope(step, 3, 10);
  const Message up{{"rows", floats({1, 2, 3, 4}, {2, 2})}, {"labels", test::integers({2, 0})}};
  const Message back = *envelope.open(Message(envelope.seal(up, {}, "")), {}, "");
  EXPECT_THAT(values_of(back["rows"]), near({3, 4, 1, 2}));
  EXPECT_THAT(values_of(back["labels"]), near({0, 2}));

  const auto one_row = [](float value) {
    return Message{{"rows", floats({value, 1}, {1, 2})}, {"labels", test::integers({1})}};
  };
  for (const Message& other : {one_row(1e30F), one_row(NAN), one_row(INFINITY), Message()}) {
    const Tensors sealed = envelope.seal(other, {}, "");
    EXPECT_EQ(sealed.at("noisy/rows").sizes().vec(), (Shape{3, 2}));
    EXPECT_LE(length_of(sealed), 10);
  }
  EXPECT_NEAR(length_of(envelope.seal(one_row(1e30F), {}, "")), 10, 1e-4);
  EXPECT_FALSE(envelope.open(Message(envelope.seal({}, {}, "")), {}, ""));
}

TEST(Envelope, ClipsTheChangeToWeightsAndWithholdsCounts) {
  const Step step{.down = {weights("w", {2})}, .up = summed({weights("w", {2}), counts("samples", {})}, "samples")};
  const privacy::Envelope envelope(step, 3, 1);
  const Message down{{"w", floats({100, 200})}};
  const Tensors sealed = envelope.seal({{"w", floats({103, 204})}, {"samples", scalar_of(int64_t{77})}}, down, "");
  EXPECT_THAT(sealed, testing::ElementsAre(testing::Key("noisy/w")));
  const Sums twice = envelope.open(Sums{2, {{"noisy/w", 2 * sealed.at("noisy/w")}}, {{"noisy/w", 2}}}, down);
  EXPECT_THAT(values_of(twice.mean("w")), near({100.6, 200.8}, 1e-4));
  EXPECT_THAT(values_of(twice.total["samples"]), near({2}));
}

class Noise : public testing::Test {
 protected:
  Finished run(const Names& settings) {
    return federation.run(Names{"method.name=summing", "model.group=resnet4", "evaluate.every=1000"} + settings);
  }

  Json spent(const Finished& finished, int client) const {
    return Json::parse(test::read(finished.folder / fmt::format("privacy/client-{}.json", client)));
  }

  // One known vector, of length 5.
  test::Summing summing{.up = individual({weights("value", {40})}), .script = [](const Context&) -> Message {
                          return {{"value", floats({3, 4}).repeat(20) / std::sqrt(20)}};
                        }};
  test::TinyFederation federation{{summing.method()}};
};

TEST_F(Noise, EveryReleasedValueHasTheSetVariance) {
  run({"privacy.noise=0.5", "privacy.clip=2.5", "privacy.seeded=true", "rounds=125",
       "runtime.checkpoint_seconds=1000"});
  ASSERT_EQ(summing.replies.size(), 500U);
  const Tensor released = zeros({500, 40});
  for (int64_t i = 0; i < 500; ++i) released[i].copy_(summing.replies[i].message["value"]);
  // Four standard errors of a deviation and of a mean.
  EXPECT_THAT(values_of(released.std(0, true)), testing::Each(testing::DoubleNear(1.25, 4 * 1.25 / std::sqrt(1000))));
  EXPECT_THAT(values_of(released.mean(0)),
              near(values_of(floats({1.5, 2}).repeat(20) / std::sqrt(20)), 4 * 1.25 / std::sqrt(500)));
  EXPECT_LT(std::abs((released[0] * released[4]).mean().item<double>()), 1)
      << "a client's noise is drawn anew in each round";
}

TEST_F(Noise, TheServerAddsItOnceToASumAndEachSiteOnceToItsPart) {
  summing.up = summed({weights("value", {20'000})});
  summing.script = [](const Context&) -> Message { return {{"value", zeros({20'000})}}; };
  run({"privacy.noise=3", "rounds=1"});
  run({"privacy.noise=3", "rounds=1", "privacy.noise_at=server"});
  run({"privacy.noise=3", "rounds=1", "privacy.noise_at=server", "privacy.secure_aggregation=true"});
  const auto deviation = [&](size_t i) { return summing.sums.at(i).total["value"].std().item<double>(); };
  EXPECT_THAT((std::vector{deviation(0) / 2, deviation(1), deviation(2)}),
              near({3, 3, 3}, 0.12));  // eight standard errors
}

TEST_F(Noise, ComesFromTheSystemUnlessItIsSeeded) {
  const auto digest = [&](const char* seeded) {
    return federation.run({"privacy.noise=0.01", "rounds=2", seeded}).digest();
  };
  EXPECT_NE(digest("privacy.seeded=false"), digest("privacy.seeded=false"));
  EXPECT_EQ(digest("privacy.seeded=true"), digest("privacy.seeded=true"));
}

TEST_F(Noise, ASpentBudgetSendsNothingAndEndsTheRun) {
  const Finished finished = run({"privacy.epsilon=2", "privacy.releases=3", "rounds=10"});
  EXPECT_EQ(summing.replies.size(), 3U * 4);
  EXPECT_EQ(finished.rounds.back()["scalars_up"], 0);
  EXPECT_THAT(finished.rounds.back()["left_out"][0]["reason"].get<std::string>(), test::mentions("budget is spent"));
  EXPECT_EQ(finished.summary["rounds"], 4);
  EXPECT_THAT(finished.summary["privacy"]["epsilon"].get<double>(), testing::AllOf(testing::Le(2), testing::Gt(1.999)));
  EXPECT_THAT([&] { federation.resume(finished.folder, 20); }, refuses("spent its privacy budget"));
}

TEST_F(Noise, WhatWasSpentSurvivesTheLossOfItsRound) {
  const Finished begun = run({"privacy.epsilon=2", "privacy.releases=4", "rounds=2"});
  fs::remove(begun.folder / "checkpoints/round-0000002.json");  // as after a crash before it was committed
  const Finished resumed = federation.resume(begun.folder, 4);
  EXPECT_EQ(summing.replies.size(), 4U * 4) << "round 2 was sent twice, so round 4 was not sent";
  EXPECT_EQ(resumed.rounds.back()["empty"], true);
  EXPECT_EQ(spent(resumed, 3)["releases"], 4);
}

TEST_F(Noise, WhatWasSpentGoesWithARunThatIsExtended) {
  const auto extended = [&](const fs::path& run, const char* out) {
    const auto [experiment, folder] = begin_extension(RunFolder::open(run), {federation.scratch() / "data", 1},
                                                      federation.scratch() / out, built_in_methods());
    Observer quiet;
    return simulate(experiment, folder, {}, quiet);
  };
  const Finished begun = federation.run({"privacy.epsilon=2", "privacy.releases=3", "rounds=2"});
  EXPECT_NEAR(extended(begun.folder, "second").privacy->epsilon, 2, 1e-4);
  EXPECT_THAT([&] { extended(federation.scratch() / "second", "third"); }, refuses("spent its privacy budget"));
  EXPECT_FALSE(fs::exists(federation.scratch() / "third"));
}

TEST_F(Noise, SettingsThatCannotBeKeptAreRefused) {
  const auto preparing = [&](const Names& settings) { return [this, settings] { federation.prepare(settings); }; };
  EXPECT_THAT(preparing({"privacy.epsilon=0"}), refuses("privacy.epsilon"));
  EXPECT_THAT(preparing({"privacy.epsilon=1", "privacy.delta=1"}), refuses("privacy.delta"));
  EXPECT_THAT(preparing({"privacy.epsilon=1", "privacy.noise=1"}), refuses("a single upload"));
  EXPECT_THAT(preparing({"privacy.clip=3"}), refuses("adds none"));
  EXPECT_THAT(preparing({"privacy.epsilon=1", "privacy.noise_at=server"}), refuses("fedre", "each site's own upload"));
  EXPECT_THAT(preparing({"privacy.epsilon=1", "method.fedre.upload=all"}), refuses("a row for each sample"));
  EXPECT_THAT(preparing({"privacy.epsilon=1", "evaluate.patience=2", "split.validation_fraction=0.1"}),
              refuses("not covered"));
}

class EveryMethodWithNoise : public testing::TestWithParam<std::string> {
 protected:
  test::TinyFederation federation;
};

TEST_P(EveryMethodWithNoise, SendsNothingElseAndRepeatsWhenSeeded) {
  const Names settings =
      test::suite_settings(federation, GetParam()) + Names{"privacy.noise=0.02", "privacy.seeded=true", "rounds=2"};
  if (federation.prepare(test::suite_settings(federation, GetParam())).method.exact_sums) {
    EXPECT_THAT([&] { federation.prepare(settings); }, test::refuses("privacy.noise", "exact sums"));
    return;
  }
  for (const Step& step : federation.prepare(settings).protocol.steps) {
    EXPECT_THAT(step.losses, testing::IsEmpty()) << step.name;
    for (const Field& field : step.up.schema) EXPECT_THAT(field.name, testing::StartsWith("noisy/"));
  }
  const Finished finished = federation.run(settings);
  EXPECT_EQ(finished.rounds.back()["empty"], false);
  EXPECT_THAT(finished.rounds.back()["left_out"], testing::IsEmpty());
  EXPECT_EQ(finished.summary["privacy"]["epsilon"] > 0, GetParam() != "local");
  EXPECT_EQ(federation.run(settings, {.workers = 2, .rebuild_clients = true}).digest(), finished.digest());
}

INSTANTIATE_TEST_SUITE_P(Suite, EveryMethodWithNoise, test::every_method(), test::name_of_method);

TEST_F(Noise, SoLittleOfItLeavesAMethodAsItWas) {
  for (const std::string method : {"fedre", "fedgh", "fedproto"}) {
    const Names plain{"method.name=" + method, "rounds=4"};
    EXPECT_NEAR(federation.run(plain + Names{"privacy.noise=0.0001", "privacy.clip=40", "privacy.seeded=true"})
                    .summary["measures"]["auc"],
                federation.run(plain).summary["measures"]["auc"], 0.03)
        << method;
  }
}

}  // namespace
}  // namespace medley
