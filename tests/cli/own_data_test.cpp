// From a user's files to a finished run, through the command line.
#include "formats/images/jpeg.h"
#include "medley/random.h"
#include "support/inputs.h"
#include "support/process.h"

namespace medley {
namespace {

using test::mentions;
using test::run_medley;

// Three clients of 40 samples in two easy classes. Returns the name of the file or folder.
std::string write_data(const test::Scratch& scratch, const std::string& kind) {
  Stream stream(1, 0, 0, kind);
  std::string table = kind == "text" ? "site,body,label\n" : "id,hospital,seen,a,b,ward,label\n";
  std::vector<float> windows;
  Rows labels;
  Rows subjects;
  for (int row = 0; row < 120; ++row) {
    const int64_t label = row % 2;
    const auto word = [&] { return fmt::format("w{}", stream.below(6) + 6 * label); };
    table += kind == "text"
                 ? fmt::format("{},{} {} {} {} {},{}\n", row / 40, word(), word(), word(), word(), word(), label)
                 : fmt::format("{},h{},2024-01-{},{},{},{},{}\n", row, row / 40, row % 28 + 1,
                               6 * label + stream.normal(), stream.normal(), word(), label);
    for (int i = 0; i < 2 * 64; ++i) windows.push_back(static_cast<float>(3 * label + stream.normal()));
    labels.push_back(label);
    subjects.push_back(row / 40);
    if (kind != "image") continue;
    scratch.write(fmt::format("image/{}/{}/{}.jpg", row / 40, label, row),
                  encode_jpeg(Image(1, 16, 16, static_cast<float>(220 * label + stream.below(30))), 90));
  }
  if (kind == "image") return kind;
  if (kind != "sensor") return scratch.write(kind + ".csv", table).filename();
  const std::map<std::string, std::string> arrays{{"x.npy", test::npy("<f4", {120, 2, 64}, windows)},
                                                  {"y.npy", test::npy("<i8", {120}, labels)},
                                                  {"subject.npy", test::npy("<i8", {120}, subjects)}};
  return scratch.write("sensor.npz", test::archived(arrays, "zip")).filename();
}

class OwnData : public testing::TestWithParam<const char*> {
 protected:
  void SetUp() override {
    const test::Outcome made = run_medley(scratch, {"init", "--from", write_data(scratch, GetParam())});
    ASSERT_EQ(made.status, 0) << made.err;
    EXPECT_THAT(made.out, mentions("Samples: 120", "0 (60), 1 (60)", "(40)", "medley run medley.toml"));
  }

  Json run(const std::string& out, const Names& settings) {
    Names words{"run", "medley.toml", "--out", out, "--workers", "1", "--set", "model.features=16"};
    for (const std::string& setting : settings) words.insert(words.end(), {"--set", setting});
    const test::Outcome outcome = run_medley(scratch, words);
    EXPECT_EQ(outcome.status, 0) << out << ": " << outcome.err;
    return test::summary_in(scratch / out);
  }

  test::Scratch scratch;
};

TEST_P(OwnData, MethodsLearnFromTheConfigThatInitWrites) {
  const bool quick = GetParam() == std::string("image");
  for (const std::string& method : quick ? Names{"fedre"} : Names{"fedre", "gldp", "local", "fedproto", "fedgh"}) {
    const Json summary = run(method, {"method.name=" + method, "rounds=4", "train.epochs=10", "train.rate=0.05"});
    EXPECT_EQ(summary["clients"].size(), 3);
    EXPECT_GT(summary["accuracy"].get<double>(), 0.8) << method;
  }
}

TEST_P(OwnData, ARunResumesToTheSameBitsAndExtends) {
  const Json whole = run("whole", {"rounds=2"});
  run("half", {"rounds=1"});
  EXPECT_EQ(run_medley(scratch, {"resume", "half", "--rounds", "2"}).status, 0);
  EXPECT_EQ(test::summary_in(scratch / "half")["digest"], whole["digest"]);
  const test::Outcome more = run_medley(
      scratch, {"extend", "whole", "--data", write_data(scratch, GetParam()), "--out", "more", "--rounds", "1"});
  EXPECT_EQ(more.status, 0) << more.err;
}

INSTANTIATE_TEST_SUITE_P(Kinds, OwnData, testing::Values("table", "sensor", "text", "image"),
                         [](const auto& each) { return each.param; });

TEST(Init, SaysWhatItLeavesOutAndFindsTheDataFromTheConfigsFolder) {
  const test::Scratch scratch;
  fs::create_directory(scratch / "configs");
  const test::Outcome made =
      run_medley(scratch, {"init", "--from", write_data(scratch, "table"), "--out", "configs/a.toml"});
  EXPECT_THAT(made.out, mentions("Clients in \"hospital\"", "\"id\" is left out", "\"seen\" is left out"));
  EXPECT_THAT(run_medley(scratch, {"check", "configs/a.toml"}).out, mentions("natural, 3 clients"));
}

TEST(Init, NeverOverwritesAndWritesNothingForBadData) {
  const test::Scratch scratch;
  EXPECT_EQ(run_medley(scratch, {"init", "--from", scratch.write("bad.csv", "a,label\n1,x\n2\n3,y\n")}).status, 2);
  EXPECT_FALSE(fs::exists(scratch / "medley.toml"));
  EXPECT_EQ(run_medley(scratch, {"init"}).status, 0);
  const std::string sample = test::source_dir() / "data/fashion-sample";
  EXPECT_EQ(run_medley(scratch, {"check", "medley.toml", "--set", "data.path=" + sample}).status, 0);
  scratch.write("medley.toml", "mine");
  EXPECT_THAT(run_medley(scratch, {"init"}).err, mentions("medley.toml exists"));
  EXPECT_EQ(test::read(scratch / "medley.toml"), "mine");
}

}  // namespace
}  // namespace medley
