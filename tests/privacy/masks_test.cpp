// Secure aggregation.
#include "privacy/masks.h"

#include "federation/client/client_host.h"
#include "federation/server/coordinator.h"
#include "privacy/mask_format.h"
#include "support/suite.h"
#include "support/summing.h"

namespace medley {
namespace {

using test::refuses;
using test::values_of;

TEST(SecretSharing, AnyThresholdOfSharesGivesTheSecretAndFewerDoNot) {
  privacy::Entropy entropy;
  const privacy::Scalar secret = privacy::random_scalar(entropy);
  const Rows holders{0, 3, 4, 300, 70'000};
  const std::vector<privacy::Scalar> shares = privacy::split_secret(secret, holders, 3, entropy);
  for (const size_t first : {0, 1, 2}) {
    EXPECT_EQ(privacy::Combiner(std::span(holders).subspan(first, 3))(std::span(shares).subspan(first, 3)), secret);
    EXPECT_NE(privacy::Combiner(std::span(holders).subspan(first, 2))(std::span(shares).subspan(first, 2)), secret);
  }
}

class Masks : public testing::Test {
 protected:
  // May change a request on its way, and says whether the client is still there.
  using Wire = std::function<bool(int client, wire::Request& request)>;

  static Tensor values_of_client(int client) {
    Stream stream(1, client, 0, "values");
    return 100 * test::noise({50}, stream);
  }

  static std::vector<double> fixed_point_sum(const Cohort& clients) {
    Tensor sum = zeros({50}, DType::kFloat64);
    for (const int client : clients)
      sum += (values_of_client(client).to(at::kDouble) * (client + 1) * 0x1p24).trunc() / 0x1p24;
    return values_of(sum);
  }

  // One sum among six clients, of whom four must stay.
  Sums play(const Wire& wire, const std::function<void(int, wire::Response&)>& tamper = {}) {
    const Experiment experiment = federation.prepare({"method.name=summing", "model.group=resnet4", "split.clients=6",
                                                      "privacy.secure_aggregation=true", "privacy.threshold=4"});
    ClientHost host(experiment);
    test::ScriptedClients clients([&](int client, wire::Request request) {
      if (!wire(client, request)) return wire::Response{.skipped = "gone"};
      wire::Response response = wire::decode_response(host.handle(client, wire::encode(request)));
      if (tamper) tamper(client, response);
      seen[request.step][client] = response.up;
      return response;
    });
    Coordinator round(experiment, clients, 1);
    experiment.method.server(experiment.setup)->round(round);
    warnings = round.record().warnings;
    return summing.sums.back();
  }

  static Wire dropping(const std::map<int, std::string>& gone_at) {
    return [gone_at](int client, const wire::Request& request) {
      return !gone_at.contains(client) || gone_at.at(client) != request.step;
    };
  }

  test::Summing summing{.up = summed({weights("value", {50}), counts("samples", {})}, "samples"),
                        .script = [](const Context& context) -> Message {
                          return {{"value", values_of_client(context.client())},
                                  {"samples", scalar_of(int64_t{context.client() + 1})}};
                        }};
  test::TinyFederation federation{{summing.method()}};
  std::map<std::string, std::map<int, Arrays>> seen;
  std::set<std::string> warnings;
};

TEST_F(Masks, TheSumIsExactAndNoUploadShowsItsValues) {
  const Sums sums = play(dropping({}));
  EXPECT_EQ(values_of(sums.total["value"]), fixed_point_sum({0, 1, 2, 3, 4, 5}));
  EXPECT_EQ(sums.weights.at("value"), 21);
  for (const auto& [client, upload] : seen.at("add")) {
    EXPECT_GT(to_tensor(upload.at("masked/value")).abs().median().item<int64_t>(), int64_t{1} << 58U);
  }
}

TEST_F(Masks, ClientsMayDropOutAtAnyStep) {
  for (const std::string step : {"add/keys", "add/shares", "add"}) {
    EXPECT_EQ(values_of(play(dropping({{1, step}, {4, "add"}})).total["value"]), fixed_point_sum({0, 2, 3, 5})) << step;
  }
  EXPECT_EQ(values_of(play(dropping({{0, "add/unmask"}, {4, "add"}})).total["value"]),
            fixed_point_sum({0, 1, 2, 3, 5}));
}

TEST_F(Masks, BelowTheThresholdNothingIsRevealed) {
  EXPECT_EQ(play(dropping({{0, "add"}, {1, "add"}, {2, "add/shares"}})).clients, 0);
  EXPECT_THAT(warnings, testing::ElementsAre(test::mentions("only 3 sites stayed", "needs 4")));
  EXPECT_THAT(seen.at("add/unmask"), testing::Each(testing::Pair(testing::_, testing::IsEmpty())));
}

TEST_F(Masks, AClientRevealsNothingToAServerThatNamesTooFewSurvivors) {
  play([](int client, wire::Request& request) {
    if (request.step == "add/unmask") request.down[privacy::masking::kPeers] = Array::from(Rows{client});
    return true;
  });
  EXPECT_THAT(seen.at("add/unmask"), testing::Each(testing::Pair(testing::_, testing::IsEmpty())));
}

TEST_F(Masks, AClientWhoseBoxWasAlteredSitsOut) {
  const Sums sums = play([](int client, const wire::Request& request) {
    if (request.step == "add" && client == 2) request.down.at(privacy::masking::kBoxes).values<uint8_t>()[50] ^= 1U;
    return true;
  });
  EXPECT_EQ(values_of(sums.total["value"]), fixed_point_sum({0, 1, 3, 4, 5}));
}

TEST_F(Masks, AFalseShareIsFoundOutInsteadOfSpoilingTheSum) {
  const Sums sums = play(dropping({}), [](int client, const wire::Response& response) {
    if (client == 1 && response.up.contains(privacy::masking::kShares))
      response.up.begin()->second.values<uint8_t>()[0] ^= 1U;
  });
  EXPECT_EQ(sums.clients, 0);
  EXPECT_THAT(warnings, testing::ElementsAre(test::mentions("do not fit together")));
}

TEST_F(Masks, AnUploadThatWouldWrapAroundSitsOut) {
  const test::Summing::Script honest = summing.script;
  summing.script = [&](const Context& context) {
    const Message up = honest(context);
    if (context.client() < 2) up["value"][0] = context.client() == 0 ? NAN : 1e15;
    return up;
  };
  EXPECT_EQ(values_of(play(dropping({})).total["value"]), fixed_point_sum({2, 3, 4, 5}));
}

TEST_F(Masks, LeaveTheResultAsItWasAndTheBitsRepeatable) {
  for (const std::string method : {"fedavg", "gldp", "fedproto"}) {
    const Names plain{"method.name=" + method, "model.group=cnn4", "train.shuffle=false"};
    const Names settings = plain + Names{"privacy.secure_aggregation=true"};
    const test::Finished finished = federation.run(settings);
    const Json losses = federation.run(plain).rounds.back()["losses"];
    for (const auto& [term, loss] : losses.items())
      EXPECT_NEAR(finished.rounds.back()["losses"].at(term), loss, 1e-4) << method;
    EXPECT_EQ(federation.run(settings, {.workers = 3, .rebuild_clients = true}).digest(), finished.digest()) << method;
  }
}

TEST_F(Masks, AreRefusedWithTheReasonWhereTheyCannotHide) {
  const auto preparing = [&](const Names& more) {
    return
        [this, more] { federation.prepare(Names{"privacy.secure_aggregation=true", "method.name=fedproto"} + more); };
  };
  EXPECT_THAT(preparing({"method.name=fedre"}), refuses("fedre", "each site's own upload"));
  EXPECT_THAT(preparing({"split.clients=2"}), refuses("fewer than 3"));
  EXPECT_THAT(preparing({"privacy.threshold=5"}), refuses("only 4 sites"));
  EXPECT_THAT(preparing({"privacy.threshold=2"}), refuses("more than half"));
  EXPECT_THAT(preparing({"method.name=gldp"}), refuses("one architecture"));
}

}  // namespace
}  // namespace medley
