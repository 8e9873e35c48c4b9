// GLDP, its baselines, and the metrics of stages.
#include "methods/gldp/gldp.h"

#include <ATen/ops/cross_entropy_loss.h>

#include <set>

#include "federation/checkpoint/checkpoints.h"
#include "federation/server/coordinator.h"
#include "federation/server/forgetting.h"
#include "support/federation.h"

namespace medley {
namespace {

using test::Finished;
using test::floats;
using test::integers;
using test::near;
using test::values_of;

Tensor same(const Tensor& features) { return features; }

// Of two features, with a class for each flag.
Bank bank(const std::vector<float>& values, const std::vector<int64_t>& known) {
  return {floats(values, {-1, 2}), integers(known) > 0};
}

// gldp.md, check 2.
TEST(Gldp, ABankWeighsTheOldValueByBeta) {
  ClassMeans fresh(4, 2);
  fresh.add(floats({1, 0, 3, 4, 8, 8}, {3, 2}), integers({0, 0, 2}));
  const Bank folded = bank({6, -2, 7, 7, 0, 0, 0, 0}, {1, 1, 0, 0}).folded({fresh.means(), fresh.held()}, 0.75);
  EXPECT_THAT(values_of(folded.prototypes), near({5, -1, 7, 7, 8, 8, 0, 0}));
  EXPECT_THAT(values_of(folded.known), near({1, 1, 1, 0}));
}

TEST(Gldp, SamplesGoToTheNearestOfTheirClasssPrototypesOnceAllAreKnown) {
  const Bank two_each = bank({0, 0, 4, 0, 9, 9, 0, 0}, {1, 1, 1, 0});
  const Tensor features = floats({3, 0, 9, 9, 9, 9, 9, 9, 1, 0}, {5, 2});
  EXPECT_THAT(values_of(gldp::rows_for(features, integers({0, 0, 1, 1, 0}), two_each, 2)), near({1, 1, 2, 3, 0}));

  const test::TinyFederation federation;
  const Experiment experiment = federation.prepare({"method.name=gldp"});
  const Predictor rule = gldp::nearest_in(two_each, 2, "", {.model = experiment.setup.initial_model(0)});
  EXPECT_THAT(values_of(rule.decide({.features = features})), near({0, 1, 1, 1, 0}));
}

TEST(Gldp, LearnsWithSeveralPrototypesForEachClass) {
  test::TinyFederation federation;
  for (const char* rule : {"aggregate.rule=mean", "aggregate.rule=median"}) {
    const Finished run = federation.run({"method.name=gldp", "model.group=cnn4", "split.scheme=iid", "rounds=6",
                                         "method.gldp.prototypes=3", "train.participation=0.5", rule});
    EXPECT_GT(run.summary["accuracies"]["nearest_global"], 0.8) << rule;
  }
}

// Check 3. The second class is in no bank, and the third is not in the batch.
TEST(Gldp, TheLossesGiveTheWorkedValues) {
  const Tensor features = floats({1, -1, -1, 1, 9, 9}, {3, 2}).requires_grad_();
  const Tensor labels = integers({0, 0, 1});
  const Tensor temporal = gldp::temporal_loss(features, labels, bank({std::log(3.0F), 0, 0, 0, 5, 1}, {1, 0, 1}), same);
  const Bank global = bank({1, 3, 0, 0, 5, 1}, {1, 0, 1});
  EXPECT_NEAR(temporal.item<double>(), 0.130812, 1e-5);
  EXPECT_NEAR(gldp::global_loss(features, labels, global, true).item<double>(), 5, 1e-5);
  EXPECT_NEAR(gldp::global_loss(features, labels, global, false).item<double>(), (16 + 8) / 4.0, 1e-5);
  EXPECT_NEAR(
      total_of({{"", temporal, 0.25}, {"", gldp::global_loss(features, labels, global, true), 0.75}}).item<double>(),
      3.782703, 1e-5);
  temporal.backward();
  EXPECT_THAT(values_of(features.grad()), near({-0.125, 0.125, -0.125, 0.125, 0, 0}));

  EXPECT_EQ(gldp::temporal_loss(features, labels, Bank(3, 2), same).item<double>(), 0);
  for (const bool by_class : {true, false})
    EXPECT_EQ(gldp::global_loss(features, labels, Bank(3, 2), by_class).item<double>(), 0);
}

// Check 4.
TEST(Forgetting, IsTheFallFromTheBestEarlierAccuracy) {
  const StageMatrix three{{0.9}, {0.7, 0.8}, {0.6, 0.75, 0.85}};
  EXPECT_NEAR(*forgetting(three), 0.175, 1e-9);
  EXPECT_EQ(forgetting(StageMatrix{{0.9}}), 0);
  EXPECT_NEAR(*forgetting(StageMatrix{{0.5}, {0.7, std::nullopt}, {0.6, std::nullopt, 0.1}}), 0.1, 1e-9);

  const std::vector<StageMatrix> clients{three, {{0.5}, {0.4, 1.0}}, three, {{0.1}}};
  EXPECT_NEAR(*forgetting(clients), (2 * 0.175 + 0.1) / 3, 1e-9);
  EXPECT_NEAR(*mean_of(clients)[0][0], 0.6, 1e-9);
  EXPECT_EQ(mean_of(clients)[2], three[2]);
}

class GldpRounds : public testing::Test {
 protected:
  Finished run(const std::string& method, const Names& more = {}) {
    Names all{"method.name=" + method, "scenario.stages=2", "scenario.classes_per_task=3", "rounds=4"};
    all.insert(all.end(), more.begin(), more.end());
    return federation.run(all);
  }

  // Party 0 is the server.
  static Tensors saved(const Finished& run, int party) {
    Checkpoints checkpoints(run.folder / "checkpoints");
    return Message(checkpoints.read(checkpoints.recover({})->parties[party])).fields();
  }

  static Tensors state_of(Client& client) {
    State state = State::saving();
    client.state(state);
    return Message(state.arrays()).fields();
  }

  // One client of `cnn4` with two features, whose first message is ready.
  void begin(const std::string& method, Names more = {}) {
    more.insert(more.begin(), {"method.name=" + method, "model.features=2"});
    experiment.emplace(federation.prepare(more, {{8, 0}}));
    client = experiment->method.client(experiment->setup);
    model.emplace(experiment->setup.initial_model(0));
    down = experiment->method.server(experiment->setup)->for_evaluation().fields();
  }

  Losses turn(int stage = 0) {
    Context context(experiment->setup, *model, {.data = experiment->training_data(0), .stage = stage});
    up = client->handle("train", Message(down), context);
    return context.losses();
  }

  Batch whole_batch() const {
    return read_batch(experiment->training_data(0), std::vector<int64_t>{0, 1, 2, 3, 4, 5, 6, 7});
  }

  test::TinyFederation federation;
  std::optional<Experiment> experiment;
  std::unique_ptr<Client> client;
  std::optional<Model> model;
  Tensors down;
  Message up;
};

// Check 2, on the server.
TEST_F(GldpRounds, TheServerTakesPlainMeansWithinEachArchitectureAndSharesPrototypesAmongAll) {
  const Experiment mixed =
      federation.prepare({"method.name=gldp", "method.gldp.beta=0.75", "model.features=2", "model.list=cnn4,resnet4"},
                         {{30, 0}, {10, 0}, {10, 0}});
  const auto server = mixed.method.server(mixed.setup);
  const auto play = [&](const std::vector<Bank>& banks) {
    test::ScriptedClients clients([&](int k, const wire::Request& request) {
      Tensors fields{{"means", banks[k].prototypes}, {"held", banks[k].known}};
      for (const auto& [name, array] : request.down) {
        if (name.starts_with(k == 1 ? "resnet4/" : "cnn4/")) fields[name] = zeros(array.shape()) + k;
      }
      EXPECT_EQ(fields.size(), request.down.size());
      return test::answer(mixed.protocol, Message(fields));
    });
    Coordinator round(mixed, clients, 1);
    server->round(round);
  };
  play({bank({7, 6, 1, 1, 0, 0, 0, 0}, {1, 1, 0, 0}), Bank(4, 2), Bank(4, 2)});
  play({bank({2, 0, 0, 0, 0, 0, 0, 0}, {1, 0, 0, 0}), bank({4, 4, 0, 0, 0, 0, 0, 0}, {1, 0, 0, 0}), Bank(4, 2)});
  const Message state = server->for_evaluation();
  EXPECT_THAT(values_of(state["global"]), near({6, 5, 1, 1, 0, 0, 0, 0}));
  EXPECT_THAT(values_of(state["cnn4/conv1.bias"]), testing::Each(1));
  EXPECT_THAT(values_of(state["resnet4/bn1.running_var"]), testing::Each(1));
  for (const auto& [name, value] : state.fields()) EXPECT_THAT(name, testing::Not(testing::HasSubstr("head")));
}

// Check 3, as the client weighs the terms: one step of the base must follow L_CE + λ·L_LP + (1 − λ)·L_GP.
TEST_F(GldpRounds, LambdaWeighsTheLocalTerm) {
  begin("gldp", {"method.gldp.lambda=0.25", "method.gldp.weight=1", "train.rate=0.1", "train.batch=8"});
  turn(0);
  const Bank teacher(up["means"] + floats({1, -1}), up["held"]);
  State restored = State::restoring(Message{
      {"local", teacher.prototypes},
      {"local_known", teacher.known},
      {"stage", scalar_of(int64_t{0})}}.arrays());
  client->state(restored);
  const Bank global = bank({1, 3, 2, 0, 0, 0, 0, 0}, {1, 1, 0, 0});
  down["global"] = global.prototypes;
  down["known"] = global.known;
  turn(1);

  const Model expected =
      experiment->setup.initial_model(0).with({{Graph::kHeadWeight, model->named_tensors()[Graph::kHeadWeight].clone()},
                                               {Graph::kHeadBias, model->named_tensors()[Graph::kHeadBias].clone()}});
  const Batch batch = whole_batch();
  const auto pass = expected.begin({.training = true, .fused_rate = 0.1});
  const Output output = pass->forward(batch.inputs);
  pass->backward(at::cross_entropy_loss(output.logits, batch.labels) +
                 0.25 * gldp::temporal_loss(output.features, batch.labels, teacher, same) +
                 0.75 * gldp::global_loss(output.features, batch.labels, global, true));
  EXPECT_THAT(values_of(up["fc1.bias"] - down["fc1.bias"]),
              near(values_of(expected.named_tensors()["fc1.bias"] - down["fc1.bias"]), 1e-8));
}

TEST_F(GldpRounds, TheTeacherIsTheBankAsTheStageBegan) {
  begin("gldp");
  turn(0);
  EXPECT_EQ(turn(0).at("local_prototype"), 0);
  const Tensor before = state_of(*client)["local"];
  EXPECT_GT(turn(1).at("local_prototype"), 0);
  turn(1);
  EXPECT_TRUE(state_of(*client)["teacher"].equal(before));
  EXPECT_FALSE(state_of(*client)["local"].equal(before));
  EXPECT_TRUE(up["means"].equal(class_means(*model, experiment->training_data(0)).means()));
}

// Check 4, with the fallbacks.
TEST_F(GldpRounds, TheThreeRulesDiffer) {
  begin("gldp");
  const auto predictions = [&] {
    std::map<std::string, int64_t> all;
    for (const Predictor& rule : client->predictors(Message(down), *model)) {
      all[rule.name] = rule.decide({floats({2.5, 0}, {1, 2}), floats({0, 0, 0, 1}, {1, 4})}).item<int64_t>();
    }
    return std::vector{all["nearest_local"], all["nearest_global"], all["own_head"]};
  };
  EXPECT_THAT(predictions(), testing::ElementsAre(3, 3, 3));
  down["global"] = floats({0, 0, 4, 0, 2.5, 0, 0, 0}, {4, 2});
  down["known"] = integers({1, 1, 0, 0}) > 0;
  EXPECT_THAT(predictions(), testing::ElementsAre(1, 1, 3));
  State restored = State::restoring(
      Message{{"local", floats({2, 0, 5, 0, 0, 0, 0, 0}, {4, 2})}, {"local_known", down["known"]}}.arrays());
  client->state(restored);
  EXPECT_THAT(predictions(), testing::ElementsAre(0, 1, 3));
}

// Check 5.
TEST_F(GldpRounds, AnUnsampledClientDoesNotChange) {
  const Names settings{"train.participation=0.5", "scenario.staged_rounds=4"};
  const Finished first = run("gldp", {settings[0], settings[1], "rounds=3"});
  const Finished second = run("gldp", settings);
  const auto sampled = second.rounds[3]["participants"].get<std::set<int>>();
  const auto parties = [](const Finished& finished) {
    return Checkpoints(finished.folder / "checkpoints").recover({})->parties;
  };
  for (int k = 0; k < 4; ++k)
    EXPECT_EQ(parties(first)[k + 1].sha256 == parties(second)[k + 1].sha256, !sampled.contains(k));
}

TEST_F(GldpRounds, WithoutItsTermsItTrainsAsFedRep) {
  const Finished stripped = run("gldp", {"method.gldp.weight=0"});
  const Finished scored = run("fedrep", {"method.fedrep.prototypes=true"});
  const Finished fedrep = run("fedrep");
  for (int party = 0; party <= 4; ++party) {
    for (const auto& [name, value] : saved(fedrep, party)) {
      if (name.starts_with("model/")) EXPECT_TRUE(saved(stripped, party)[name].equal(value)) << name;
    }
  }
  EXPECT_EQ(scored.summary["accuracy"], fedrep.summary["accuracy"]);
  EXPECT_EQ(scored.summary["accuracies"]["nearest_local"], stripped.summary["accuracy"]);
  EXPECT_LT(fedrep.summary["scalars_up"], scored.summary["scalars_up"]);
}

TEST_F(GldpRounds, EveryAblationRunsAndGivesItsOwnResult) {
  std::set<std::string> digests{run("gldp").digest()};
  for (const std::string setting : {"lambda=0", "lambda=1", "weight=0", "beta=0", "shared_head=true", "local_loss=head",
                                    "global_loss=sample", "teacher=live", "head_epochs=2", "base_epochs=2"}) {
    EXPECT_TRUE(digests.insert(run("gldp", {"method.gldp." + setting}).digest()).second) << setting;
  }
}

TEST_F(GldpRounds, TheCutMayBeAtAnyLayerOrBlock) {
  const auto shared = [&](const std::string& network, const std::string& cut) {
    const Names settings{"model.group=" + network, "model.cut=" + cut};
    EXPECT_EQ(run("gldp", settings).rounds[3]["empty"], false);
    const Schema fields = federation.prepare({"method.name=fedper", settings[0], settings[1]}).protocol.for_evaluation;
    return fields.back().name;
  };
  EXPECT_EQ(shared("cnn4", "head"), "fc1.bias");
  EXPECT_EQ(shared("cnn4", "pool1"), "conv1.bias");
  EXPECT_EQ(shared("resnet6", "layer2"), "layer1.0.bn2.running_var");
  EXPECT_EQ(shared("resnet6", "layer1.0.conv2"), "layer1.0.bn1.running_var");
}

TEST_F(GldpRounds, FedProxHoldsClientsNearTheGlobalModel) {
  const auto distance = [&](const std::string& mu) {
    begin("fedprox", {"method.fedprox.mu=" + mu, "train.epochs=20", "train.rate=0.1"});
    return turn().at("proximal");
  };
  EXPECT_LT(distance("5"), distance("0") / 20);
  EXPECT_EQ(run("fedprox", {"model.group=resnet4", "method.fedprox.mu=0"}).digest(),
            run("fedavg", {"model.group=resnet4"}).digest());
}

TEST_F(GldpRounds, ApflStepsItsPrivateModelAndItsShareByTheMixturesGradient) {
  begin("apfl", {"method.apfl.alpha=0.25", "train.rate=0.1", "train.batch=8"});
  Tensors own;
  for (const auto& [name, value] : down) own["own/" + name] = value.clone();
  own["own/head.bias"] += floats({2, 0, 0, 0});
  own["alpha"] = scalar_of(0.25);
  State restored = State::restoring(Message(own).arrays());
  client->state(restored);
  const Tensor before = own["own/head.bias"].clone();

  const Batch batch = whole_batch();
  const Tensor logits = model->begin({})->forward(batch.inputs).logits;
  const Tensor gradient = (logits + floats({0.5, 0, 0, 0})).softmax(1).mean(0) - 0.25;
  turn();
  EXPECT_NEAR(state_of(*client)["alpha"].item<double>(), 0.25 - 0.1 * 2 * gradient[0].item<double>(), 1e-6);
  EXPECT_THAT(values_of(state_of(*client)["own/head.bias"]), near(values_of(before - 0.1 * 0.25 * gradient)));
  EXPECT_THAT(values_of(up["head.bias"]),
              near(values_of(down["head.bias"] - 0.1 * (logits.softmax(1).mean(0) - 0.25))));
}

TEST_F(GldpRounds, TheSummaryHoldsEveryMetric) {
  const Finished finished = run("gldp", {"scenario.imbalance=4", "split.common_test=60", "evaluate.every=3"});
  const Json& summary = finished.summary;
  EXPECT_FALSE(finished.rounds[0].contains("accuracy"));
  EXPECT_TRUE(finished.rounds[1]["accuracies_by_stage"]["own_head"]["2"].is_null());
  const Json& matrix = summary["stage_matrices"]["nearest_local"];
  EXPECT_NEAR(matrix[0][0], finished.rounds[1]["local_accuracy"], 1e-9);
  EXPECT_NEAR(summary["forgetting"], matrix[0][0].get<double>() - matrix[1][0].get<double>(), 1e-9);

  double local = 0;
  for (const Json& client_summary : summary["clients"]) local += client_summary["accuracy"].get<double>() / 4;
  EXPECT_NEAR(summary["local_accuracy"], local, 1e-9);
  EXPECT_EQ(summary["accuracy"], summary["accuracies"]["nearest_local"]);
  EXPECT_EQ(summary["global_accuracy"], summary["global_accuracies"]["nearest_global"]);
  EXPECT_EQ(summary["last_rounds"]["rounds"], 3);
  double global = 0;
  for (const int round : {1, 2, 3}) global += finished.rounds[round]["global_accuracy"].get<double>() / 3;
  EXPECT_NEAR(summary["last_rounds"]["global_accuracy"], global, 1e-9);

  const Experiment tail = federation.prepare({"scenario.imbalance=4"});
  EXPECT_THAT(tail.evaluation_sets.back().part_of_class, testing::ElementsAre(0, 1, 2, 2));
}

TEST_F(GldpRounds, ACyclicRoundAggregatesAfterEachStage) {
  const Finished cyclic = run("gldp", {"scenario.schedule=cyclic", "rounds=1"});
  EXPECT_EQ(cyclic.summary["scalars_up"], 2 * run("gldp").summary["scalars_up"].get<int>());
  EXPECT_GT(cyclic.rounds[0]["losses"]["local_prototype"], 0);
  EXPECT_EQ(cyclic.summary["stage_matrices"]["own_head"].size(), 2U);
  const Finished resumed = federation.resume(cyclic.folder, 3);
  const Finished unbroken = run("gldp", {"scenario.schedule=cyclic", "rounds=3"});
  EXPECT_EQ(resumed.digest(), unbroken.digest());
  EXPECT_EQ(resumed.summary["stage_matrices"], unbroken.summary["stage_matrices"]);
}

TEST_F(GldpRounds, ClientsMaySitOutAWholeStage) {
  const Finished finished = run("gldp", {"scenario.imbalance=100", "split.clients=12", "scenario.classes_per_task=1"});
  EXPECT_FALSE(finished.rounds[0]["left_out"].empty());
  EXPECT_NE(finished.rounds[0]["left_out"], finished.rounds[3]["left_out"]);
  EXPECT_EQ(finished.rounds[3]["empty"], false);
  EXPECT_TRUE(finished.summary["forgetting"].is_number());
}

}  // namespace
}  // namespace medley
