// The round driver, seen through a method whose clients upload what the test says.
#include <set>

#include "federation/checkpoint/checkpoints.h"
#include "federation/server/coordinator.h"
#include "federation/server/metrics.h"
#include "support/federation.h"

namespace medley {
namespace {

using test::Finished;
using test::floats;
using test::mentions;
using test::refuses;
using testing::ElementsAre;

// The server logs the running total of the uploads. Clients answer through `script`.
struct Probe {
  std::function<Message(const Context&)> script = [](const Context&) -> Message { return {{"value", floats({1})}}; };
  std::function<void(Round&)> also = [](Round&) {};
  std::function<Tensor(const Output&)> personal = [](const Output& output) { return best_class(output.logits); };

  class Totaller : public Server {
   public:
    explicit Totaller(const Probe& probe) : probe_(probe) {}

    void start(Round& round) override { add(round); }
    void round(Round& round) override {
      add(round);
      probe_.also(round);
      round.log("total", total_.item<double>());
    }
    void state(State& state) override { state("total", total_); }

   private:
    void add(Round& round) {
      const Sums sums = round.sum("add", round.cohort(), Message{});
      if (sums.clients > 0) total_ = total_ + sums.total["value"];
    }

    const Probe& probe_;
    Tensor total_ = zeros({1}, DType::kFloat64);
  };

  class Scripted : public Client {
   public:
    explicit Scripted(const Probe& probe) : probe_(probe) {}

    Message handle(const std::string& step, const Message& down, Context& context) override {
      if (step == "add") return probe_.script(context);
      ++unlisted_;
      listed_ = test::integers({unlisted_})[0];
      return down;
    }
    void state(State& state) override { state("listed", listed_); }
    std::vector<Predictor> predictors(const Message& /*down*/, const Model& model) const override {
      const auto wrong = [this](const Output& output) { return (probe_.personal(output) + 1) % 4; };
      return {{"shared", model, wrong}, {"personal", model, probe_.personal}};
    }

   private:
    const Probe& probe_;
    int64_t unlisted_ = 0;
    Tensor listed_;
  };

  Method method() const {
    const Schema odd{counts("scalar", {}), weights("none", {0, 3})};
    const Protocol protocol{.steps = {{.name = "add", .up = summed({weights("value", {1})})},
                                      {.name = "echo", .down = odd, .up = individual(odd)}},
                            .predictors = {"shared", "personal"}};
    return {.name = "probe",
            .protocol = [protocol](const Setup&) { return Protocol(protocol); },
            .server = [this](const Setup&) { return std::make_unique<Totaller>(*this); },
            .client = [this](const Setup&) { return std::make_unique<Scripted>(*this); }};
  }
};

Message echo_for(int client) { return {{"scalar", test::integers({client})[0]}, {"none", zeros({0, 3})}}; }

class Runtime : public testing::Test {
 protected:
  Finished run(Names settings = {}, const HostOptions& options = {}) {
    settings.emplace_back("method.name=probe");
    return federation.run(settings, options);
  }

  static std::vector<double> totals(const Finished& finished) {
    std::vector<double> all(finished.rounds.size());
    std::ranges::transform(finished.rounds, all.begin(), [](const Json& line) { return line["server"]["total"]; });
    return all;
  }

  Probe probe;
  test::TinyFederation federation{{probe.method()}};
};

TEST_F(Runtime, AnUploadThatIsNotFiniteIsLeftOutAndNamed) {
  for (const float bad : {std::nanf(""), INFINITY}) {
    probe.script = [bad](const Context& c) -> Message {
      return {{"value", floats({c.client() == 2 && c.round() == 3 ? bad : 1})}};
    };
    const Finished finished = run({"rounds=4"});
    EXPECT_THAT(totals(finished), ElementsAre(8, 12, 15, 19));
    EXPECT_THAT(finished.warnings, ElementsAre(mentions("round 3", "client 2", "\"value\"")));
    EXPECT_EQ(finished.rounds[2]["left_out"][0]["client"], 2);
  }
}

TEST_F(Runtime, OneBadClientDrawnAloneDoesNotEndTheRun) {
  probe.script = [](const Context& c) -> Message { return {{"value", floats({c.round() == 1 ? std::nanf("") : 1})}}; };
  EXPECT_THAT(totals(run({"train.participation=0.25"})), ElementsAre(4, 5, 6));
  EXPECT_THAT([&] { run(); }, refuses<Diverged>("all clients", "lower train.rate"));
}

TEST_F(Runtime, ARoundWithNoUsableUploadIsEmptyAndChangesNothing) {
  probe.script = [](const Context& c) { return c.round() == 2 ? Message() : Message{{"value", floats({1})}}; };
  const Finished finished = run();
  EXPECT_THAT(totals(finished), ElementsAre(8, 8, 12));
  EXPECT_EQ(finished.rounds[0]["empty"], false);
  EXPECT_EQ(finished.rounds[1]["empty"], true);
}

TEST_F(Runtime, UploadsAreAddedInFloat64) {
  probe.script = [](const Context& c) -> Message { return {{"value", floats({c.client() == 0 ? 0x1p30F : 1})}}; };
  EXPECT_THAT(totals(run({"rounds=1"})), ElementsAre(2 * (0x1p30 + 3)));
}

TEST_F(Runtime, NothingUndeclaredLeavesEitherSide) {
  probe.also = [](Round& round) { round.gather("echo", {0}, Message{{"secret", floats({1})}}); };
  EXPECT_THAT([&] { run(); }, refuses<RunError>("probe/echo: the server sent \"secret\""));
  probe.also = [](Round& round) { round.gather("add", {0}, Message{}); };
  EXPECT_THAT([&] { run(); }, refuses<RunError>("declared for sum()"));
  probe.script = [](const Context&) -> Message { return {{"value", floats({1, 2})}}; };
  EXPECT_THAT([&] { run(); }, refuses<RunError>("probe/add: client", "float32[2]; the schema says float32[1]"));

  const Experiment experiment = federation.prepare({"method.name=probe"});
  test::ScriptedClients unchecked([](int, const wire::Request&) { return wire::Response{.up = {{"other", Array()}}}; });
  Coordinator round(experiment, unchecked, 1);
  EXPECT_EQ(round.sum("add", {3}, Message{}).clients, 0);
  EXPECT_THAT(round.record().warnings, testing::ElementsAre(test::mentions("client 3", "rejected", "sent \"other\"")));
}

TEST_F(Runtime, EachClientCanGetItsOwnMessageOfScalarsAndEmptyTensors) {
  std::vector<Reply> replies;
  probe.also = [&](Round& round) { replies = round.gather("echo", {3, 1}, echo_for); };
  const Finished finished = run();
  ASSERT_EQ(replies.size(), 2U);
  EXPECT_EQ(replies[0].client, 1);
  EXPECT_TRUE(replies[1].message["scalar"].equal(echo_for(3)["scalar"]));
  EXPECT_EQ(replies[1].message["none"].sizes().vec(), (Shape{0, 3}));
  EXPECT_EQ(finished.summary["scalars_down"], 2);
  EXPECT_EQ(finished.summary["scalars_up"], 4 + 2);
}

TEST_F(Runtime, ScalarsAndEmptyTensorsSurviveACheckpoint) {
  Checkpoints checkpoints(federation.scratch() / "saved");
  checkpoints.commit({.parties = {write_state(checkpoints.folder(), "server", 0, echo_for(7).arrays(), {})}},
                     federation.scratch().write("metrics", ""));
  checkpoints.wait();
  Checkpoints reopened(federation.scratch() / "saved");
  const Message state(reopened.read(reopened.recover({})->parties[0]));
  EXPECT_TRUE(state["scalar"].equal(echo_for(7)["scalar"]));
  EXPECT_EQ(state["none"].sizes().vec(), (Shape{0, 3}));
}

// This is what makes the method suite's check of rebuilt clients one that can fail.
TEST_F(Runtime, RebuildingClientsExposesStateThatIsNotListed) {
  probe.also = [](Round& round) { round.gather("echo", round.cohort(), echo_for); };
  EXPECT_EQ(run({"rounds=1"}).digest(), run({"rounds=1"}, {.rebuild_clients = true}).digest());
  EXPECT_NE(run().digest(), run({}, {.rebuild_clients = true}).digest());
}

TEST_F(Runtime, StartIsNotRepeatedOnResume) {
  EXPECT_THAT(totals(federation.resume(run({"rounds=1"}).folder, 3)), ElementsAre(8, 12, 16));
}

TEST_F(Runtime, PredictorsAreScoredUnderTheirOwnNames) {
  // Test rows begin at a multiple of four, and their labels count 0, 1, 2, 3.
  probe.personal = [](const Output& output) {
    return (zeros({output.logits.size(0)}, DType::kInt64) + 1).cumsum(0).sub(1) % 4;
  };
  const Json summary = federation.run(federation.prepare({"method.name=probe"}, {{4, 8}, {4, 0}})).summary;
  EXPECT_EQ(summary["accuracies"], (Json{{"shared", 0.0}, {"personal", 1.0}}));
  EXPECT_EQ(summary["accuracy"], 0.0);
  EXPECT_TRUE(summary["clients"][1]["accuracy"].is_null());
  EXPECT_TRUE(summary["validation_accuracy"].is_null());
}

// benchmark.md, check 5.
TEST_F(Runtime, AccuracyIsWeightedBySamples) {
  const Experiment experiment = federation.prepare({"method.name=local", "evaluate.measures=false"});
  test::ScriptedClients clients([](int client, const wire::Request&) {
    const Message up{{"test/correct", test::integers({client == 0 ? 9 : 15}).unsqueeze(0)},
                     {"test/samples", test::integers({client == 0 ? 10 : 30})},
                     {"validation/correct", test::integers({0}).unsqueeze(0)},
                     {"validation/samples", test::integers({0})},
                     {"majority", scalar_of(int64_t{0})},
                     {"available", test::integers({1}) > 0}};
    return wire::Response{.up = up.arrays()};
  });
  Coordinator round(experiment, clients, 1);
  round.evaluate({0, 1}, {});
  EXPECT_DOUBLE_EQ(*scores_of(round.record().evaluation->total, experiment).test.accuracy, 0.6);
}

TEST_F(Runtime, APartOfTheClientsIsDrawnAnewEachRound) {
  const Finished finished = run({"rounds=12", "train.participation=0.7", "evaluate.clients=participants",
                                 "evaluate.every=5", "evaluate.measures=false"});
  std::set<int> drawn;
  for (const Json& line : finished.rounds) {
    EXPECT_EQ(line["participants"].size(), 2U);
    for (const int client : line["participants"]) drawn.insert(client);
    const int round = line["round"];
    EXPECT_EQ(line.contains("accuracy"), round % 5 == 0 || round == 12);
  }
  EXPECT_EQ(drawn.size(), 4U);
  EXPECT_EQ(2 * finished.rounds[4]["evaluation_traffic"]["scalars_up"].get<int>(),
            finished.rounds[11]["evaluation_traffic"]["scalars_up"]);
}

}  // namespace
}  // namespace medley
