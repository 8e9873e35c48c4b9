#include "core/memory/vector_ops.h"

#include <cmath>
#include <limits>

#include "core/memory/huge_pages.h"
#include "medley/random.h"
#include "support/files.h"

namespace medley {
namespace {

constexpr size_t kCount = 37;  // whole vectors and a remainder, for every instruction set

std::vector<float> drawn(int64_t seed) {
  Stream stream(seed, 0, 0, "sweeps");
  std::vector<float> values(kCount);
  for (float& value : values) value = static_cast<float>(stream.normal());
  return values;
}

TEST(Sweeps, FindAValueThatIsNotFiniteAnywhere) {
  using Limits = std::numeric_limits<float>;
  EXPECT_TRUE(vector_ops::all_finite({}));
  EXPECT_TRUE(vector_ops::all_finite(std::vector(kCount, Limits::max())));
  for (size_t i = 0; i < kCount; ++i) {
    for (const float bad : {Limits::quiet_NaN(), Limits::infinity(), -Limits::infinity()}) {
      std::vector<float> values = drawn(1);
      values[i] = bad;
      EXPECT_FALSE(vector_ops::all_finite(values)) << i;
      EXPECT_TRUE(vector_ops::all_finite(std::span(values).first(i))) << i;
    }
  }
}

TEST(Sweeps, AddInFloat64AndNoFurtherThanAsked) {
  const std::vector<float> values = drawn(1);
  std::vector<double> total(kCount, 1e9);
  vector_ops::add_weighted(std::span(values).subspan(1), 53, total.data());
  for (size_t i = 1; i < kCount; ++i) EXPECT_EQ(total[i - 1], 1e9 + 53 * static_cast<double>(values[i]));
  EXPECT_EQ(total.back(), 1e9);
}

class Descents : public testing::Test {
 protected:
  vector_ops::Descent descent() {
    return {.weights = weights, .gradient = gradient.data(), .decay = 0.25, .pull = 0.5, .anchor = anchor.data()};
  }
  double slope(size_t i) const { return gradient[i] + 0.25 * start[i] + 0.5 * (start[i] - anchor[i]); }

  const std::vector<float> start = drawn(1);
  const std::vector<float> gradient = drawn(2);
  const std::vector<float> anchor = drawn(3);
  const std::vector<float> mean_before = drawn(4);
  std::vector<float> weights = start;
  std::vector<float> mean = mean_before;
};

TEST_F(Descents, SgdFollowsItsFormula) {
  vector_ops::step_sgd(descent(), 0.1F, 0.9F, mean.data());
  for (size_t i = 0; i < kCount; ++i) {
    EXPECT_NEAR(mean[i], 0.9 * mean_before[i] + slope(i), 1e-5);
    EXPECT_NEAR(weights[i], start[i] - 0.1 * mean[i], 1e-5);
  }
}

TEST_F(Descents, AdamFollowsItsFormula) {
  std::vector<float> square(kCount, 0.01F);
  vector_ops::step_adam(descent(), {.rate = 0.1, .beta1 = 0.9, .beta2 = 0.999, .epsilon = 0.01, .step = 3}, mean.data(),
                        square.data());
  for (size_t i = 0; i < kCount; ++i) {
    EXPECT_NEAR(mean[i], 0.9 * mean_before[i] + 0.1 * slope(i), 1e-5);
    EXPECT_NEAR(square[i], 0.999 * 0.01 + 0.001 * slope(i) * slope(i), 1e-7);
    const double spread = std::sqrt(square[i] / (1 - std::pow(0.999, 3))) + 0.01;
    EXPECT_NEAR(weights[i], start[i] - 0.1 * mean[i] / (1 - std::pow(0.9, 3)) / spread, 1e-5);
  }
}

TEST(LargeBlocks, OfWorkMemoryMoveIntoBlocksOfOtherSizes) {
  constexpr size_t kSize = 2 * kLeastRecycled;
  const auto filled = [](size_t bytes, int value) {
    auto block = allocate_work_pages(bytes);
    std::fill_n(block.get(), bytes, static_cast<std::byte>(value));
    return block;
  };
  const auto count = [](const std::shared_ptr<std::byte>& block, size_t bytes, int value) -> size_t {
    return std::count(block.get(), block.get() + bytes, static_cast<std::byte>(value));
  };
  release_spare_pages();
  const auto held = filled(kSize, 1);
  std::pair(filled(kSize, 2), filled(kSize, 2)) = {};
  auto larger = allocate_work_pages(3 * kSize);
  EXPECT_EQ(count(larger, 3 * kSize, 2), 2 * kSize);
  std::fill_n(larger.get(), 3 * kSize, std::byte{3});
  larger.reset();
  EXPECT_EQ(count(allocate_work_pages(kLeastRecycled), kLeastRecycled, 3), kLeastRecycled);
  release_spare_pages();
  EXPECT_EQ(count(allocate_work_pages(kSize), kSize, 0), kSize);
  EXPECT_EQ(count(held, kSize, 1), kSize);
}

TEST(LargeBlocks, BeginOnAHugePageAndAreUsedAgainOnlyOnceFreed) {
  constexpr size_t kBytes = kHugePage + 12345;
  std::shared_ptr<std::byte> first = allocate_pages(kBytes);
  const std::shared_ptr<std::byte> second = allocate_pages(kBytes);
  EXPECT_NE(first, second);
  EXPECT_EQ(reinterpret_cast<uintptr_t>(first.get()) % kHugePage, 0U);
  first.get()[kBytes - 1] = std::byte{7};
  first.reset();
  EXPECT_EQ(allocate_pages(kBytes).get()[kBytes - 1], std::byte{7});
  release_spare_pages();
  EXPECT_EQ(allocate_pages(kBytes).get()[kBytes - 1], std::byte{0});
}

}  // namespace
}  // namespace medley
