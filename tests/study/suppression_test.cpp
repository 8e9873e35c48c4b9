#include "study/description/suppression.h"

#include <gmock/gmock.h>

#include <map>
#include <set>

namespace medley::description {
namespace {

// Whoever knows the rule and the total can list every table that gives what is shown.
TEST(Suppression, LeavesEverySmallCountOpenToOneWhoKnowsTheRule) {
  constexpr int64_t kLeast = 5;
  for (const int64_t total : {5, 6, 9, 14, 23}) {
    std::map<Rows, std::vector<Rows>> tables_behind;
    for (int64_t number = 0; number < (total + 1) * (total + 1) * (total + 1); ++number) {
      Rows cells{number % (total + 1), number / (total + 1) % (total + 1), number / (total + 1) / (total + 1)};
      cells.push_back(total - cells[0] - cells[1] - cells[2]);
      if (cells.back() < 0) continue;
      Rows shown;
      for (const Count& count : suppressed(cells, kLeast)) {
        const int64_t truth = cells[shown.size() / 2];
        ASSERT_TRUE(count.low <= truth && truth <= count.high);
        shown.insert(shown.end(), {count.low, count.high});
      }
      tables_behind[shown].push_back(cells);
    }
    for (const auto& [shown, tables] : tables_behind) {
      for (size_t cell = 0; cell < 4; ++cell) {
        std::set<int64_t> possible;
        for (const Rows& table : tables) possible.insert(table[cell]);
        const auto small = std::ranges::count_if(possible, [](int64_t count) { return count > 0 && count < kLeast; });
        EXPECT_TRUE(small == 0 || small == kLeast - 1) << fmt::format("cell {} of {}", cell, tables.front());
      }
    }
  }
}

TEST(Suppression, ShowsAllThatItCan) {
  EXPECT_THAT(suppressed(Rows{40, 0, 5}, 5), testing::ElementsAre(Count{40, 40}, Count{0, 0}, Count{5, 5}));
  EXPECT_THAT(suppressed(Rows{2, 40, 0, 9}, 5),
              testing::ElementsAre(Count{1, 4}, Count{38, 41}, Count{0, 0}, Count{9, 9}));
  EXPECT_THAT(suppressed(Rows{2, 1}, 1), testing::ElementsAre(Count{2, 2}, Count{1, 1}));
}

}  // namespace
}  // namespace medley::description
