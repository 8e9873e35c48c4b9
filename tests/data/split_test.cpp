#include <rapidcheck/gtest.h>

#include <set>

#include "data/split/partition.h"
#include "support/configs.h"
#include "support/files.h"

namespace medley {
namespace {

using test::refuses;
using testing::ElementsAre;

Corpus corpus_of(int64_t samples, int64_t classes) {
  auto data = std::make_shared<Dataset>(Dataset{.samples = Array(DType::kUint8, {samples, 1}), .classes = classes});
  for (int64_t row = 0; row < samples; ++row) data->labels.push_back(row % classes);
  return {.data = data};
}

struct Dealt {
  Dealt(const Corpus& corpus, const Names& settings, int64_t seed = 1)
      : data(corpus.data),
        config(test::data_config(settings)),
        whole(partition(corpus, config, seed, 10, warnings)),
        shares(whole.shares) {}

  Rows rows(size_t client) const {
    Rows all = shares[client].train;
    all.insert(all.end(), shares[client].validation.begin(), shares[client].validation.end());
    all.insert(all.end(), shares[client].test.begin(), shares[client].test.end());
    return all;
  }

  std::set<int64_t> classes(size_t client) const {
    std::set<int64_t> held;
    for (const int64_t row : rows(client)) held.insert(data->labels[row]);
    return held;
  }

  size_t smallest() const {
    size_t least = SIZE_MAX;
    for (size_t client = 0; client < shares.size(); ++client) least = std::min(least, rows(client).size());
    return least;
  }

  // How many rows were dealt, or -1 if one was dealt twice.
  int64_t dealt() const {
    std::set<int64_t> seen;
    for (size_t client = 0; client < shares.size(); ++client) {
      for (const int64_t row : rows(client)) {
        if (!seen.insert(row).second) return -1;
      }
    }
    return std::ssize(seen);
  }

  std::shared_ptr<const Dataset> data;
  Config config;
  std::vector<std::string> warnings;
  Split whole;
  std::vector<Share> shares;
};

// benchmark.md, check 1.
TEST(Split, DirichletCoversEverythingAndGivesEachClientFourBatches) {
  const Dealt split(corpus_of(70'000, 10), {});
  EXPECT_EQ(split.config[options::kMinSamples], 40);
  EXPECT_EQ(split.dealt(), 70'000);
  EXPECT_GE(split.smallest(), 40U);
  for (size_t k = 0; k < 20; ++k) EXPECT_EQ(split.shares[k].train.size(), split.rows(k).size() * 3 / 4);
}

TEST(Split, SmallerAlphaMeansFewerClasses) {
  const auto classes_held = [](const std::string& alpha) {
    const Dealt split(corpus_of(10'000, 10), {"split.alpha=" + alpha});
    size_t total = 0;
    for (size_t k = 0; k < 20; ++k) total += split.classes(k).size();
    return total;
  };
  EXPECT_LT(classes_held("0.05"), 100U);
  EXPECT_GT(classes_held("100"), 190U);
}

TEST(Split, ADrawThatCanNeverSucceedIsRepaired) {
  for (const size_t least : {40, 60}) {
    const Dealt split(corpus_of(60'000, 10), {"split.clients=1000", fmt::format("split.min_samples={}", least)});
    EXPECT_EQ(split.dealt(), 60'000);
    EXPECT_GE(split.smallest(), least);
  }
}

TEST(Split, AnImpossibleMinimumIsRefusedWithTheArithmetic) {
  EXPECT_THAT([] { Dealt(corpus_of(60'000, 10), {"split.clients=1000", "split.min_samples=61"}); },
              refuses("split.min_samples", "1,000 clients × 61 samples = 61,000", "60,000", "at most 60"));
}

// benchmark.md, check 2.
TEST(Split, PathologicalDealsPairsOfClassesToFoursOfClients) {
  for (const std::string balanced : {"true", "false"}) {
    const Dealt split(corpus_of(7000, 10), {"split.scheme=pathological", "split.balanced=" + balanced});
    for (int64_t k = 0; k < 20; ++k) EXPECT_THAT(split.classes(k), ElementsAre(k / 4 * 2, k / 4 * 2 + 1));
    EXPECT_EQ(split.dealt(), 7000);
    EXPECT_EQ(split.smallest() == 350, balanced == "true");
  }
}

TEST(Split, PathologicalReportsClassesThatNobodyHolds) {
  EXPECT_THAT(Dealt(corpus_of(1020, 102), {"split.scheme=pathological", "split.classes_per_client=10"}).warnings,
              ElementsAre(test::mentions("classes 100, 101")));
  EXPECT_THAT([] { Dealt(corpus_of(100, 10), {"split.scheme=pathological", "split.classes_per_client=11"}); },
              refuses("only 10 classes"));
}

TEST(Split, IidSharesAreEqualAndMixed) {
  const Dealt split(corpus_of(2003, 10), {"split.scheme=iid", "split.clients=10"});
  EXPECT_EQ(split.smallest(), 200U);
  for (size_t k = 0; k < 10; ++k) EXPECT_EQ(split.classes(k).size(), 10U);
}

TEST(Split, ValidationComesOutOfTrainingAndLeavesTheTestRowsAlone) {
  const Dealt without(corpus_of(400, 4), {"split.scheme=iid", "split.clients=1"});
  const Dealt with(corpus_of(400, 4), {"split.scheme=iid", "split.clients=1", "split.validation_fraction=0.29"});
  EXPECT_EQ(with.shares[0].test, without.shares[0].test);
  EXPECT_EQ(with.shares[0].validation.size(), 87U);
  EXPECT_EQ(with.dealt(), 400);
}

TEST(Split, FollowsTheSeedAndTheLimit) {
  const Corpus corpus = corpus_of(1000, 4);
  EXPECT_EQ(Dealt(corpus, {}, 1).shares, Dealt(corpus, {}, 1).shares);
  EXPECT_NE(Dealt(corpus, {}, 1).shares, Dealt(corpus, {}, 2).shares);
  EXPECT_EQ(Dealt(corpus, {"data.limit=300"}).dealt(), 300);
}

TEST(Split, DataThatComesSplitStaysSoUnlessAskedOtherwise) {
  Corpus corpus = corpus_of(6, 2);
  EXPECT_THAT([&] { Dealt(corpus, {"split.scheme=natural"}); }, refuses("not split by client"));
  corpus.shares = {{.train = {2, 0}, .test = {1}}, {.train = {3, 4}, .test = {5}}};
  EXPECT_EQ(Dealt(corpus, {}).shares, corpus.shares);
  EXPECT_EQ(Dealt(corpus, {"data.limit=4"}).dealt(), 4);
  EXPECT_EQ(Dealt(corpus, {"split.scheme=iid", "split.clients=3"}).smallest(), 2U);
  EXPECT_THAT([&] { Dealt(corpus, {"split.clients=3"}); }, refuses("already split among 2"));
}

// With so few samples, clients of 0, 1 and 2 samples and classes of one are common.
RC_GTEST_PROP(Split, NoSampleIsLostOrDealtTwice, (uint16_t seed)) {
  const int64_t samples = *rc::gen::inRange(2, 200);
  const int64_t classes = *rc::gen::inRange(2, 12);
  const Names settings{
      fmt::format("split.scheme={}", *rc::gen::element<std::string>("iid", "dirichlet", "pathological")),
      fmt::format("split.clients={}", *rc::gen::inRange(1, 40)),
      fmt::format("split.alpha={}", *rc::gen::element(1e-6, 0.1, 10.0)),
      fmt::format("split.validation_fraction={}", *rc::gen::element(0.0, 0.3))};
  const Dealt split(corpus_of(samples, classes), settings, seed);
  RC_ASSERT(split.dealt() >= 0);
  RC_ASSERT((split.dealt() == samples) == split.warnings.empty());
  RC_ASSERT(split_from_arrays(split_to_arrays(split.whole), samples, "") == split.whole);
}

}  // namespace
}  // namespace medley
