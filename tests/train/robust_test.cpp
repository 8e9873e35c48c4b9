// The robust objective and the distillation loss.
#include <ATen/ops/cat.h>

#include <set>

#include "support/federation.h"
#include "train/losses.h"

namespace medley {
namespace {

using test::floats;
using test::integers;
using test::values_of;

double value(const Tensor& loss) { return loss.item<double>(); }

// rahfl.md, check 2.
TEST(Losses, DistillationAveragesDivergencesAndNotTeachers) {
  const Tensor teachers = floats({0.9, 0.1, 0.6, 0.4}, {2, 1, 2}).requires_grad_();
  const Tensor student = zeros({1, 2}).requires_grad_();
  const Tensor loss = SoftTargets::from(teachers, floats({0.5, 0.5}, {2, 1})).loss(student);
  EXPECT_NEAR(value(loss), 0.194100, 1e-5);
  loss.backward();
  EXPECT_THAT(values_of(student.grad()), test::near({-0.25, 0.25}));
  EXPECT_FALSE(teachers.grad().defined());
  EXPECT_NEAR(value(SoftTargets::from(floats({1, 0}, {1, 1, 2}), floats({1}, {1, 1})).loss(student)), std::log(2),
              1e-6);
}

// Check 3.
TEST(Losses, JensenShannonIsBoundedAndFinite) {
  EXPECT_NEAR(value(jensen_shannon(floats({0.5, 0.5, 0.9, 0.1, 0.1, 0.9}, {3, 1, 2}).log())), 0.245376, 1e-5);
  const Tensor extreme = (2000 * floats({1, 1, 1}).diag() - 1000).unsqueeze(1).requires_grad_();
  const Tensor loss = jensen_shannon(extreme);
  loss.backward();
  EXPECT_NEAR(value(loss), std::log(3), 1e-5);
  EXPECT_TRUE(extreme.grad().isfinite().all().item<bool>());
  Stream stream(0, 0, 0, "jsd");
  for (const double scale : {0.0, 1.0, 30.0}) {
    EXPECT_THAT(value(jensen_shannon(scale * test::noise({3, 4, 5}, stream))),
                testing::AllOf(testing::Ge(-1e-5), testing::Le(std::log(3) + 1e-5)));
  }
}

TEST(Losses, TheSymmetricObjectiveHasRhflsConstants) {
  const Output output{.logits = floats({0.8, 0.2}, {1, 2}).log()};
  EXPECT_NEAR(value(total_of(objective_terms(output, {.labels = integers({0})}, {.objective = Objective::kSymmetric}))),
              -0.1 * std::log(0.8) + 9.2103 * 0.2, 1e-4);
}

class RobustObjective : public testing::Test {
 protected:
  TrainSettings settings(Names more = {}) const {
    more.insert(more.begin(), "train.objective=robust");
    return TrainSettings::from(federation.prepare(more).config());
  }

  // Features are given at lengths other than 1. The second AugMix view must not count.
  std::map<std::string, Term> terms(const Names& more, const std::vector<int64_t>& labels,
                                    const Tensor& complex) const {
    const Tensor features = at::cat({2 * original, 3 * complex, zeros({2, 2}) + 9, simple});
    std::map<std::string, Term> named;
    for (const Term& term : objective_terms({features, zeros({8, 2})}, {.labels = integers(labels)}, settings(more)))
      named[term.name] = term;
    return named;
  }

  test::TinyFederation federation;
  Tensor original = floats({1, 0, 0, 1}, {2, 2}).requires_grad_();
  Tensor simple = floats({0.8, 0.6, 0.6, 0.8}, {2, 2});
  Tensor first = floats({0.6, 0.8, 1, 0}, {2, 2}).requires_grad_();
};

// Check 4.
TEST_F(RobustObjective, GivesTheWorkedValues) {
  EXPECT_NEAR(value(terms({}, {0, 1}, first)["contrastive"].value), 2.293810, 1e-5);
  EXPECT_NEAR(value(terms({}, {0, 0}, first)["contrastive"].value), 4.770001, 1e-5);
  EXPECT_NEAR(value(terms({}, {0, 1}, first)["similarity"].value), 1.702715, 1e-5);
  EXPECT_NEAR(value(terms({"train.robust.similarity=plain"}, {0, 1}, first)["similarity"].value), 0.673020, 1e-5);
  EXPECT_NEAR(value(terms({}, {0, 1}, simple)["similarity"].value), 0, 1e-5);
  EXPECT_EQ(terms({}, {0, 1}, first)["jsd"].weight, 12);
}

TEST_F(RobustObjective, OnlySupConPullsTheComplexViewToAClass) {
  terms({}, {0, 1}, first)["contrastive"].value.backward();
  EXPECT_FALSE(first.grad().any().item<bool>());
  auto supcon = terms({"train.robust.contrast=supcon"}, {0, 1}, first);
  EXPECT_FALSE(supcon.contains("similarity"));
  supcon["contrastive"].value.backward();
  EXPECT_TRUE(first.grad().any().item<bool>());
}

TEST_F(RobustObjective, TheSimilarityTermReachesTheComplexViewAndTheAnchors) {
  terms({}, {0, 1}, first)["similarity"].value.backward();
  EXPECT_TRUE(first.grad().any().item<bool>());
  EXPECT_TRUE(original.grad().any().item<bool>());
}

TEST_F(RobustObjective, ReadsTheViewsThatItNeeds) {
  const View data = federation.prepare({}).training_data(0);
  const std::vector<int64_t> positions{3, 1};
  Stream stream(0, 0, 0, "views");
  const auto views = [&](const Names& more) {
    return read_views(data, positions, settings(more), stream).inputs.split(2);
  };
  const Tensor stored = read_batch(data, positions).inputs;
  EXPECT_EQ(views({"train.robust.contrast=none"}).size(), 3U);
  EXPECT_EQ(views({"train.robust.augmentation=none"}).size(), 1U);
  EXPECT_FALSE(views({})[0].equal(stored));
  const std::vector<Tensor> all = views({"train.augment=none"});
  EXPECT_TRUE(all[0].equal(stored));
  std::set<std::vector<double>> distinct;
  for (const Tensor& view : all) distinct.insert(values_of(view));
  EXPECT_EQ(distinct.size(), 4U);
  EXPECT_THAT([&] { settings({"train.robust.augmentation=none", "train.robust.contrast=dcl"}); },
              test::refuses("needs an AugMix view"));
}

TEST_F(RobustObjective, OtherMethodsCanSwitchItOn) {
  for (const std::string method : {"method.name=fedre", "method.name=fedproto", "method.name=local"}) {
    const test::Finished robust = federation.run({method, "rounds=2", "train.objective=robust"});
    for (const char* term : {"cross_entropy", "jsd", "contrastive", "similarity"})
      EXPECT_GT(robust.rounds[1]["losses"].at(term), 0);
    const test::Finished plain = federation.run({method, "rounds=2", "train.augment=reflect"});
    EXPECT_EQ(robust.rounds[1]["losses"].size(), plain.rounds[1]["losses"].size() + 3);
    EXPECT_EQ(robust.summary["scalars_up"], plain.summary["scalars_up"]);
    EXPECT_NE(robust.digest(), plain.digest());
  }
}

TEST_F(RobustObjective, IsNotUsedInPretraining) {
  const Experiment experiment = federation.prepare({"train.objective=robust", "train.pretrain_epochs=2"});
  EXPECT_THAT(wire::find_step(experiment.protocol.steps, kPretrain, "").losses, testing::ElementsAre(kCrossEntropy));
  EXPECT_LT(
      federation.run({"rounds=1", "method.name=local", "train.pretrain_epochs=10"}).rounds[0]["losses"][kCrossEntropy],
      federation.run({"rounds=1", "method.name=local"}).rounds[0]["losses"][kCrossEntropy]);
}

}  // namespace
}  // namespace medley
