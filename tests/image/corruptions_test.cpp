#include "image/corruptions.h"

#include <rapidcheck/gtest.h>

#include <cmath>

#include "formats/images/jpeg.h"
#include "image/filters.h"
#include "image/textures.h"
#include "support/files.h"

namespace medley {
namespace {

using testing::Each;
using testing::FloatNear;
using testing::Pointwise;

Image after(const Image& image, const std::string& name, int severity, int seed = 0) {
  Stream stream(seed, 0, 0, "corruptions");
  return corrupted(image, name, severity, stream);
}

Image cloud(int64_t channels, int64_t height, int64_t width, int seed = 0) {
  Stream stream(seed, 0, 0, "cloud");
  Image image(channels, height, width);
  for (int64_t c = 0; c < channels; ++c) std::ranges::copy(plasma(height, width, 1.3, stream).values, image.plane(c));
  return quantised(scaled(image, 200, 20));
}

double distance(const Image& a, const Image& b) {
  double squares = 0;
  for (const float gap : blended(a, 1, b, -1).values) squares += gap * gap;
  return std::sqrt(squares / static_cast<double>(a.size()));
}

RC_GTEST_PROP(Corruptions, SuitAnyImageAndRepeatFromTheirSeed, (uint8_t seed)) {
  const auto side = [] { return *rc::gen::resize(100, rc::gen::inRange(1, 41)); };
  const int height = side();
  const Image image = cloud(*rc::gen::element(1, 3), height, side(), seed);
  for (const std::string& name : corruption_names()) {
    const Image result = after(image, name, 1 + seed % kMaxSeverity, seed);
    RC_ASSERT(result.channels == image.channels && result.height == image.height && result.width == image.width);
    RC_ASSERT(std::ranges::all_of(result.values, [](float value) { return value >= 0 && value <= kWhite; }));
    RC_ASSERT(result.values == after(image, name, 1 + seed % kMaxSeverity, seed).values);
  }
}

TEST(Corruptions, AllFifteenDoMoreHarmAtTheTopSeverity) {
  ASSERT_EQ(corruption_names().size(), 15U);
  for (const int64_t channels : {1, 3}) {
    for (const std::string& name : corruption_names()) {
      std::array<double, 2> harm{};
      for (int seed = 0; seed < 4; ++seed) {
        const Image image = cloud(channels, 32, 32, seed);
        harm[0] += distance(after(image, name, 1, seed), image) / 4;
        harm[1] += distance(after(image, name, 5, seed), image) / 4;
      }
      EXPECT_GT(harm[0], 0.5) << name;
      // Elastic trades a wide affine move for local ripples as its severity rises.
      EXPECT_GT(harm[1], name == "elastic" ? 5 : harm[0]) << name;
    }
  }
}

// corruptions.md, check 2.
TEST(Corruptions, FlatImagesStayFlat) {
  for (int severity = 1; severity <= kMaxSeverity; ++severity) {
    for (const char* name :
         {"defocus_blur", "glass_blur", "motion_blur", "zoom_blur", "contrast", "elastic", "pixelate"}) {
      EXPECT_EQ(quantised(after(Image(3, 32, 32, 77), name, severity)), Image(3, 32, 32, 77)) << name;
    }
    for (const char* name : {"shot_noise", "fog"})
      EXPECT_EQ(after(Image(3, 32, 32), name, severity), Image(3, 32, 32)) << name;
  }
}

// Check 3.
TEST(Corruptions, ContrastAndBrightnessGiveTheWorkedValues) {
  const auto result = [](Image image, const std::vector<float>& values, const char* name) {
    image.values = values;
    return scaled(after(scaled(image, kWhite), name, 2), 1 / kWhite).values;
  };
  EXPECT_THAT(result(Image(1, 1, 2), {0.2, 0.6}, "contrast"), Pointwise(FloatNear(1e-5), {0.3F, 0.5F}));
  EXPECT_THAT(result(Image(3, 1, 1), {0.2, 0.4, 0.1}, "brightness"), Pointwise(FloatNear(1e-5), {0.25F, 0.5F, 0.125F}));
  EXPECT_THAT(result(Image(3, 1, 1), {0, 0, 0}, "brightness"), Each(FloatNear(0.1, 1e-5)));
}

// Check 4.
TEST(Corruptions, BlursHaveTheWorkedTaps) {
  Image point(1, 31, 31);
  point.at(0, 15, 15) = 1;
  const std::array taps{0.106507, 0.786986, 0.106507};
  const Image defocused = after(point, "defocus_blur", 2);
  for (int i = 0; i < 9; ++i) EXPECT_NEAR(defocused.at(0, 14 + i / 3, 14 + i % 3), taps[i / 3] * taps[i % 3], 1e-5);
  EXPECT_NEAR(after(point, "defocus_blur", 4).at(0, 15, 14), 1.0 / 5, 1e-5);
  EXPECT_NEAR(after(point, "defocus_blur", 5).at(0, 14, 14), 1.0 / 9, 1e-5);

  const std::array weights{0.570348, 0.345934, 0.077188, 0.006336};
  const Image streak = streaked(point, 6, 1, 0);
  for (int i = 0; i < 4; ++i) EXPECT_NEAR(streak.at(0, 15, 15 - i), weights[i], 1e-5);
  EXPECT_NEAR(after(point, "motion_blur", 1).at(0, 15, 15), weights[0], 1e-5);
}

// Check 5. The first quantiser follows the DQT marker, its length and the table's number.
TEST(Corruptions, JpegHasTheWorkedQuantisers) {
  const Image image = cloud(3, 32, 32);
  int severity = 0;
  for (const auto& [quality, quantiser] : {std::pair(80, 6), {65, 11}, {58, 13}, {50, 16}, {40, 20}}) {
    const std::string file = encode_jpeg(image, quality);
    EXPECT_EQ(file.at(file.find("\xFF\xDB") + 5), quantiser);
    EXPECT_EQ(after(image, "jpeg", ++severity), through_jpeg(image, quality));
  }
}

TEST(Corruptions, NoisesHaveTheirStatedSpread) {
  const Image grey(3, 100, 100, 102);
  EXPECT_NEAR(distance(after(grey, "gaussian_noise", 3), grey), 0.08 * 255, 0.3);
  for (const auto& [severity, photons] : {std::pair(1, 500.0), {5, 50.0}}) {
    const Image shot = after(grey, "shot_noise", severity);
    EXPECT_NEAR(distance(shot, grey), 255 * std::sqrt(0.4 / photons), 0.3);
    EXPECT_NEAR(mean_of(shot.plane(0), shot.size()), 102, 0.4);
  }
  const Image speckled = after(grey, "impulse_noise", 4);
  for (const float extreme : {0.0F, kWhite}) EXPECT_NEAR(std::ranges::count(speckled.values, extreme), 750, 90);
}

}  // namespace
}  // namespace medley
