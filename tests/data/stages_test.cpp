// The long tail, tasks, and the schedule of stages.
#include "data/split/stages.h"

#include <rapidcheck/gtest.h>

#include <numeric>
#include <set>

#include "data/scenario/schedule.h"
#include "data/split/partition.h"
#include "support/configs.h"
#include "support/files.h"

namespace medley {
namespace {

using testing::Each;
using testing::ElementsAre;

// Labels in turn, of which the last `test` are the official test set.
Corpus two_sided_corpus(int64_t train, int64_t test, int64_t classes = 10) {
  Dataset data{.samples = Array(DType::kUint8, {train + test, 1}), .classes = classes, .official_test = test};
  for (int64_t row = 0; row < train + test; ++row) data.labels.push_back(row % classes);
  return {.data = std::make_shared<Dataset>(data)};
}

Split split_of(const Corpus& corpus, const Names& settings, int64_t seed = 1) {
  Config config = test::data_config(settings);
  Names warnings;
  return partition(corpus, config, seed, 10, warnings);
}

Rows all_rows(const Split& split, Rows Share::* part) {
  Rows rows;
  for (const Share& share : split.shares) rows.insert(rows.end(), (share.*part).begin(), (share.*part).end());
  std::ranges::sort(rows);
  return rows;
}

std::set<int64_t> classes_of(const Corpus& corpus, const Rows& rows) {
  std::set<int64_t> classes;
  for (const int64_t row : rows) classes.insert(corpus.data->labels[row]);
  return classes;
}

// gldp.md, check 1.
TEST(Tasks, TheLongTailHasTheWorkedSizesAndTheTestSetStaysBalanced) {
  const Corpus corpus = two_sided_corpus(50'000, 10'000);
  const Split split = split_of(corpus, {"scenario.imbalance=100", "scenario.stages=5"});
  const Rows train = all_rows(split, &Share::train);
  EXPECT_THAT(View(corpus.data, train).histogram(), ElementsAre(5000, 2997, 1796, 1077, 645, 387, 232, 139, 83, 50));
  EXPECT_EQ(std::set(train.begin(), train.end()).size(), 12'406U);
  EXPECT_LT(train.back(), 50'000);
  EXPECT_THAT(View(corpus.data, split.common_test).histogram(), Each(1000));
  EXPECT_EQ(all_rows(split, &Share::test), split.common_test);

  std::vector<int> tasks_of_class(10);
  for (const Share& share : split.shares) {
    for (int stage = 0; stage < 5; ++stage) {
      const std::set<int64_t> classes = classes_of(corpus, split.in_stages(share.train, stage, stage));
      EXPECT_EQ(classes.size(), 4U);
      EXPECT_EQ(classes_of(corpus, split.in_stages(share.test, stage, stage)), classes);
      for (const int64_t label : classes) ++tasks_of_class[label];
    }
  }
  EXPECT_THAT(tasks_of_class, Each(40));
  for (const auto& [imbalance, total] : {std::pair("50", 13'996U), {"10", 20'431U}}) {
    const Split other = split_of(corpus, {std::string("scenario.imbalance=") + imbalance, "scenario.stages=5"});
    EXPECT_EQ(all_rows(other, &Share::train).size(), total);
  }
}

TEST(Tasks, ATaskIsNotTestedOnAClassWhoseShardIsEmpty) {
  const Corpus corpus = two_sided_corpus(3000, 1000);
  const Split split = split_of(corpus, {"scenario.imbalance=100", "scenario.stages=5"});
  int holders_of_the_rarest = 0;
  for (const Share& share : split.shares) {
    for (int stage = 0; stage < 5; ++stage) {
      const std::set<int64_t> classes = classes_of(corpus, split.in_stages(share.train, stage, stage));
      EXPECT_EQ(classes_of(corpus, split.in_stages(share.test, stage, stage)), classes);
      holders_of_the_rarest += classes.contains(9) ? 1 : 0;
    }
  }
  EXPECT_EQ(holders_of_the_rarest, 3);
}

RC_GTEST_PROP(Tasks, EverySchemeStagesEachRowOnce, (uint8_t seed)) {
  const Corpus corpus = two_sided_corpus(*rc::gen::inRange(200, 600), 0, 6);
  const std::string scheme = *rc::gen::element<std::string>("tasks", "iid", "dirichlet", "pathological");
  const Split split = split_of(corpus, {"split.scheme=" + scheme, "split.clients=3", "scenario.stages=3,1,2"}, seed);
  Rows rows = all_rows(split, &Share::train);
  std::ranges::copy(split.common_test, std::back_inserter(rows));
  if (scheme != "tasks") std::ranges::copy(all_rows(split, &Share::test), std::back_inserter(rows));
  RC_ASSERT(std::ssize(rows) == corpus.data->size());
  RC_ASSERT(std::set(rows.begin(), rows.end()).size() == rows.size());
  for (const auto& [client, stages] : {std::pair(0, 3), {1, 1}, {2, 2}}) {
    const Share& share = split.shares[client];
    RC_ASSERT(split.in_stages(share.train, 0, stages - 1) == share.train);
    RC_ASSERT(!split.in_stages(share.train, stages - 1, stages - 1).empty());
  }
  RC_ASSERT(split_from_arrays(split_to_arrays(split), corpus.data->size(), "") == split);
}

TEST(Tasks, SitesKeepTheirOwnRowsAndTheirTests) {
  Corpus corpus = two_sided_corpus(400, 0, 4);
  corpus.shares.resize(2);
  for (int64_t row = 0; row < 400; ++row)
    (row % 200 < 160 ? corpus.shares[row / 200].train : corpus.shares[row / 200].test).push_back(row);
  const Split split = split_of(corpus, {"scenario.stages=2", "scenario.imbalance=8"});
  EXPECT_THAT(View(corpus.data, all_rows(split, &Share::train)).histogram(), ElementsAre(80, 40, 20, 10));
  EXPECT_THAT(split.shares[1].train, testing::IsSubsetOf(corpus.shares[1].train));
  EXPECT_EQ(split.shares[1].test, corpus.shares[1].test);
  EXPECT_EQ(split.common_test.size(), 80U);
  EXPECT_EQ(classes_of(corpus, split.in_stages(split.shares[0].train, 1, 1)).size(), 2U);
}

TEST(Schedule, SequentialStagesShareTheRoundsAndNeverReturn) {
  Config config = test::data_config({"scenario.stages=3,2"});
  const Schedule schedule(config, 2, 7, {});
  std::array<std::vector<int>, 2> stages;
  std::vector<int> ends;
  for (int round = 0; round <= 9; ++round) {
    for (const int client : {0, 1}) stages[client].push_back(schedule.stage(client, round, 0));
    if (schedule.moves_on(0, round, 0)) ends.push_back(round);
  }
  EXPECT_THAT(stages[0], ElementsAre(0, 0, 0, 0, 1, 1, 2, 2, 2, 2));
  EXPECT_THAT(stages[1], ElementsAre(0, 0, 0, 0, 0, 1, 1, 1, 1, 1));
  EXPECT_THAT(ends, ElementsAre(3, 5));
  EXPECT_EQ(Schedule(config, 2, 100, {}).stage(0, 6, 0), 2) << "more rounds must not move the boundaries";
}

TEST(Schedule, ACyclicRoundGoesThroughEveryStage) {
  Config config = test::data_config({"scenario.stages=4,2", "scenario.schedule=cyclic"});
  const Schedule schedule(config, 2, 1, {});
  ASSERT_EQ(schedule.passes(), 4);
  for (int pass = 0; pass < 4; ++pass) {
    EXPECT_EQ(schedule.stage(0, 1, pass), pass);
    EXPECT_EQ(schedule.stage(1, 1, pass), pass / 2);
    EXPECT_EQ(schedule.moves_on(1, 1, pass), pass == 1);
  }
}

}  // namespace
}  // namespace medley
