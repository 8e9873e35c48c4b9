// What the server makes of uploads from a client that cannot be trusted.
#include "federation/server/coordinator.h"
#include "support/suite.h"

namespace medley {
namespace {

using test::floats;
using test::mentions;
using test::near;
using test::values_of;
using testing::ElementsAre;

// Clients whose bytes the test writes.
class RawClients : public Transport {
 public:
  explicit RawClients(std::vector<std::string> replies) : replies_(std::move(replies)) {}

  void exchange(std::span<const Call> calls, const Receiver& receive) override {
    for (size_t i = 0; i < calls.size(); ++i) receive(i, replies_.at(calls[i].client));
  }

 private:
  std::vector<std::string> replies_;
};

std::string bytes_of(const Message& up) { return wire::encode(wire::Response{.up = up.arrays()}); }

std::string weighted(const std::vector<float>& values, int64_t samples = 1) {
  return bytes_of({{"w", floats(values)}, {"samples", scalar_of(samples)}});
}

class FaultyClient : public testing::Test {
 protected:
  // Four clients and four classes.
  Plan plan(const Names& settings = {}) const {
    Plan made = federation_.prepare(settings);
    made.protocol.steps = {
        {.name = "average",
         .down = {weights("w", {2})},
         .up = summed({weights("w", {2}), counts("samples", {})}, "samples")},
        {.name = "means", .up = summed({prototypes("means", {4, 1}), labels("held", DType::kBool, {4})})},
        {.name = "pairs", .up = individual({labels("labels", DType::kInt64, {up_to(4)})})}};
    return made;
  }

  std::vector<double> average(const Names& settings, const std::vector<std::string>& replies) {
    const Plan planned = plan(settings);
    RawClients clients(replies);
    Coordinator round(planned, clients, 3);
    const Sums sums = round.sum("average", {0, 1, 2, 3}, Message{{"w", floats({10, 10})}});
    record = round.record();
    return values_of(sums.mean("w"));
  }

  RoundRecord record;

 private:
  test::TinyFederation federation_;
};

TEST_F(FaultyClient, IsLeftOutAndNamedWhileTheOthersCount) {
  const std::string good = weighted({1, 2});
  const std::map<std::string, std::string> faults{{"cut off", "abc"},
                                                  {"past the limit", std::string(64, 'x')},
                                                  {"not valid safetensors", good.substr(0, good.size() - 1)},
                                                  {"the schema says float32[2]", weighted({1, 2, 3})},
                                                  {"left out \"samples\"", bytes_of({{"w", floats({1, 2})}})},
                                                  {"NaN or infinity", weighted({1, INFINITY})},
                                                  {"negative number in \"samples\"", weighted({9, 9}, -3)},
                                                  {"weight is 0", weighted({9, 9}, 0)}};
  for (const auto& [reason, bytes] : faults) {
    EXPECT_THAT(average({}, {good, good, bytes, good}), near({1, 2})) << reason;
    ASSERT_EQ(record.left_out.size(), 1U) << reason;
    EXPECT_EQ(record.left_out[0].client, 2);
    EXPECT_THAT(record.left_out[0].reason, mentions(reason));
  }
}

TEST_F(FaultyClient, CannotSendALabelThatIsNoClassOrAFalseScore) {
  const Plan planned = plan();
  const auto listing = [](const std::vector<int64_t>& classes) {
    return bytes_of({{"labels", test::integers(classes)}});
  };
  RawClients clients({listing({0, 3}), listing({0, 4}), listing({-1}), listing({})});
  Coordinator round(planned, clients, 1);
  EXPECT_THAT(round.gather("pairs", {0, 1, 2, 3}, Message{}), ElementsAre(testing::Field(&Reply::client, 0)));
  EXPECT_THAT(round.record().warnings,
              ElementsAre(mentions("client 1", "label 4", "4 classes"), mentions("client 2", "label -1")));

  RawClients mute({bytes_of({})});
  const Plan local = plan({"method.name=local"});
  Coordinator scored(local, mute, 1);
  scored.evaluate({0}, {});
  EXPECT_THAT(scored.record().warnings, ElementsAre(mentions("evaluate", "client 0", "no scores")));
}

TEST_F(FaultyClient, MovesTheMeanButNotTheMedianOrTheTrimmedMean) {
  const std::vector<std::string> replies{weighted({1, 8}), weighted({2, 4}), weighted({6, 2}),
                                         weighted({1000, -1000}, 97)};
  EXPECT_THAT(average({}, replies), near({970.09, -969.86}, 1e-3));
  EXPECT_THAT(average({"aggregate.rule=median"}, replies), near({4, 3}));
  EXPECT_THAT(average({"aggregate.rule=trimmed_mean"}, replies), near({4, 3}));
  EXPECT_THAT(average({"aggregate.rule=trimmed_mean", "aggregate.trim=0.2"}, replies), near({252.25, -246.5}));
  EXPECT_THAT(average({"aggregate.rule=median"}, {replies[0], replies[1], "", replies[3]}), near({2, 4}));
}

TEST_F(FaultyClient, ChangesWeightsByNoMoreThanTheClippingNorm) {
  const std::string near_by = weighted({13, 10});
  // From (10, 10), a step of (300, 400) becomes one of (3, 4).
  EXPECT_THAT(average({"aggregate.clip_norm=5"}, {near_by, near_by, near_by, weighted({310, 410})}), near({13, 11}));
}

TEST_F(FaultyClient, CannotBeWeighedAgainstOthersUnderMasks) {
  const Names fedavg{"method.name=fedavg", "model.list=cnn4"};
  EXPECT_THAT([&] { plan(fedavg + Names{"aggregate.rule=median", "privacy.secure_aggregation=true"}); },
              test::refuses("aggregate.rule", "only the sum"));
  EXPECT_THAT([&] { plan(fedavg + Names{"aggregate.clip_norm=1", "privacy.epsilon=8", "privacy.noise_at=server"}); },
              test::refuses("aggregate.clip_norm", "plain sum"));
}

TEST_F(FaultyClient, TheMedianOfAPrototypeIsOverTheHoldersOfItsClass) {
  const Plan planned = plan({"aggregate.rule=median"});
  const auto holding = [](const std::vector<float>& means) {
    return bytes_of({{"means", floats(means, {4, 1})}, {"held", floats(means) != 0}});
  };
  RawClients clients({holding({1, 7, 0, 0}), holding({2, 0, 0, 0}), holding({900, 0, 5, 0}), holding({0, 0, 6, 0})});
  const Sums sums = Coordinator(planned, clients, 1).sum("means", {0, 1, 2, 3}, Message{});
  EXPECT_THAT(values_of(sums.total["held"]), near({3, 1, 2, 0}));
  EXPECT_THAT(values_of(sums.total["means"].squeeze(1) / sums.total["held"].clamp_min(1)), near({2, 7, 5.5, 0}));
}

}  // namespace
}  // namespace medley
