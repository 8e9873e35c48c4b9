// Secure aggregation.
#include "privacy/masks.h"

#include "federation/checkpoint/checkpoints.h"
#include "federation/client/client_host.h"
#include "federation/server/coordinator.h"
#include "federation/trained.h"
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

  // One sum, by default among six clients, of whom four must stay.
  Sums play(const Wire& wire, const std::function<void(int, wire::Response&)>& tamper = {}) {
    const Experiment experiment =
        federation.prepare(Names{"method.name=summing", "privacy.secure_aggregation=true"} + settings);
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

  Names settings{"model.group=resnet4", "split.clients=6", "privacy.threshold=4"};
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
    const Names masked = plain + Names{"privacy.secure_aggregation=true"};
    const test::Finished finished = federation.run(masked);
    const Json losses = federation.run(plain).rounds.back()["losses"];
    for (const auto& [term, loss] : losses.items())
      EXPECT_NEAR(finished.rounds.back()["losses"].at(term), loss, 1e-4) << method;
    EXPECT_EQ(federation.run(masked, {.workers = 3, .rebuild_clients = true}).digest(), finished.digest()) << method;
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
}

TEST_F(Masks, HoldSumsAsLargeAsThoseOfTimestamps) {
  summing.up = summed({metrics("value", {3})});
  summing.script = [](const Context& context) -> Message {
    return {{"value", tensor_of(Numbers{1.7e18 + 1024 * context.client(), -3e24, 0x1p-40})}};
  };
  EXPECT_THAT(values_of(play(dropping({{1, "add"}})).total["value"]),
              testing::ElementsAre(8.5e18 + 1024 * 14, 5 * -3e24, 5 * 0x1p-40));
}

TEST(FixedPoint, AddsExactlyWhateverTheSizes) {
  constexpr privacy::FixedPoint kFormat{12, 400};
  Stream stream(1, 0, 0, "sizes");
  for (int trial = 0; trial < 200; ++trial) {
    const auto any = [&] { return std::ldexp(stream.normal(), static_cast<int>(stream.below(560)) - 290); };
    const double kept = any();
    const double passing = any();
    std::array<privacy::FixedPointVector, 3> terms;
    ASSERT_TRUE(terms[0].append(kFormat, Numbers{passing}, 3) && terms[1].append(kFormat, Numbers{kept}, 3) &&
                terms[2].append(kFormat, Numbers{-passing}, 3));
    terms[0].add(terms[1].words_of(0));
    terms[0].add(terms[2].words_of(0));
    EXPECT_EQ(terms[0].values_of(0)[0], kept);
    terms[0].add(terms[1].words_of(0), false);
    EXPECT_EQ(terms[0].values_of(0)[0], 0);
  }
  EXPECT_FALSE(privacy::FixedPointVector().append(kFormat, Numbers{1e120}, 3));
}

Arrays server_state(const test::Finished& run) {
  Checkpoints checkpoints(run.folder / "checkpoints");
  return checkpoints.read(checkpoints.recover({}).value_or(Manifest()).parties.at(0));
}

TEST_F(Masks, CoverEveryMethodThatOnlySumsWithMixedArchitectures) {
  int covered = 0;
  for (const Method& method : built_in_methods()) {
    // The steps of a masked sum count as exchanges, which would change the order of the batches, and the draws
    // behind FedDF's and FedGen's own terms.
    Names plain = test::suite_settings(federation, method.name) +
                  Names{"split.clients=6", "train.participation=1", "train.shuffle=false",
                        "rounds=1",        "method.feddf.weight=0", "method.fedgen.weight=0"};
    if (std::ranges::count(plain, "model.group=resnet4") == 0) plain.emplace_back("model.list=cnn4,resnet4");
    const std::vector<Step> steps = federation.prepare(plain).protocol.steps;
    const auto has = [&](Upload::Kind kind) {
      return std::ranges::any_of(steps, [&](const Step& step) { return step.up.kind == kind; });
    };
    if (has(Upload::Kind::kIndividual) || !has(Upload::Kind::kSummed)) continue;
    ++covered;
    const Arrays expected = server_state(federation.run(plain));
    const test::Finished masked = federation.run(plain + Names{"privacy.secure_aggregation=true"});
    EXPECT_THAT(masked.rounds.back()["left_out"], testing::IsEmpty()) << method.name;
    const Arrays found = server_state(masked);
    for (const auto& [name, values] : expected) {
      if (name.starts_with("generator/")) continue;  // FedGen's draws follow the count of exchanges too.
      EXPECT_TRUE(to_tensor(found.at(name)).to(at::kDouble).allclose(to_tensor(values).to(at::kDouble), 1e-4, 1e-4))
          << method.name << ' ' << name;
    }
  }
  EXPECT_GE(covered, 15);
}

TEST_F(Masks, ASiteWithARareArchitectureKeepsItsWeightsAsAnAverageOfOneWould) {
  const Names plain{"method.name=fedper", "model.list=cnn4,cnn4,cnn4,htcnn8-0", "train.shuffle=false", "rounds=3"};
  const Names settings_with_masks = plain + Names{"privacy.secure_aggregation=true"};
  const test::Finished masked = federation.run(settings_with_masks);
  EXPECT_THAT(masked.warnings, testing::Contains(test::mentions("fewer than 3 sites have htcnn8-0")));
  const Experiment unmasked_plan = federation.prepare(plain);
  const Experiment masked_plan = federation.prepare(settings_with_masks);
  const Tensors expected = trained_predictors(unmasked_plan, RunFolder::open(federation.run(plain).folder), 3)
                               .predictors.front()
                               .model.named_tensors();
  const Trained alone = trained_predictors(masked_plan, RunFolder::open(masked.folder), 3);
  for (const auto& [name, weights] : alone.predictors.front().model.named_tensors())
    EXPECT_TRUE(weights.equal(expected.at(name))) << name;
  for (const Step& step : masked_plan.protocol.steps) {
    for (const Field& field : step.up.schema) EXPECT_THAT(field.name, testing::Not(test::mentions("htcnn8-0")));
  }
}

class MasksByArchitecture : public Masks {
 protected:
  // The even clients have cnn4.
  MasksByArchitecture() {
    settings = {"model.list=cnn4,resnet4", "split.clients=10", "privacy.threshold=6"};
    Schema fields{weights("cnn4", {1}), weights("resnet4", {1})};
    for (Field& field : fields) field.architecture = field.name;
    summing.up = summed(fields);
    summing.script = [](const Context& context) -> Message {
      return {{context.model().graph().name(), test::floats({static_cast<float>(context.client())})}};
    };
  }
};

TEST_F(MasksByArchitecture, EachIsSummedAmongThoseThatHaveIt) {
  const Sums sums = play(dropping({{3, "add"}}));
  EXPECT_THAT(values_of(sums.mean("cnn4")), testing::ElementsAre(4));
  EXPECT_THAT(values_of(sums.mean("resnet4")), testing::ElementsAre(5.5));
}

TEST_F(MasksByArchitecture, TheLastTwoOfOneAreNotUnmasked) {
  const Sums early = play(dropping({{1, "add/keys"}, {3, "add/keys"}, {5, "add/keys"}}));
  EXPECT_EQ(early.clients, 7);
  EXPECT_FALSE(early.weights.contains("resnet4"));
  // Here they have sent their weights, and the five that remain without them are too few.
  EXPECT_EQ(play(dropping({{1, "add"}, {3, "add"}, {5, "add"}})).clients, 0);
  play([](int /*client*/, wire::Request& request) {
    if (request.step == "add/unmask") request.down[privacy::masking::kPeers] = Array::from(Rows{0, 1, 2, 4, 6, 8});
    return true;
  });
  EXPECT_THAT(seen.at("add/unmask"), testing::Each(testing::Pair(testing::_, testing::IsEmpty())));
}

}  // namespace
}  // namespace medley
