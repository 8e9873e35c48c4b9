#include "core/statistics.h"
#include "core/text.h"
#include "records/history.h"
#include "report/html.h"
#include "report/run/run_text.h"
#include "report/table_formats.h"
#include "support/files.h"

namespace medley::report {
namespace {

using test::mentions;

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

Table table_of(const std::string& name, const std::string& number) {
  Table table({"name", ">gain %"});
  table.add({name, number});
  return table;
}

TEST(Table, ASpreadsheetEvaluatesNothingInItsCsv) {
  const auto row = [](const std::string& name) { return as_csv(table_of(name, "-1.5e-3")).substr(12); };
  EXPECT_EQ(row("plain"), "plain,-1.5e-3\n");
  EXPECT_EQ(row("=1+1"), "'=1+1,-1.5e-3\n");
  EXPECT_EQ(row(" @SUM(A1)"), "' @SUM(A1),-1.5e-3\n");
  EXPECT_EQ(row("-2+3"), "'-2+3,-1.5e-3\n");
  EXPECT_EQ(row("\t=1"), "\\x09=1,-1.5e-3\n");
  EXPECT_EQ(row("a;=1"), "\"a;=1\",-1.5e-3\n");
  EXPECT_EQ(row("say \"a\",\nb"), "\"say \"\"a\"\", b\",-1.5e-3\n");
}

TEST(Table, TextStaysTextInMarkdownLatexAndHtml) {
  EXPECT_EQ(as_markdown(table_of("a|*b*<i>[c]", "1")),
            "| name | gain % |\n|---|--:|\n| a\\|\\*b\\*\\<i\\>\\[c\\] | 1 |\n");
  EXPECT_EQ(as_latex(table_of("[\\input{a}_$&#", "-1.00 ± 0.50")),
            "\\begin{tabular}{lr}\n\\toprule\nname & gain \\% \\\\\n\\midrule\n"
            "{[}\\textbackslash{}input\\{a\\}\\_\\$\\&\\# & $-$1.00 $\\pm$ 0.50 \\\\\n\\bottomrule\n\\end{tabular}\n");
  EXPECT_THAT(as_html(table_of("<b \"&'>", "1")).markup, mentions("<td>&#60;b &#34;&#38;&#39;&#62;</td>"));
  EXPECT_EQ(link_to("javascript:a #1/r.html", "x").markup, R"(<a href="./javascript%3Aa%20%231/r.html">x</a>)");
}

TEST(Statistics, IntervalsAreThoseOfTheTables) {
  for (const auto& [degrees, t] :
       {std::pair(1, 12.706), {2, 4.303}, {3, 3.182}, {4, 2.776}, {29, 2.045}, {999, 1.962}}) {
    EXPECT_NEAR(student_95(degrees), t, 5e-4) << degrees;
  }
  const Estimate three = estimate({1, 2, 3}).value_or(Estimate());
  EXPECT_NEAR(three.margin, 4.3027 / std::sqrt(3), 1e-4);
  EXPECT_FALSE(three.clear());
  EXPECT_FALSE(estimate({5}).value_or(three).clear());
  EXPECT_FALSE(estimate({}));
  EXPECT_NEAR(wilson_interval(0.5, 100).first, 0.4038, 1e-4);
  EXPECT_NEAR(wilson_interval(0, 10).second, 0.2775, 1e-4);
}

TEST(History, SumsEveryRoundAndKeepsAFewHundred) {
  std::string text;
  for (int round = 1; round <= 5001; ++round) {
    text += fmt::format(R"({{"round":{},{}"inner":{{"bytes_up":99,"accuracy":"}}\""}},"bytes_up": 2,"bytes_down":3}})"
                        "\n",
                        round, round % 7 == 0 ? R"("accuracy":0.5,)" : "");
  }
  const test::Scratch scratch;
  const History history = read_history(scratch.write("metrics.jsonl", text + R"({"round":5002,"bytes_up":)"));
  EXPECT_EQ(history.rounds, 5001);
  EXPECT_EQ(history.bytes_up, 2 * 5001);
  EXPECT_EQ(history.played.back().round, 5001);
  EXPECT_THAT(history.evaluated, testing::SizeIs(testing::AllOf(testing::Gt(100), testing::Le(256))));
  EXPECT_EQ(history.evaluated.front().round, 7);
  EXPECT_EQ(history.evaluated.back().round, 4998);
  for (const LoggedRound& logged : history.evaluated) EXPECT_EQ(logged.bytes, 5 * logged.line.round);

  EXPECT_THAT([&] { read_history(scratch.write("bad.jsonl", "{}\n{\"a\n")); }, test::refuses("bad.jsonl:2"));
}

TEST(Results, ARunIsDescribedWithWhateverItsSummaryHas) {
  RunSummary summary = read_summary(test::source_dir() / "tests/data/run-format1");
  EXPECT_THAT(describe_run(summary), testing::Not(mentions("Other measures")));
  summary.clients[0].name = "Basel";
  summary.scores.test.measures = {{"macro_f1", 0.25}, {"auc", std::nullopt}};
  summary.best_round = {.round = 1, .by = "accuracy", .test = {0.75}};
  summary.stopped_early = true;
  EXPECT_THAT(describe_run(summary), mentions("Basel  shufflenet", "%: macro F1 25.00\n", "Stopped early",
                                              "accuracy: 1, with test accuracy 75.00%"));
}

}  // namespace
}  // namespace medley::report
