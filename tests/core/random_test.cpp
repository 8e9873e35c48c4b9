#include "medley/random.h"

#include <gmock/gmock.h>

#include <numeric>
#include <set>

namespace medley {
namespace {

template <class Draw>
std::pair<double, double> mean_and_variance(const Draw& draw) {
  constexpr int kDraws = 100'000;
  double sum = 0;
  double squares = 0;
  for (int i = 0; i < kDraws; ++i) {
    const double value = draw();
    sum += value;
    squares += value * value;
  }
  return {sum / kDraws, squares / kDraws - sum * sum / kDraws / kDraws};
}

auto about(double mean, double variance) {
  return testing::Pair(testing::DoubleNear(mean, 0.01), testing::DoubleNear(variance, 0.03 * variance));
}

// Computed apart from this code, from the definitions of SplitMix64 and xoshiro256**. A change here changes every
// split.
TEST(Stream, BitsArePinned) {
  Stream stream(1, 2, 3, "test");
  EXPECT_EQ(stream.bits(), 0x230AA2158BBD4482U);
  EXPECT_EQ(stream.bits(), 0x71F04E04A9C77515U);
}

TEST(Stream, EveryPartOfTheKeyMatters) {
  const Stream base(1, 2, 3, "a");
  std::set<uint64_t> draws;
  for (Stream stream :
       {base, Stream(2, 1, 3, "a"), Stream(1, 3, 2, "a"), Stream(0, 2, 3, "a"), Stream(1, kServer, 3, "a"),
        Stream(1, 2, 4, "a"), Stream(1, 2, 3, "ab"), base.fork("b"), base.fork("")}) {
    EXPECT_TRUE(draws.insert(stream.bits()).second);
  }
}

TEST(Stream, AForkDoesNotDependOnEarlierDraws) {
  Stream stream(1, 0, 0, "a");
  const uint64_t before = stream.fork("b").bits();
  stream.bits();
  EXPECT_EQ(stream.fork("b").bits(), before);
}

TEST(Stream, DistributionsHaveTheirMoments) {
  Stream stream(1, 0, 0, "moments");
  EXPECT_THAT(mean_and_variance([&] { return stream.uniform(); }), about(0.5, 1.0 / 12));
  EXPECT_THAT(mean_and_variance([&] { return stream.normal(); }), about(0, 1));
  EXPECT_THAT(mean_and_variance([&] { return stream.exponential(); }), about(1, 1));
  EXPECT_THAT(mean_and_variance([&] { return static_cast<double>(stream.below(3)); }), about(1, 2.0 / 3));
  EXPECT_THAT(mean_and_variance([&] { return static_cast<double>(stream.permutation(3)[2]); }), about(1, 2.0 / 3));
  for (const double alpha : {0.1, 1.0, 5.0}) {
    EXPECT_THAT(mean_and_variance([&] { return stream.dirichlet(alpha, 4)[0]; }),
                about(0.25, 3.0 / 16 / (4 * alpha + 1)));
  }
}

TEST(Stream, ATinyAlphaStillGivesShares) {
  const std::vector<double> shares = Stream(1, 0, 0, "tiny").dirichlet(1e-6, 5);
  EXPECT_DOUBLE_EQ(std::accumulate(shares.begin(), shares.end(), 0.0), 1);
}

}  // namespace
}  // namespace medley
