// medley as a program of somebody else's uses it, through the public headers alone.
#include <future>
#include <latch>

#include "medley/medley.h"
#include "support/files.h"

namespace medley {
namespace {

using test::refuses;

class Library : public testing::Test {
 protected:
  static Arrays table() {
    Stream stream(1, 0, 0, "table");
    std::vector<double> x;
    std::vector<int64_t> y;
    for (int row = 0; row < 200; ++row) {
      y.push_back(row % 2);
      x.insert(x.end(), {4.0 * (row % 2) + stream.normal(), stream.normal()});
    }
    return {{"x", Array::from(x, {200, 2})}, {"y", Array::from(y)}};
  }

  test::Scratch scratch;
  const Study in_memory{.settings = {"rounds=3", "method.name=fedgh", "split.scheme=iid", "split.clients=2"},
                        .arrays = table()};
};

TEST_F(Library, TwoFederationsAtOnceEachGiveTheirUsualDigest) {
  // Neither leaves a round before the other has ended it too, so they really are at work together.
  struct InStep : Observer {
    std::array<std::latch, 2> rounds{std::latch(2), std::latch(2)};
    void round_ended(const RoundMetrics& metrics, int /*rounds*/) override {
      rounds.at(metrics.round - 1).arrive_and_wait();
    }
  } in_step;
  const fs::path config = test::write_tiny_federation(scratch);
  const Names common{"rounds=2", "method.name=fedproto", "model.group=cnn4", "runtime.executor=torch"};
  std::array studies{Study{config, common}, Study{config, common}};
  studies[1].settings.insert(studies[1].settings.end(), {"runtime.precision=bf16", "runtime.threads=2"});
  const auto digest_of = [&](int which, const char* out, Observer* observer) {
    return run(studies.at(which), scratch / out, {.workers = 2, .profile = which == 0, .observer = observer})
        .summary.digest;
  };
  const std::string full = digest_of(0, "full", nullptr);
  const std::string half = digest_of(1, "half", nullptr);
  ASSERT_NE(full, half);
  auto other = std::async(std::launch::async, digest_of, 1, "half-again", &in_step);
  EXPECT_EQ(digest_of(0, "full-again", &in_step), full);
  EXPECT_EQ(other.get(), half);
  EXPECT_FALSE(fs::exists(scratch / "half-again/profile.json"));
}

TEST_F(Library, ARunThatIsCancelledResumesToTheSameDigestAndStopsNoOther) {
  struct Canceller : Observer {
    std::atomic<bool> cancel = false;
    void round_ended(const RoundMetrics& /*metrics*/, int /*rounds*/) override { cancel = true; }
  } canceller;
  EXPECT_THROW(run(in_memory, scratch / "cut", {.observer = &canceller, .cancel = &canceller.cancel}), Interrupted);
  const std::string digest = run(in_memory, scratch / "whole").summary.digest;
  EXPECT_THAT([&] { resume(scratch / "cut"); }, refuses("arrays in memory"));
  EXPECT_EQ(resume(scratch / "cut", {.arrays = table()}).summary.digest, digest);
}

TEST_F(Library, ResultsReadBackAsTheyWereWritten) {
  const RunResult result = run(in_memory, scratch / "run");
  EXPECT_EQ(describe_run(read_summary(result.folder)), describe_run(result.summary));
  const std::vector<RoundMetrics> rounds = read_metrics(result.folder);
  ASSERT_EQ(rounds.size(), 3);
  EXPECT_EQ(rounds.back().scores.test.measures, result.summary.scores.test.measures);
  EXPECT_GT(value_of(rounds.back().losses, kCrossEntropy), 0);
}

TEST_F(Library, AModelPredictsOnArrays) {
  run(in_memory, scratch / "run");
  EXPECT_EQ(export_model(scratch / "run", {.client = "1", .arrays = table()}, scratch / "model").round, 3);
  const Predictions predictions = predict(scratch / "model", Arrays{{"x", Array::from<float>({-1, 0, 5, 0}, {2, 2})}});
  EXPECT_THAT(predictions.predicted, testing::ElementsAre(0, 1));
  EXPECT_THAT(predictions.columns, testing::ElementsAre("p(0)", "p(1)"));
  EXPECT_GT(predictions.values.values<double>()[3], 0.5);
}

TEST_F(Library, ComparesOnArrays) {
  const ComparisonResult result = compare(in_memory, {.methods = {"fedgh"}, .seeds = 2}, scratch / "compared");
  ASSERT_EQ(result.rows.size(), 2);
  EXPECT_EQ(result.rows[0].method, "local");
  EXPECT_NEAR(result.rows[1].gain->mean, result.rows[1].score->mean - result.rows[0].score->mean, 1e-12);
  EXPECT_EQ(report_comparison(scratch / "compared").tables, result.tables);
}

}  // namespace
}  // namespace medley
