// The arithmetic of Commons, on features that the tests make up.
#include <ATen/ops/cat.h>

#include "core/statistics.h"
#include "methods/commons/local_head.h"
#include "methods/commons/mixture.h"
#include "report/run/gain.h"
#include "support/federation.h"

namespace medley::commons {
namespace {

using test::floats;
using test::integers;
using test::near;
using test::values_of;

struct Labelled {
  Tensor x;
  Tensor y;

  Labelled part(const Tensor& rows) const { return {x.index_select(0, rows), y.index_select(0, rows)}; }
  Labelled none() const { return part(integers({})); }
};

SiteRows site_of(const Labelled& training, const Labelled& validation, int64_t classes) {
  SiteRows rows{.training = {training.x, training.y}, .validation = {validation.x, validation.y}};
  rows.counts = rows.training.counts(classes).repeat({kFits, 1});
  rows.counts[kFinal].add_(rows.validation.counts(classes));
  return rows;
}

// Classes whose means differ a little in every feature.
Labelled clouds(int64_t rows, int64_t width, int64_t classes, Stream stream) {
  Stream fixed(0, 0, 0, "means");
  std::vector<int64_t> labels(rows);
  for (int64_t& label : labels) label = stream.below(classes);
  const Tensor y = integers(labels);
  return {test::noise({rows, width}, stream) + 0.2 * test::noise({classes, width}, fixed).index_select(0, y) + 1, y};
}

Message total_over(const Problem& problem, const std::vector<SiteRows>& sites, const Request& request) {
  Tensors total;
  for (const SiteRows& site : sites) {
    const Message part = answer(problem, request.step, request.down, site);
    for (const auto& [name, value] : part.fields()) total[name] = total.contains(name) ? total[name] + value : value;
  }
  return Message(total);
}

// The sites' sums arrive one after another, as those of stages or of late joiners do.
Learner fitted(const Problem& problem, const std::vector<SiteRows>& sites) {
  Learner learner(problem);
  const auto ask = [&](const Request& request) { return total_over(problem, sites, request); };
  for (const SiteRows& site : sites) learner.add(sums_of(problem, site), ask, true);
  for (auto request = learner.request(); request; request = learner.request()) learner.receive(ask(*request));
  return learner;
}

Tensor probabilities(const Tensor& head, const Tensor& x) { return scores_of(head, x).softmax(-1); }

double distance(const Tensor& a, const Tensor& b) { return (a - b).abs().max().item<double>(); }

TEST(CommonsLearner, GivesTheWorkedExample) {
  const Problem problem{.classes = 2, .width = 2, .shrinkage = 0.2, .temperature = 1};
  const Labelled a{floats({0, 0, 2, 0, 1, 3}, {3, 2}), integers({0, 0, 1})};
  const Labelled b{floats({1, 1, 3, 2, 2, 4, 4, 3}, {4, 2}), integers({0, 1, 1, 1})};
  const std::vector sites{site_of(a, a.none(), 2), site_of(b, b.none(), 2)};
  const auto total = [&](const char* field) {
    return values_of(sums_of(problem, sites[0])[field][kTuning] + sums_of(problem, sites[1])[field][kTuning]);
  };
  EXPECT_THAT(total("counts"), near({3, 4}));
  EXPECT_THAT(total("sums"), near({3, 1, 10, 12}));
  EXPECT_THAT(total("gram"), near({35, 30, 39}));

  const Tensor head = fitted(problem, sites).heads()[kFinal];
  EXPECT_THAT(values_of(head[1] - head[0]),
              near({3.026719 - 0.993599, 6.612858 - 0.915669, 0.649411 - 13.702686}, 1e-5));
  const auto first_class = [&](const Tensor& prior) {
    return (scores_of(head, floats({2, 1.5}, {1, 2})) + prior).softmax(1)[0][0].item<double>();
  };
  EXPECT_NEAR(first_class(zeros({2})), 0.608557, 1e-5);
  EXPECT_NEAR(first_class(log_prior(sites[0].counts[kFinal])), 0.747982, 1e-5);
  EXPECT_NEAR(first_class(log_prior(sites[1].counts[kFinal])), 0.355525, 1e-5);
}

TEST(CommonsLearner, NeverPredictsAClassThatNobodyHolds) {
  const Labelled rows = clouds(60, 4, 2, {1, 0, 0, "rows"});
  for (const Refinement refinement : {Refinement::kNone, Refinement::kGradient, Refinement::kNewton}) {
    const Problem problem{.classes = 3, .width = 4, .refinement = refinement};
    const Tensor p = probabilities(fitted(problem, {site_of(rows, rows, 3)}).heads(), 100 * rows.x);
    EXPECT_EQ(p.select(2, 2).max().item<double>(), 0);
  }
}

TEST(CommonsLearner, CountsWordsAsNaiveBayesDoes) {
  const Problem problem{.classes = 2, .width = 3, .words = true, .shrinkage = 1, .temperature = 1};
  const Labelled texts{floats({1, 0, 0, 1, 1, 0, 0, 1, 0}, {3, 3}), integers({0, 0, 1})};
  const Tensor head = fitted(problem, {site_of(texts, texts.none(), 2)}).heads()[kFinal];
  // The first word is 3 in 6 of one class's, and 1 in 4 of the other's. Nobody has seen the last.
  EXPECT_THAT(values_of(probabilities(head, floats({1, 0, 1}, {1, 3}))), near({2.0 / 3, 1.0 / 3}));
}

TEST(CommonsLearner, TheTuningFitNeverLearnsFromValidationRows) {
  const Problem problem{.classes = 3, .width = 8, .shrinkage = 0.1, .temperature = 2};
  const Labelled training = clouds(80, 8, 3, {1, 0, 0, "training"});
  const Labelled validation = clouds(20, 8, 3, {1, 0, 0, "validation"});
  const Tensor both = fitted(problem, {site_of(training, validation, 3)}).heads();
  const Labelled all{at::cat({training.x, validation.x}), at::cat({training.y, validation.y})};
  EXPECT_TRUE(both[kTuning].equal(fitted(problem, {site_of(training, training.none(), 3)}).heads()[kFinal]));
  EXPECT_LT(distance(both[kFinal], fitted(problem, {site_of(all, all.none(), 3)}).heads()[kFinal]), 1e-5);
  EXPECT_GT(distance(both[kFinal], both[kTuning]), 0.01);
}

// The label follows from a few features with heavy tails, which suits a softmax regression and not a discriminant.
TEST(CommonsLearner, RefiningLowersTheLossOnNewRows) {
  const auto drawn = [](int64_t rows, const char* purpose) {
    Stream stream(1, 0, 0, purpose);
    const Tensor x = test::noise({rows, 10}, stream).pow(3);
    return Labelled{x, x.narrow(1, 0, 4).argmax(1)};
  };
  const Labelled fresh = drawn(2000, "fresh");
  const auto loss_under = [&](Refinement refinement) {
    const Problem problem{.classes = 4, .width = 10, .refinement = refinement};
    const Tensor head =
        fitted(problem, {site_of(drawn(2000, "training"), drawn(500, "validation"), 4)}).heads()[kFinal];
    return -scores_of(head, fresh.x).log_softmax(1).gather(1, fresh.y.unsqueeze(1)).mean().item<double>();
  };
  EXPECT_LT(loss_under(Refinement::kGradient), 0.8 * loss_under(Refinement::kNone));
  EXPECT_LT(loss_under(Refinement::kNewton), 0.8 * loss_under(Refinement::kNone));
}

TEST(CommonsLearner, RefiningNeverDrivesTheFinalFitAwayFromTheOneThatWasValidated) {
  const auto drawn = [](int64_t rows, const char* purpose) {
    Stream stream(1, 0, 0, purpose);
    const Tensor x = test::noise({rows, 30}, stream).pow(3);
    return Labelled{x, x.narrow(1, 0, 4).argmax(1)};
  };
  const SiteRows rows = site_of(drawn(1000, "training"), drawn(500, "validation"), 4);
  const Tensor before = fitted({.classes = 4, .width = 30}, {rows}).heads();
  const Tensor after = fitted({.classes = 4, .width = 30, .refinement = Refinement::kGradient}, {rows}).heads();
  ASSERT_GT(distance(after[kTuning], before[kTuning]), 0.1);
  const auto gap = [](const Tensor& heads) {
    return (heads[kFinal] - heads[kTuning]) / (heads[kFinal] - heads[kTuning]).norm();
  };
  EXPECT_LT(distance(gap(after), gap(before)), 1e-3);
}

TEST(CommonsLearner, AFewRowsGiveTheSameHeadInTheirSpanAsInFull) {
  const Problem problem{.classes = 3, .width = 200, .refinement = Refinement::kGradient};
  const SiteRows rows = site_of(clouds(60, 200, 3, {1, 0, 0, "training"}), clouds(20, 200, 3, {1, 0, 0, "more"}), 3);
  const Tensor fresh = clouds(50, 200, 3, {1, 0, 0, "fresh"}).x;
  LocalHead in_span(problem, false);
  in_span.add(rows);
  EXPECT_LT(distance(probabilities(in_span.heads(), fresh), probabilities(fitted(problem, {rows}).heads(), fresh)),
            5e-3);
}

TEST(CommonsLearner, ALocalHeadRemembersEarlierClassesWithOrWithoutItsGramMatrix) {
  const Problem problem{.classes = 4, .width = 300, .shrinkage = 4, .temperature = 1};
  const Labelled all = clouds(400, 300, 4, {1, 0, 0, "training"});
  const Labelled fresh = clouds(200, 300, 4, {1, 0, 0, "fresh"});
  for (const bool keep_gram : {false, true}) {
    LocalHead head(problem, keep_gram);
    for (const Tensor& stage : {all.y.lt(2), all.y.ge(2)})
      head.add(site_of(all.part(stage.nonzero().flatten()), all.none(), 4));
    EXPECT_GT(scores_of(head.heads()[kFinal], fresh.x).argmax(1).eq(fresh.y).sum().item<int>(), 170);
  }
}

TEST(CommonsMixture, ASiteFollowsTheFederationUntilItsOwnRowsObject) {
  const Tensor pooled_share = mixtures().select(1, kPooledHead).to(at::kDouble);
  const Tensor likes_the_pool = 100 * (pooled_share - 1).square();
  const auto share_after = [&](double objection) {
    return shares_in_federation(objection * pooled_share, likes_the_pool, true)[kPooledHead].item<double>();
  };
  EXPECT_GT(share_after(0), 0.9);
  EXPECT_GT(share_after(1), 0.85);
  EXPECT_LT(share_after(30), 0.02);
  EXPECT_EQ(shares_alone(-100 * pooled_share, true)[kPooledHead].item<double>(), 0);
  EXPECT_EQ(
      shares_in_federation(-100 * mixtures().select(1, kOwnNetwork), likes_the_pool, false)[kOwnNetwork].item<double>(),
      0);
}

TEST(Gain, IsTestedByTheSamplesOnWhichTwoPredictorsDiffer) {
  EXPECT_DOUBLE_EQ(chance_of_losing(0, 0), 1);
  EXPECT_NEAR(chance_of_losing(2, 8), (1 + 10 + 45) / 1024.0, 1e-12);
  EXPECT_NEAR(chance_of_losing(5000, 5001), 0.5, 1e-6);

  const auto described = [](int lost) {
    const auto client = [](const char* name, double joined, double alone) {
      return ClientResult{.name = name, .test_samples = 100, .scores = {.test = {joined, {{"alone", alone}}}}};
    };
    RunSummary summary{.clients = {client("Bern", 0.9, 0.6), client("Basel", 0.7, 0.8)}};
    summary.clients[1].paired = {{"alone", {.won = 0, .lost = lost}}};
    return report::describe_gain(summary);
  };
  // One in 32 is below 5%, and not below half of that.
  EXPECT_THAT(described(5), testing::ElementsAre(test::mentions("gained 10.0 points"),
                                                 test::mentions("1 of 2", "Basel", "No loss is larger")));
  EXPECT_THAT(described(6).back(), test::mentions("larger than chance explains for client Basel"));
}

}  // namespace
}  // namespace medley::commons
