#include "core/text.h"
#include "report/results.h"
#include "report/table.h"
#include "support/files.h"

namespace medley {
namespace {

TEST(Table, AlignsByCharactersAndKeepsTextAsText) {
  Table table({"name", ">n"});
  table.add({"é≤", "100"});
  table.add({"\x1b\n", "5"});
  EXPECT_EQ(table.text(), "name     n\né≤     100\n\\x1b     5\n");
}

TEST(Text, AShellWordIsOneWord) {
  EXPECT_EQ(shell_word("runs/a-1"), "runs/a-1");
  EXPECT_EQ(shell_word("it's $(x)"), R"('it'\''s $(x)')");
}

TEST(Comparison, GivesTheMeanAndDeviationOverSeeds) {
  const auto run = [](const char* method, const Json& accuracy) {
    return Json{{"method", method},           {"accuracy", accuracy}, {"validation_accuracy", nullptr},
                {"majority_accuracy", 0.25},  {"scalars_up", 1000},   {"scalars_down", 0},
                {"round_seconds", {1.0, 2.0}}};
  };
  const std::string text = describe_comparison({run("a", 0.5), run("b", nullptr), run("a", 0.7), run("b", nullptr)});
  EXPECT_THAT(text, testing::ContainsRegex("a +2 +60.00 ± 14.14 +1,000 +0 +1.50\nb +2 +- "));
  EXPECT_THAT(text, testing::ContainsRegex("majority guess. +2 +25.00"));
}

}  // namespace
}  // namespace medley
