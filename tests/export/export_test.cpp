#include "export/from_run.h"
#include "support/process.h"
#include "support/suite.h"

namespace medley {
namespace {

using test::mentions;
using test::refuses;

class EveryMethodsExport : public testing::TestWithParam<std::string> {};

TEST_P(EveryMethodsExport, ScoresAsTheRunDid) {
  test::TinyFederation federation;
  const Experiment experiment =
      federation.prepare(test::suite_settings(federation, GetParam()) + Names{"rounds=2", "split.scheme=iid"});
  const test::Finished run = federation.run(experiment);
  const RunFolder folder = RunFolder::open(run.folder);
  for (const int client : {0, 1}) {
    const fs::path out = federation.scratch() / fmt::format("model{}", client);
    write_export(export_from_run(experiment, folder, client, "", {}), out, {});
    const Exported back = read_export(out);
    const Tensor right = mark({{.model = back.model, .decide = back.rule}},
                              View(experiment.scene.data, experiment.split.test_of(client)));
    EXPECT_DOUBLE_EQ(right.to(at::kDouble).mean().item<double>(), run.summary["clients"][client]["accuracy"]);
  }
}

INSTANTIATE_TEST_SUITE_P(Suite, EveryMethodsExport, test::every_method(), test::name_of_method);

// Two hospitals, whose classes a spreadsheet would take for a formula and for two cells.
class Export : public testing::Test {
 protected:
  Export() {
    std::string rows = "site,age,label\n";
    for (int i = 0; i < 80; ++i) {
      rows += fmt::format("{},{},{}\n", i < 40 ? "Basel" : "St Gallen", 30 + 40 * (i % 2) + i % 9,
                          i % 2 == 0 ? "=1+1" : "\"ill, badly\"");
    }
    scratch.write("patients.csv", rows);
    scratch.write("new.csv", "age,label\n32,=1+1\n75,\"ill, badly\"\n76,=1+1\n33,\n");
    scratch.write("my.toml",
                  "rounds = 4\ndata.path = 'patients.csv'\nmethod.name = 'fedproto'\nmodel.features = 8\n"
                  "data.client = 'site'\nevaluate.keep_best = true\n"
                  "train.rate = 0.1\nsplit.validation_fraction = 0.2\n");
    expect({"run", "my.toml", "--out", "run", "--workers", "1"}, 0);
  }

  test::Outcome expect(const Names& arguments, int status) const {
    test::Outcome outcome = test::run_medley(scratch, arguments);
    EXPECT_EQ(outcome.status, status) << outcome.err;
    return outcome;
  }

  test::Outcome take(const std::string& client, int status = 0, const Names& more = {}) const {
    return expect(Names{"export", "run", "--client", client, "--out", "model"} + more, status);
  }

  test::Scratch scratch;
};

TEST_F(Export, PredictsWithoutTheRunAndKeepsNamesAsText) {
  EXPECT_THAT(take("st gallen").out, mentions("Client St Gallen after round 4 of fedproto", "nearest_prototype"));
  fs::remove_all(scratch / "run");
  fs::remove(scratch / "patients.csv");
  const test::Outcome labelled = expect({"predict", "model", "new.csv"}, 0);
  EXPECT_THAT(labelled.out, testing::StartsWith("sample,predicted,label,p(=1+1),\"p(ill, badly)\"\n"));
  EXPECT_THAT(labelled.out, mentions("new.csv:2,'=1+1,'=1+1,", "new.csv:4,\"ill, badly\",'=1+1,", "new.csv:5,'=1+1,,"));
  EXPECT_THAT(labelled.err, mentions("accuracy 66.67%: 2 of 3", "leaves out 1 of the samples"));

  scratch.write("bare.csv", "Age\n32\n");
  const test::Outcome bare = expect({"predict", "model/model.onnx", "bare.csv"}, 0);
  EXPECT_THAT(bare.out, mentions("sample,predicted,p(", "bare.csv:2,'=1+1,"));
  EXPECT_EQ(bare.err, "");
}

TEST_F(Export, WarnsOfACategoryThatTrainingNeverSaw) {
  expect({"run", "my.toml", "--out", "wards", "--set", "data.categorical=age", "--set", "rounds=1"}, 0);
  expect({"export", "wards", "--client", "0", "--out", "model"}, 0);
  scratch.write("ages.csv", "age\n32\n99\n75\n98\n");
  EXPECT_THAT(expect({"predict", "model", "ages.csv"}, 0).err, mentions("in 2 of the rows", "ages.csv:3", "\"age\""));
}

TEST_F(Export, TakesAnotherPredictorOfTheBestRound) {
  const int best = test::summary_in(scratch / "run").at("best_round").at("round");
  EXPECT_THAT(take("0", 0, {"--predictor", "own_head", "--best"}).out,
              mentions(fmt::format("Client Basel after round {} ", best), "own_head"));
  EXPECT_EQ(read_export(scratch / "model").rule.kind, Rule::Kind::kLogits);
}

TEST_F(Export, RefusesWhatItCannotDoAndOverwritesNothing) {
  EXPECT_THAT(take("Basle", 2).err, mentions("no client \"Basle\"", "from 0 to 1", "did you mean \"Basel\""));
  EXPECT_THAT(take("2", 2).err, mentions("no client \"2\""));
  EXPECT_THAT(take("0", 2, {"--predictor", "head"}).err, mentions("no predictor", "own_head"));
  EXPECT_FALSE(fs::exists(scratch / "model"));
  EXPECT_THAT(expect({"predict", "run", "new.csv"}, 2).err, mentions("is a run", "medley export run"));
  EXPECT_THAT(expect({"predict", "nothing", "new.csv"}, 2).err, mentions("not an exported model"));

  const test::Outcome full =
      test::run_medley(scratch, {"export", "run", "--client", "0", "--out", "model"}, {.max_file_bytes = 1500});
  EXPECT_EQ(full.status, 1) << full.err;
  take("0");
  const std::string before = test::read(scratch / "model/model.json");
  EXPECT_THAT(take("1", 2).err, mentions("exists already"));
  EXPECT_EQ(test::read(scratch / "model/model.json"), before);
  scratch.write("other.csv", "height,weight\n1,2\n");
  EXPECT_THAT(expect({"predict", "model", "other.csv"}, 2).err, mentions("other.csv", "age"));
}

TEST_F(Export, NamesTheFileThatIsDamaged) {
  take("0");
  const auto read = [&] { read_export(scratch / "model"); };
  for (const std::string name : {"graph.json", "weights.safetensors", "rule.safetensors", "model.json"}) {
    const std::string whole = test::read(scratch / "model" / name);
    scratch.write("model/" + name, whole.substr(0, whole.size() - 3));
    EXPECT_THAT(read, refuses(name, "damaged"));
    scratch.write("model/" + name, whole);
  }
  const Json manifest = Json::parse(test::read(scratch / "model/model.json"));
  const auto with = [&](const Json& patch) {
    Json changed = manifest;
    changed.merge_patch(patch);
    scratch.write("model/model.json", changed.dump());
    return read;
  };
  EXPECT_THAT(with({{"format", 2}}), refuses("has format 2", "later release"));
  EXPECT_THAT(with({{"classes", {"a", "b", "c"}}}), refuses("rule.safetensors does not hold"));
  EXPECT_THAT(with({{"rule", {{"kind", "head"}}}}), refuses("rule.safetensors does not hold"));
  EXPECT_THAT(with({{"rule", {{"kind", "furthest"}}}}), refuses("no rule \"furthest\""));
  EXPECT_THAT(with({{"rule", nullptr}}), refuses("model.json is damaged"));
}

TEST(ExportedClient, IsFoundByNameBeforeNumber) {
  DataSummary data_summary;
  for (const char* name : {"1", "2", "ward", "Ward"}) data_summary.clients.push_back({.name = name});
  EXPECT_EQ(find_client(data_summary, "1"), 0);
  EXPECT_EQ(find_client(data_summary, "Ward"), 3);
  EXPECT_EQ(find_client(data_summary, "WARD"), 2);
  EXPECT_EQ(find_client(data_summary, "3"), 3);
  for (const char* word : {"", "-1", "4", "1x", "99999999999"}) {
    EXPECT_THAT([&] { find_client(data_summary, word); }, refuses("no client"));
  }
}

}  // namespace
}  // namespace medley
