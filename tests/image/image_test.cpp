// Pixel operations, held to Pillow's results, and the views that are made of them.
#include <numeric>
#include <set>

#include "formats/arrays/safetensors.h"
#include "formats/images/jpeg.h"
#include "image/corruptions.h"
#include "image/pixel_ops.h"
#include "image/views.h"
#include "support/files.h"

namespace medley {
namespace {

using testing::AllOf;
using testing::Each;
using testing::Ge;
using testing::Le;

class Pillow : public testing::Test {
 protected:
  Image stored(const std::string& name) const {
    const Array& array = arrays.at(name);
    Image image(array.shape()[0], array.shape()[1], array.shape()[2]);
    std::ranges::copy(array.values<uint8_t>(), image.values.begin());
    return image;
  }

  // How far each value is from Pillow's, in levels.
  std::vector<float> gaps(const std::string& name, const Image& ours) const {
    const Image theirs = stored(name);
    EXPECT_EQ(std::tie(ours.channels, ours.height, ours.width), std::tie(theirs.channels, theirs.height, theirs.width));
    EXPECT_NE(theirs, input) << name;
    std::vector<float> all = blended(quantised(ours), 1, theirs, -1).values;
    for (float& gap : all) gap = std::abs(gap);
    return all;
  }

  float worst(const std::string& name, const Image& ours) const { return std::ranges::max(gaps(name, ours)); }
  float mean(const std::string& name, const Image& ours) const { return mean_of(gaps(name, ours).data(), ours.size()); }

  Arrays arrays = parse_safetensors(test::read(test::source_dir() / "tests/data/pillow.safetensors"), "pillow").arrays;
  Image input = stored("input");
  Stream stream{1, 0, 0, "pillow"};
};

TEST_F(Pillow, TablesAndMovesAreExact) {
  EXPECT_EQ(worst("autocontrast", autocontrast(input)), 0);
  EXPECT_EQ(worst("equalize", equalize(input)), 0);
  EXPECT_EQ(worst("posterize 3", posterize(input, 3)), 0);
  EXPECT_EQ(worst("solarize 190", solarize(input, 190)), 0);
  EXPECT_EQ(worst("translate 3 -2", warped(input, {1, 0, 3, 0, 1, -2}, false)), 0);
  EXPECT_EQ(worst("rotate -13 nearest", rotated(input, -13, false)), 0);
  EXPECT_EQ(worst("flip", flipped(input)), 0);
  EXPECT_EQ(worst("jpeg 58", corrupted(input, "jpeg", 3, stream)), 0);
  EXPECT_EQ(worst("grey jpeg 40", corrupted(stored("grey"), "jpeg", 5, stream)), 0);
}

// Pillow works in float64 here, so a value at the edge of a level may fall on its other side.
TEST_F(Pillow, BilinearWarpsDifferRarelyAndByOneLevel) {
  for (const auto& [name, ours] : {std::pair("rotate 8", rotated(input, 8)),
                                   {"shear x 0.07", warped(input, {1, 0.07F, 0, 0, 1, 0})},
                                   {"shear y -0.05", warped(input, {1, 0, 0, -0.05F, 1, 0})}}) {
    EXPECT_LE(worst(name, ours), 1) << name;
    EXPECT_LE(mean(name, ours), 0.03) << name;
  }
}

// Pillow goes back to 8 bits between steps, and we do so once.
TEST_F(Pillow, ColoursAndSizesAgreeToRounding) {
  EXPECT_LE(worst("brightness 1.3", with_brightness(input, 1.3F)), 1);
  EXPECT_LE(worst("contrast 0.7", with_contrast(input, 0.7F)), 1);
  EXPECT_LE(worst("saturation 1.4", with_saturation(input, 1.4F)), 1);
  EXPECT_LE(worst("grey", luma(input)), 1);
  EXPECT_LE(worst("resize 17 40", resized(input, 17, 40, Resampling::kBilinear)), 1);
  EXPECT_LE(worst("pixelate 3", corrupted(input, "pixelate", 3, stream)), 1);
  EXPECT_LE(mean("hue 20/255", with_hue_turned(input, 20.0F / 255)), 1);  // Its hue has 255 steps.
  EXPECT_LE(mean("blur 1.5", blurred(input, 1.5)), 1);                    // Its Gaussian is three box blurs.
}

TEST(Filters, BordersFoldAsNamed) {
  Image line(1, 1, 3);
  line.values = {1, 2, 3};
  const auto padded = [&](Border border) { return cropped(line, {0, -2, 1, 7}, border).values; };
  EXPECT_THAT(padded(Border::kBlack), testing::ElementsAre(0, 0, 1, 2, 3, 0, 0));
  EXPECT_THAT(padded(Border::kReplicate), testing::ElementsAre(1, 1, 1, 2, 3, 3, 3));
  EXPECT_THAT(padded(Border::kMirror), testing::ElementsAre(3, 2, 1, 2, 3, 2, 1));
  EXPECT_THAT(padded(Border::kSymmetric), testing::ElementsAre(2, 1, 1, 2, 3, 3, 2));
}

TEST(Filters, ZoomStretchesTheCentreWithCornersAligned) {
  Image ramp(1, 1, 8);
  std::iota(ramp.values.begin(), ramp.values.end(), 0);
  EXPECT_EQ(zoomed(ramp, 1), ramp);
  const Image twice = zoomed(ramp, 2);
  for (int x = 0; x < 8; ++x) EXPECT_NEAR(twice.values[x], 2 + 3.0 * x / 7, 1e-5);
}

using Views = Pillow;

// rahfl.md, check 5.
TEST_F(Views, AugMixWithNoShareIsTheOriginalAndNeverLeavesTheRange) {
  for (int draw = 0; draw < 100; ++draw) {
    EXPECT_EQ(augmix(input, 0, stream), input);
    const Image mix = augmix(input, 1, stream);
    EXPECT_NE(mix, input);
    EXPECT_THAT(mix.values, Each(AllOf(Ge(0), Le(255))));
  }
}

TEST_F(Views, TheOriginalViewTakesEveryShiftAndFlip) {
  std::set<std::vector<float>> seen;
  for (int draw = 0; draw < 2000; ++draw) seen.insert(shifted_view(input, Border::kMirror, stream).values);
  EXPECT_EQ(seen.size(), 9U * 9 * 2);
  EXPECT_TRUE(seen.contains(input.values));
}

TEST_F(Views, AFifthOfSimpleViewsAreGrey) {
  int grey = 0;
  for (int draw = 0; draw < 1000; ++draw) {
    const Image view = simple_view(input, stream);
    grey += std::equal(view.plane(0), view.plane(1), view.plane(2)) ? 1 : 0;
  }
  EXPECT_NEAR(grey, 200, 40);
}

TEST_F(Views, KeepAnyShape) {
  for (const Image& image : {Image(1, 1, 1, 7), Image(3, 2, 50, 255), stored("grey")}) {
    for (int draw = 0; draw < 50; ++draw) {
      for (const Image& view : {simple_view(image, stream), augmix(image, stream), public_view(image, stream)}) {
        ASSERT_EQ(std::tie(view.channels, view.height, view.width),
                  std::tie(image.channels, image.height, image.width));
        ASSERT_THAT(view.values, Each(AllOf(Ge(0), Le(255))));
      }
    }
  }
}

}  // namespace
}  // namespace medley
