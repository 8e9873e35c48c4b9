// Commons as a federation runs it.
#include <numeric>

#include "audit/audit.h"
#include "data/sources/source.h"
#include "federation/extension.h"
#include "federation/trained.h"
#include "sites/server/attendance.h"
#include "support/deployment.h"

namespace medley {
namespace {

using test::Finished;
using test::mentions;
using testing::Contains;

const Names kPooledOnly{"method.commons.own=false", "method.commons.refine=0", "method.commons.shrinkage=0.2",
                        "method.commons.temperature=5000", "method.commons.width=300"};
const Names kMasked{"privacy.secure_aggregation=true", "privacy.seeded=true"};

class Commons : public testing::Test {
 protected:
  Experiment prepared(const Names& settings) const {
    return federation.prepare(Names{"method.name=commons", "split.scheme=iid"} + settings);
  }
  Finished run(const Names& settings) { return federation.run(prepared(settings)); }

  // With some sites away for the whole of some rounds.
  Finished run(const Experiment& experiment, const std::map<int, sites::Absences>& away) {
    struct Listener : Observer {
      Names warnings;
      void warning(const std::string& text) override { warnings.push_back(text); }
    } listener;
    const RunFolder folder = RunFolder::create(federation.scratch() / fmt::format("away{}", ++runs), experiment);
    const Json summary = to_json(sites::replay(experiment, away, folder, listener));
    return {folder.path(), summary, test::read_json_lines(folder.metrics()), listener.warnings};
  }

  // What the common predictor makes of every sample.
  static Tensor probabilities(const Experiment& experiment, const Finished& finished) {
    const Message last = last_for_evaluation(experiment, RunFolder::open(finished.folder));
    const Tensor head = last["heads"][1];
    const Tensor x = experiment.setup.feature_map->features(everything(experiment), 0, experiment.scene.data->size());
    return (x.mm(head.slice(1, 0, -1).t()) + head.select(1, -1)).softmax(1);
  }

  static View everything(const Experiment& experiment) {
    Rows all(experiment.scene.data->size());
    std::iota(all.begin(), all.end(), 0);
    return {experiment.scene.data, all};
  }

  static double distance(const Tensor& a, const Tensor& b) { return (a - b).abs().max().item<double>(); }

  // The first 160 samples, dealt by `client_of` and put in stages by `stage_of`.
  Experiment dealt(const Names& settings, const auto& client_of, const auto& stage_of) const {
    Config config =
        load_config(federation.scratch() / "tiny.toml", Names{"method.name=commons"} + settings, built_in_methods());
    Corpus corpus = load_configured_data(config);
    Split split;
    for (int64_t row = 0; row < corpus.data->size(); ++row) split.stages.push_back(stage_of(row));
    for (int64_t row = 0; row < 160; ++row) {
      split.shares.resize(std::max<size_t>(split.shares.size(), client_of(row) + 1));
      split.shares[client_of(row)].train.push_back(row);
    }
    return prepare(std::move(config), built_in_methods(), std::move(corpus), std::move(split));
  }

  test::TinyFederation federation;
  int runs = 0;
};

TEST_F(Commons, GivesOnePredictorHoweverTheRowsAreDealtOrStaged) {
  const auto first = [](int64_t /*row*/) { return 0; };
  const auto four = [](int64_t row) { return row / 40; };
  // A row's class is its number modulo 4, so each of twenty sites holds one class.
  const auto skewed = [](int64_t row) { return row % 20; };
  // Narrow sums are in float64, and wide ones in float32.
  for (const bool wide : {false, true}) {
    const std::string width = wide ? "method.commons.width=600" : "method.commons.width=300";
    const double rounding = wide ? 1e-3 : 1e-5;
    SCOPED_TRACE(width);
    const auto predictor = [&](const Names& more, const auto& client_of, const auto& stage_of) {
      const Experiment experiment = dealt(kPooledOnly + Names{"rounds=4", width} + more, client_of, stage_of);
      return probabilities(experiment, federation.run(experiment));
    };
    const Tensor central = predictor({}, first, first);
    ASSERT_LT(central.max().item<double>(), 0.9999) << "certainty would hide any difference";
    ASSERT_GT(central.max().item<double>(), 0.4);

    EXPECT_LT(distance(predictor({}, skewed, first), central), rounding);
    EXPECT_LT(distance(predictor(kMasked, skewed, first), central), 1e-3);
    EXPECT_LT(distance(predictor({"scenario.stages=4"}, four, [](int64_t row) { return row % 4; }), central), rounding);
    EXPECT_LT(distance(predictor({"scenario.stages=4"}, four, [](int64_t row) { return 3 - row % 4; }), central),
              rounding);
    EXPECT_LT(distance(predictor({"train.participation=0.5", "rounds=12"}, four, first), central), rounding);
    EXPECT_GT(distance(predictor({"train.participation=0.5", "rounds=1"}, four, first), central), 1e-2);
  }
}

TEST_F(Commons, ALateSiteIsCountedOnce) {
  const Experiment experiment = prepared(kPooledOnly);
  const Finished late = run(experiment, {{1, {{3, 0}}}});
  EXPECT_EQ(late.rounds.front()["server"]["sites_in_sums"], 3);
  EXPECT_EQ(late.rounds.back()["server"]["sites_in_sums"], 4);
  const Tensor expected = probabilities(experiment, federation.run(experiment));
  EXPECT_LT(distance(probabilities(experiment, late), expected), 1e-4);
  // This one says that it is there, and is gone before its sums are asked for.
  EXPECT_LT(distance(probabilities(experiment, run(experiment, {{1, {{3, 1}}}})), expected), 1e-4);
}

TEST_F(Commons, UnderMasksALoneLatecomerGetsTheModelAndAddsNothingToIt) {
  const Finished late = run(prepared(kMasked), {{1, {{3, 0}}}});
  EXPECT_EQ(late.rounds.back()["server"]["sites_in_sums"], 3);
  EXPECT_THAT(late.warnings, Contains(mentions("1 of the sites", "only from 3 sites at once")));
  EXPECT_THAT(late.warnings, testing::Not(Contains(mentions("given up"))));
  EXPECT_GT(late.summary["clients"][3]["accuracies"]["common_prior"], 0.9);
}

TEST_F(Commons, RefiningWaitsForASiteThatIsAwayAndThenGoesOnWithoutIt) {
  const Finished finished =
      run(prepared({"rounds=5", "method.commons.refine=100"}), {{2, {{3, 0}}}, {3, {{3, 0}}}, {4, {{3, 0}}}});
  EXPECT_EQ(finished.rounds[2]["server"]["refining"], 1);
  EXPECT_EQ(finished.rounds[3]["server"]["refining"], 0);
  EXPECT_THAT(finished.warnings, Contains(mentions("without the sites that stay away: 3")));
}

TEST_F(Commons, ItsBaselinesAreTheControlAndLocalToTheSample) {
  const Names hard{"scenario.label_noise_rate=0.5", "split.validation_fraction=0.2", "split.test_fraction=0.5"};
  const Json joined = run(hard).summary["clients"];
  const Json control = run(hard + Names{"method.commons.pool=false"}).summary["clients"];
  const Json local = run(hard + Names{"method.name=local"}).summary["clients"];
  for (size_t client = 0; client < joined.size(); ++client) {
    for (const std::string evaluation_set : {"", "validation_"}) {
      EXPECT_EQ(joined[client][evaluation_set + "accuracies"]["alone"], control[client][evaluation_set + "accuracy"]);
      EXPECT_EQ(joined[client][evaluation_set + "accuracies"]["own"], local[client][evaluation_set + "accuracy"]);
    }
    const Json& pair = joined[client]["paired"]["own"];
    EXPECT_NEAR(pair["won"].get<double>() - pair["lost"].get<double>(),
                (joined[client]["accuracy"].get<double>() - local[client]["accuracy"].get<double>()) *
                    joined[client]["test_samples"].get<double>(),
                1e-9);
  }
}

TEST_F(Commons, ValidationScoresComeFromAFitThatHasNotSeenThoseRows) {
  // With labels at random, only a fit that has seen a row can get it right.
  const Json summary =
      run({"scenario.label_noise_rate=0.75", "split.validation_fraction=0.5", "method.commons.own=false",
           "method.commons.width=1000", "method.commons.shrinkage=0.001", "method.commons.temperature=1"})
          .summary;
  EXPECT_LT(summary["validation_accuracy"], 0.5);
}

TEST_F(Commons, ASiteWithPermutedLabelsKeepsItsOwnAndHarmsNobody) {
  const Json clients =
      run({"scenario.label_noise=pair", "scenario.label_noise_rate=1,0,0,0", "split.validation_fraction=0.25"})
          .summary["clients"];
  // Its test labels are not permuted, and its validation labels are.
  EXPECT_LT(clients[0]["validation_accuracies"]["common_prior"], 0.3);
  EXPECT_GT(clients[0]["validation_accuracy"], 0.85);
  for (const int client : {1, 2, 3}) EXPECT_GE(clients[client]["accuracy"], clients[client]["accuracies"]["alone"]);
}

TEST_F(Commons, ExtendAddsTheNewRowsToTheOld) {
  const Finished first = run({"rounds=2"});
  const auto [experiment, folder] =
      begin_extension(RunFolder::open(first.folder), {.data = federation.scratch() / "data", .rounds = 1},
                      federation.scratch() / "later", built_in_methods());
  Observer quiet;
  EXPECT_GT(simulate(experiment, folder, {}, quiet).scores.test.accuracy, 0.9);
  const Tensor before = last_for_evaluation(prepared({}), RunFolder::open(first.folder))["counts"];
  EXPECT_EQ(last_for_evaluation(experiment, folder)["counts"].sum().item<int>(), 2 * before.sum().item<int>());
}

TEST_F(Commons, FeaturesHaveTheSameBitsWhereverTheyAreKeptAndWhateverCameWithThem) {
  const Experiment experiment = prepared({});
  const View all = everything(experiment);
  const Tensor expected = experiment.setup.feature_map->features(all, 0, 50);
  setenv("MEDLEY_CACHE", (federation.scratch() / "cache").c_str(), 1);
  for (const auto storage : {FeatureMap::Storage::kRun, FeatureMap::Storage::kCache, FeatureMap::Storage::kCache}) {
    const FeatureMap map(experiment.setup.feature_map->model(), storage, 10'000);
    EXPECT_TRUE(map.features(all, 13, 3).equal(expected.narrow(0, 13, 3)));
    for (int pass = 0; pass < 2; ++pass) EXPECT_TRUE(map.features(all, 0, 50).equal(expected));
    // A row that a crash has torn is computed again.
    for (const auto& file : fs::directory_iterator(federation.scratch() / "cache")) {
      EXPECT_EQ(storage, FeatureMap::Storage::kCache);
      std::string bytes = test::read(file);
      bytes.replace(1000, 100, 100, '\1');
      write_atomically(file, bytes);
    }
  }
  unsetenv("MEDLEY_CACHE");
}

TEST_F(Commons, AnImageAndItsMirrorImageHaveTheSameFeatures) {
  for (const char* size : {"data.image_size=21,27", "data.image_size=16", "data.image_size=9"}) {
    const Experiment experiment = prepared({size, "model.list=linear", "method.commons.width=2500"});
    const Tensor images = read_batch(everything(experiment), Shape{0, 1, 2, 3}).inputs;
    const auto pass = experiment.setup.feature_map->model().begin({});
    const Tensor features = pass->forward(images).features;
    EXPECT_LT(distance(pass->forward(images.flip(3)).features, features), 5e-3) << size;
    EXPECT_GT(distance(pass->forward(images.flip(2)).features, features), 0.1) << size;
  }
  const Experiment sided = prepared({"method.commons.mirror=false"});
  const Tensor images = read_batch(everything(sided), Shape{3}).inputs;
  const auto pass = sided.setup.feature_map->model().begin({});
  EXPECT_GT(distance(pass->forward(images.flip(3)).features, pass->forward(images).features), 0.1);
}

TEST_F(Commons, RefusesWhatWouldSpoilItsSums) {
  for (const std::string setting : {"privacy.epsilon=8", "aggregate.rule=median", "aggregate.clip_norm=1"})
    EXPECT_THAT([&] { prepared({setting}); }, test::refuses(setting.substr(0, setting.find('=')), "exact sums"));
  EXPECT_THAT([&] { prepared({"method.commons.pool=false", "method.commons.own=false"}); }, test::refuses("no model"));
}

TEST_F(Commons, TheAuditFindsASmallSitesRowsInItsGramMatrix) {
  const Experiment experiment = prepared({"rounds=1"});
  const Json audit = audit::audit_run(experiment, RunFolder::open(federation.run(experiment).folder), {.targets = 0},
                                      [](size_t, size_t) {});
  EXPECT_THAT(audit["sent"], Contains("gram"));
  EXPECT_GT(audit["inference"]["gram"]["membership"]["auc"]["value"], 0.99);
  EXPECT_NEAR(audit["inference"]["gram"]["control"]["auc"]["value"], 0.5, 0.2);
}

TEST_F(Commons, ProvisionMasksItWhereThereAreEnoughSites) {
  GRPC_OR_SKIP();
  const auto checked = [](const Names& settings) {
    test::TinyFederation own;
    const test::Deployment deployment(own, Names{"method.name=commons"} + settings);
    return deployment.run({"join", deployment.kit(0), "--check"}).out;
  };
  EXPECT_THAT(checked({}), mentions("masked/gram", "totals over 3 or more sites"));
  EXPECT_THAT(checked({"split.clients=2"}), mentions("not masked", "almost for certain"));
  EXPECT_THAT(checked({"privacy.secure_aggregation=false"}), mentions("not masked"));
}

TEST_F(Commons, MaskedRealSitesGetTheSimulationsModel) {
  GRPC_OR_SKIP();
  test::Deployment deployment(federation, {"method.name=commons"});
  deployment.start_all();
  const Json summary = deployment.finish();
  EXPECT_EQ(summary["digest"], deployment.simulated_digest(summary, {"privacy.secure_aggregation=true"}));
}

TEST_F(Commons, APolicyThatHoldsBackSmallClassesRefusesIt) {
  GRPC_OR_SKIP();
  const test::Deployment deployment(federation, {"method.name=commons", "split.clients=2"});
  write_atomically(deployment.kit(0) / Kit::kPolicy, "min_prototype_samples = 5\n");
  EXPECT_THAT(deployment.run({"join", deployment.kit(0), "--check"}).err, mentions("no class can be held back"));
}

TEST_F(Commons, AConfigThatNamesNoMethodIsToldOfIt) {
  federation.scratch().write("bare.toml",
                             "rounds = 1\ndata.path = 'data'\nsplit.clients = 2\nmodel.list = ['linear']\n");
  const test::Outcome outcome = test::run_medley(federation.scratch(), {"run", "bare.toml"});
  EXPECT_THAT(outcome.out, mentions("quilt after round 1"));
  EXPECT_THAT(outcome.err, mentions("method.name is not set, so this is quilt", "commons"));
}

}  // namespace
}  // namespace medley
