// What is fitted and what is held out: nothing of a test row may reach training.
#include <set>

#include "data/fitting/preprocessing.h"
#include "medley/random.h"
#include "support/inputs.h"

namespace medley {
namespace {

using test::Inputs;
using test::inputs_of;
using test::refuses;
using testing::ElementsAre;

class Fitting : public testing::Test {
 protected:
  // Three sites of 40 rows, four for each patient. The rows in `spoilt` are unlike any other.
  fs::path wards(const Rows& spoilt = {}, int only_site = -1) const {
    std::string text = "site,patient,a,b,kind,note,label\n";
    Stream stream(1, 0, 0, "wards");
    for (int row = 0; row < 120; ++row) {
      const int64_t site = row / 40;
      std::string cells = fmt::format("{},{},k{},w{} w{}", stream.below(50) + 100 * site, stream.below(9),
                                      stream.below(2) + site, stream.below(9), stream.below(30));
      if (std::ranges::find(spoilt, row) != spoilt.end()) cells = "99999,,strange,strange words";
      if (only_site < 0 || site == only_site)
        text += fmt::format("{},p{},{},{}\n", site, row / 4, cells, site == 0 ? 2 : row / 4 % 3);
    }
    return scratch.write("wards.csv", text);
  }

  static Names table_and(const Names& more) {
    Names all{"data.client=site", "data.ignore=patient,note"};
    all.insert(all.end(), more.begin(), more.end());
    return all;
  }

  // One recording of two activities in turn, cut into windows of 8 that start 2 apart. Reading i has the value i.
  fs::path recording() const {
    std::vector<float> x;
    std::vector<int64_t> y;
    for (int window = 0; window < 200; ++window) {
      for (int i = 0; i < 8; ++i) x.push_back(static_cast<float>(2 * window + i));
      y.push_back(window / 25 % 2);
    }
    scratch.write("recording/y.npy", test::npy("<i8", {200}, y));
    return scratch.write("recording/x.npy", test::npy("<f4", {200, 1, 8}, x)).parent_path();
  }

  test::Scratch scratch;
};

Rows all_of(const Split& split, Rows Share::* part, Rows rows = {}) {
  for (const Share& share : split.shares) rows.insert(rows.end(), (share.*part).begin(), (share.*part).end());
  return rows;
}

TEST_F(Fitting, HeldOutRowsCannotChangeIt) {
  for (Names settings :
       {table_and({}), table_and({"data.scaling=client"}), Names{"data.client=site", "data.text=note"}}) {
    settings.emplace_back("split.validation_fraction=0.2");
    const Inputs before(wards(), settings);
    const Inputs after(wards(all_of(before.split, &Share::test, all_of(before.split, &Share::validation))), settings);
    const Inputs trained(wards({before.split.shares[1].train[0], before.split.shares[1].train[1]}), settings);
    EXPECT_NE(inputs_of(after.corpus.data), inputs_of(before.corpus.data));
    for (int client = 0; client < 3; ++client)
      EXPECT_EQ(preprocessing_of(after.corpus, client), preprocessing_of(before.corpus, client));
    EXPECT_NE(preprocessing_of(trained.corpus, 1), preprocessing_of(before.corpus, 1));
  }
}

TEST_F(Fitting, ASiteWithItsOwnFileReachesTheSameInputs) {
  const Inputs all(wards(), table_and({"split.test_fraction=0"}));
  const std::vector<float> expected = inputs_of(all.corpus.data);
  Arrays total;
  std::vector<Corpus> sites;
  for (int site = 0; site < 3; ++site) {
    Config config = all.config;
    config.set(options::kDataPath, wards({}, site).string());
    const Corpus& own = sites.emplace_back(load_configured_data(config));
    const Arrays part = survey(own, own.shares[0], config);
    check_message(part, survey_schema(all.raw, all.config), "a site");
    total = test::sum_of(total, part);
  }
  for (int site = 0; site < 3; ++site) {
    const Corpus own = fitted(sites[site], {.shares = sites[site].shares}, total, all.config);
    const auto third = std::span(expected).subspan(site * expected.size() / 3, expected.size() / 3);
    EXPECT_THAT(inputs_of(own.data), testing::ElementsAreArray(third));
    EXPECT_EQ(own.data->labels[0], all.corpus.data->labels[size_t{40} * site]);
  }
}

TEST_F(Fitting, AClientsOwnScalingSendsNoSums) {
  const Inputs own(wards(), table_and({"data.scaling=client"}));
  EXPECT_FALSE(own.total.contains("sums"));
  const std::vector<float> values = inputs_of(own.corpus.data);
  for (const Share& share : own.split.shares) {
    double sum = 0;
    double squares = 0;
    for (const int64_t row : share.train) {
      const double a = values[row * own.corpus.data->sample_shape()[0]];
      sum += a;
      squares += a * a;
    }
    EXPECT_NEAR(sum, 0, 1e-4);
    EXPECT_NEAR(squares, 30, 1e-4);
  }
  EXPECT_THAT([&] { Inputs(wards(), table_and({"data.scaling=client", "split.common_test=9"})); },
              refuses("data.scaling", "shared"));
}

TEST_F(Fitting, WithoutASurveyNothingIsSent) {
  const Names settings{"data.client=site", "data.numeric=a,b", "data.survey=false"};
  const Inputs found(wards(), settings);
  EXPECT_TRUE(found.total.empty());
  EXPECT_TRUE(survey_schema(found.raw, found.config).empty());
  EXPECT_EQ(found.corpus.data->sample_shape(), Shape{4});
  EXPECT_NE(preprocessing_of(found.corpus, 0)["fit"]["mean"], preprocessing_of(found.corpus, 1)["fit"]["mean"]);
  EXPECT_THAT([&] { Inputs(wards(), table_and({"data.survey=false"})); },
              refuses("data.survey", "kind", "data.ignore"));
  EXPECT_THAT([&] { Inputs(wards(), {"data.text=note", "data.survey=false"}); }, refuses("vocabulary"));
  EXPECT_THAT([&] { Inputs(wards(), {"data.numeric=a", "data.survey=false", "data.scaling=shared"}); },
              refuses("data.scaling"));
}

TEST_F(Fitting, PublicRowsTakeTheClientsFit) {
  const Inputs found(wards(), table_and({"data.public=" + scratch.write("open.csv", test::read(wards())).string()}));
  EXPECT_EQ(inputs_of(found.corpus.public_data), inputs_of(found.corpus.data));
  Config servers = found.config;
  servers.set(options::kDataPath, "elsewhere");
  EXPECT_EQ(inputs_of(load_public_data(servers, found.corpus.data->type(), found.total).public_data),
            inputs_of(found.corpus.data));
}

TEST_F(Fitting, AGroupStaysOnOneSide) {
  for (Names settings : {Names{}, Names{"split.scheme=dirichlet", "split.clients=3", "split.common_test=4"},
                         Names{"split.scheme=iid", "split.clients=2", "scenario.stages=2", "split.holdout=time"}}) {
    for (const char* more :
         {"data.client=site", "data.ignore=note", "split.group=patient", "split.validation_fraction=0.3"})
      settings.emplace_back(more);
    const Split split = Inputs(wards(), settings).split;
    std::map<int64_t, std::set<int>> sides;
    std::set<int64_t> rows;
    int side = 0;
    for (const Rows& part : {all_of(split, &Share::train), all_of(split, &Share::validation),
                             all_of(split, &Share::test, split.common_test)}) {
      EXPECT_FALSE(part.empty());
      for (const int64_t row : part) sides[row / 4].insert(side);
      rows.insert(part.begin(), part.end());
      ++side;
    }
    EXPECT_EQ(rows.size(), 120);
    for (const auto& [patient, its] : sides) EXPECT_EQ(its.size(), 1) << patient;
  }
  EXPECT_THAT([&] { Inputs(wards(), table_and({"split.group=site"})); }, refuses("split.group", "none to train on"));
}

TEST_F(Fitting, NoReadingOfAHeldOutWindowIsTrainedOn) {
  for (const Names& settings : {Names{}, Names{"split.holdout=random"}, Names{"split.common_test=30"},
                                Names{"split.clients=3", "split.validation_fraction=0.2"}}) {
    const Inputs found(recording(), settings);
    const Split& split = found.split;
    const Rows held = all_of(split, &Share::test, all_of(split, &Share::validation, split.common_test));
    ASSERT_GE(held.size(), 30);
    ASSERT_FALSE(all_of(split, &Share::train).empty());
    for (const int64_t row : all_of(split, &Share::train)) {
      for (const int64_t other : held) ASSERT_GE(std::abs(row - other), 4);
    }
  }
  const Inputs by_time(recording(), {});
  EXPECT_EQ(std::ranges::min(by_time.split.shares[0].test), 150);
  EXPECT_EQ(by_time.split.shares[0].train.size(), 147);
  EXPECT_THAT(by_time.corpus.warnings, ElementsAre(test::mentions("3 windows are not used")));
}

}  // namespace
}  // namespace medley
