#include "data/scenario/scenario.h"

#include <set>

#include "data/split/partition.h"
#include "support/configs.h"
#include "support/files.h"

namespace medley {
namespace {

using test::refuses;

// Noise, in four classes.
Dataset images(int64_t count, const Shape& sample, DType dtype = DType::kUint8) {
  Shape shape = sample;
  shape.insert(shape.begin(), count);
  Dataset data{.samples = Array(dtype, shape), .classes = 4};
  Stream stream(0, 0, 0, "images");
  for (int64_t i = 0; i < data.samples.count(); ++i) {
    const auto pixel = static_cast<uint8_t>(stream.below(256));
    if (dtype == DType::kUint8) data.samples.values<uint8_t>()[i] = pixel;
    if (dtype == DType::kFloat32) data.samples.values<float>()[i] = (static_cast<float>(pixel) / 255 - 0.5F) / 0.5F;
  }
  for (int64_t row = 0; row < count; ++row) data.labels.push_back(row % 4);
  return data;
}

class Scenario : public testing::Test {
 protected:
  ScenarioData scene(const Names& settings, int64_t seed = 1) {
    Config config = test::data_config({"split.scheme=iid", "split.clients=2"});
    for (const std::string& setting : settings) config.assign(setting);
    split = partition(corpus, config, seed, 10, corpus.warnings);
    return apply_scenario(corpus, split, config, seed);
  }

  auto making(const Names& settings) {
    return [this, settings] { scene(settings); };
  }

  int64_t corrupted_among(const ScenarioData& made, const Rows& rows) const {
    return std::ranges::count_if(rows, [&](int64_t row) { return made.data->image(row) != corpus.data->image(row); });
  }

  void use(Dataset data) { corpus.data = std::make_shared<Dataset>(std::move(data)); }
  void use_public(Dataset data) { corpus.public_data = std::make_shared<Dataset>(std::move(data)); }

  Corpus corpus{.data = std::make_shared<Dataset>(images(400, {3, 12, 12}))};
  Split split;
};

// corruptions.md, check 1.
TEST_F(Scenario, TheRateIsExactAndRepeatable) {
  use(images(1001, {3, 12, 12}));
  const Names half{"split.clients=1", "split.test_fraction=0", "scenario.corruption_rate=0.5",
                   "scenario.corruptions=gaussian_noise,fog"};
  const ScenarioData first = scene(half);
  EXPECT_EQ(corrupted_among(first, split.shares[0].train), 500);
  EXPECT_EQ(first.data->labels, corpus.data->labels);
  EXPECT_TRUE(std::ranges::equal(scene(half).data->samples.bytes(), first.data->samples.bytes()));
  EXPECT_FALSE(std::ranges::equal(scene(half, 2).data->samples.bytes(), first.data->samples.bytes()));
  EXPECT_TRUE(
      std::ranges::equal(scene({"scenario.corruption_rate=0"}).data->samples.bytes(), corpus.data->samples.bytes()));
}

TEST_F(Scenario, EachClientHasItsOwnRateAndTestsAreKeptBothWays) {
  const ScenarioData made = scene({"scenario.corruption_rate=[0, 1]", "scenario.corruptions=snow,fog",
                                   "split.validation_fraction=0.2", "split.common_validation=40"});
  EXPECT_EQ(corrupted_among(made, split.shares[0].train), 0);
  EXPECT_EQ(corrupted_among(made, split.shares[1].train), 108);
  EXPECT_EQ(corrupted_among(made, split.shares[1].validation), 27);
  EXPECT_EQ(corrupted_among(made, split.common_validation), 40);
  EXPECT_EQ(corrupted_among(made, made.corrupted_rows), 0);
  ASSERT_EQ(made.corrupted_rows.size(), 90U);
  for (int64_t i = 0; i < 90; ++i) {
    EXPECT_NE(made.corrupted_test->image(i), corpus.data->image(made.corrupted_rows[i]));
    EXPECT_EQ(made.corrupted_test->labels[i], corpus.data->labels[made.corrupted_rows[i]]);
  }
  EXPECT_EQ(std::set(made.corruption_kinds.begin(), made.corruption_kinds.end()), (std::set<int64_t>{0, 1}));
}

TEST_F(Scenario, SeveritiesStayInTheirRange) {
  const Dataset black = images(400, {1, 2, 2});
  std::ranges::fill(black.samples.bytes(), std::byte{0});
  use(black);
  const auto levels = [&](Names settings) {
    settings.insert(settings.end(), {"scenario.corruption_rate=0", "scenario.corruptions=brightness"});
    const ScenarioData made = scene(settings);
    const auto values = made.corrupted_test->samples.values<uint8_t>();
    return std::set<int>(values.begin(), values.end());
  };
  EXPECT_THAT(levels({}), testing::ElementsAre(13, 26, 38, 51));
  EXPECT_THAT(levels({"scenario.min_severity=5", "scenario.max_severity=5"}),
              testing::ElementsAre(testing::AnyOf(76, 77)));
}

TEST_F(Scenario, FloatImagesAreCorruptedAsTheirPixelsWouldBe) {
  const ScenarioData bytes = scene({"scenario.corruption_rate=0.5"});
  use(images(400, {3, 12, 12}, DType::kFloat32));
  const ScenarioData floats = scene({"scenario.corruption_rate=0.5"});
  for (int64_t row = 0; row < 400; ++row) ASSERT_EQ(floats.data->image(row), bytes.data->image(row));
}

TEST_F(Scenario, WrongLabelsAreExactlySoManyAndNeverInTests) {
  for (const std::string kind : {"symmetric", "pair"}) {
    const ScenarioData made = scene({"scenario.label_noise_rate=0.4,0", "scenario.label_noise=" + kind});
    std::map<int64_t, int> steps;
    for (int64_t row = 0; row < 400; ++row) {
      const int64_t step = (made.data->labels[row] - corpus.data->labels[row] + 4) % 4;
      ++steps[step];
      if (step != 0) EXPECT_THAT(split.shares[0].train, testing::Contains(row));
    }
    EXPECT_EQ(steps[0], 400 - 60);
    EXPECT_EQ(steps.size(), kind == "pair" ? 2U : 4U);
    EXPECT_GT(steps[1], 10);
  }
}

TEST_F(Scenario, CommonSetsAreNobodysAndTestsComeFromTheOfficialFiles) {
  Dataset data = images(400, {1, 2, 2});
  data.official_test = 100;
  use(data);
  scene({"split.common_test=60", "split.common_validation=50", "data.limit=200"});
  EXPECT_THAT(split.common_test, testing::Each(testing::Ge(300)));
  std::set<int64_t> all;
  for (const Rows& rows : {split.common_test, split.common_validation, split.shares[0].train, split.shares[1].train}) {
    all.insert(rows.begin(), rows.end());
  }
  EXPECT_EQ(all.size(), 310U);
  EXPECT_EQ(split.test_of(1), split.common_test);
  EXPECT_EQ(split_from_arrays(split_to_arrays(split), 400, ""), split);
  EXPECT_THAT(making({"split.common_test=400"}), refuses("split.common_test", "only 400"));
}

TEST_F(Scenario, PublicImagesAreBroughtToTheClientsShape) {
  const Dataset grey = images(30, {1, 28, 20});
  std::ranges::fill(grey.samples.bytes(), std::byte{90});
  use_public(grey);
  const View converted = scene({"data.public_limit=20"}).public_data;
  EXPECT_EQ(converted.size(), 20);
  EXPECT_EQ(converted.image(19), Image(3, 12, 12, 90));
  EXPECT_NE(scene({"scenario.public_corruption_rate=1", "scenario.corruptions=fog"}).public_data.image(0),
            converted.image(0));

  use(images(400, {1, 8, 8}));
  use_public(images(30, {3, 32, 32}, DType::kFloat32));
  EXPECT_EQ(scene({}).public_data.sample_shape(), (Shape{1, 8, 8}));
}

TEST_F(Scenario, BadInputNamesTheCauseAndTheRemedy) {
  EXPECT_THAT(making({"scenario.corruption_rate=1.5"}), refuses("from 0 to 1", "1.5"));
  EXPECT_THAT(making({"scenario.corruption_rate=0.5,-1"}), refuses("from 0 to 1"));
  EXPECT_THAT(making({"scenario.corruption_rate=[]"}), refuses("a number"));
  EXPECT_THAT(making({"scenario.label_noise_rate=0,0,1"}), refuses("3 rates for 2 clients"));
  EXPECT_THAT(making({"scenario.corruptions=frog"}), refuses("mean \"fog\""));
  EXPECT_THAT(making({"scenario.min_severity=5"}), refuses("above scenario.max_severity"));

  use_public(images(30, {9, 1, 128}, DType::kFloat32));
  EXPECT_THAT(making({}), refuses("9×1×128", "3×12×12", "data.public is not images", "Use public data"));
  use(images(400, {9, 1, 128}, DType::kFloat32));
  EXPECT_EQ(scene({"scenario.label_noise_rate=0.1"}).public_data.size(), 30);
  EXPECT_THAT(making({"scenario.corruption_rate=0.5"}),
              refuses("scenario.corruption_rate", "needs images", "9×1×128", "Leave this key out"));

  const Dataset readings = images(400, {1, 4, 4}, DType::kFloat32);
  readings.samples.values<float>()[100] = 9.81F;
  use(readings);
  EXPECT_THAT(making({"scenario.corruption_rate=0.5"}), refuses("9.81", "data.mean"));
}

}  // namespace
}  // namespace medley
