// A server and its sites as processes. Their traffic stays on the loopback address, or in namespaces made here.
#include <future>

#include "sites/server/attendance.h"
#include "sites/server/server.h"
#include "sites/site/mask_seeds.h"
#include "sites/site/site.h"
#include "support/deployment.h"
#include "support/summing.h"

namespace medley {
namespace {

using test::as_flags;
using test::Deployment;
using test::mentions;
using test::Outcome;

constexpr int kHub = Deployment::kServer;

class EveryMethodAtSites : public testing::TestWithParam<std::string> {};

TEST_P(EveryMethodAtSites, GivesTheSimulationsDigestAndScores) {
  GRPC_OR_SKIP();
  if (!test::tested_thoroughly(GetParam())) GTEST_SKIP() << "runs with ./dev test --full";
  test::TinyFederation federation;
  Names settings = test::suite_settings(federation, GetParam());
  if (GetParam() == "gldp") settings = settings + Names{"scenario.stages=3,2", "scenario.imbalance=2"};
  if (GetParam() == "rahfl") settings.emplace_back("scenario.corruption_rate=0.5");
  // Masks, which `provision` would turn on, have tests of their own.
  if (GetParam() == "commons") settings.emplace_back("privacy.secure_aggregation=false");
  Deployment deployment(federation, settings);
  // Where the method allows it, each site chooses a network that the server's config does not deal it.
  if (federation.prepare(settings).setup.networks.size() > 1) {
    const Names own{"resnet4", "cnn4", "resnet6", "htcnn8-0"};
    for (int site = 0; site < 4; ++site) deployment.arguments[site] = as_flags({"model.list=" + own[site]});
    settings.push_back(fmt::format("model.list={}", fmt::join(own, ",")));
  }
  deployment.start_all();
  const Json served = deployment.finish();
  const Json simulated = federation.run(settings).summary;
  for (const char* key : {"digest", "accuracies", "bytes_up", "bytes_down"})
    EXPECT_EQ(served.at(key), simulated.at(key)) << key;
  for (int site = 0; site < 4; ++site) {
    for (const char* key : {"model", "train_samples", "accuracy"})
      EXPECT_EQ(served["clients"][site].at(key), simulated["clients"][site].at(key));
    EXPECT_EQ(test::summary_in(deployment.out(site))["digest"], simulated["digest"]);
    EXPECT_TRUE(fs::exists(deployment.out(site) / sites::kModelFolder));
  }
}

INSTANTIATE_TEST_SUITE_P(Suite, EveryMethodAtSites, test::every_method(), test::name_of_method);

class Sites : public testing::Test {
 protected:
  void SetUp() override { GRPC_OR_SKIP(); }

  // RAHFL has several exchanges in a round, so a site that is restarted has some to catch up on.
  Names rahfl() const {
    return test::suite_settings(federation, "rahfl") +
           Names{"train.objective=plain", "train.augment=none", "model.list=cnn4,resnet4", Deployment::kUntilStopped};
  }

  static void expect_replay_gives(Deployment& deployment, const Json& summary) {
    const Outcome replayed = deployment.run({"replay", "server", "--out", "replayed", "--set", "data.path=data"});
    ASSERT_EQ(replayed.status, 0) << replayed.err;
    EXPECT_EQ(test::summary_in(deployment.out(kHub).parent_path() / "replayed")["digest"], summary["digest"]);
    EXPECT_NE(deployment.simulated_digest(summary), summary["digest"].get<std::string>());
  }

  static void await_full_attendance(Deployment& deployment) {
    deployment.await([&] {
      const int round = deployment.rounds_done();
      return !sites::read_attendance(deployment.out(kHub)).contains(round);
    });
  }

  test::TinyFederation federation;
};

TEST_F(Sites, RandomKillsOfAnyPartyEndInTheSimulationsDigest) {
  Deployment deployment(federation, rahfl() + Names{"sites.heartbeat_seconds=20"});
  deployment.start_all();
  Stream dice(1, 0, 0, "kills");
  for (int kill = 0; kill < (test::full_tests() ? 50 : 8); ++kill) {
    // Every other kill falls in a round under way, and the rest while somebody is starting or catching up.
    if (kill % 2 == 1) deployment.await_rounds(1);
    std::this_thread::sleep_for(std::chrono::milliseconds(dice.below(kill % 2 == 1 ? 150 : 1500)));
    const int victim = dice.below(5) < 2 ? kHub : static_cast<int>(dice.below(4));
    deployment[victim].signal(SIGKILL);
    const Outcome outcome = deployment[victim].finish();
    ASSERT_EQ(outcome.status, -SIGKILL) << outcome.err;
    deployment.start(victim);
  }
  const Json summary = deployment.finish_soon();
  EXPECT_EQ(summary["digest"], deployment.simulated_digest(summary));
  EXPECT_THAT(sites::read_attendance(deployment.out(kHub)), testing::IsEmpty());
  for (const char* party : {"server", "site-0", "site-3"})
    EXPECT_THAT(deployment.run({"ledger", party}).out, mentions("is whole"));
}

TEST_F(Sites, TheSafeguardSurvivesAKillAndEachSiteExportsWhatItKept) {
  const Names guarded{"method.name=fedavg", "model.group=resnet4", "split.clients=2", "train.safeguard=true"};
  Deployment deployment(federation, guarded + Names{Deployment::kUntilStopped});
  deployment.start_all();
  deployment.await_rounds(2);
  deployment.start(1);
  deployment.await_rounds(1);
  const Json summary = deployment.finish_soon();
  const Json simulated = federation.run(guarded + Names{"rounds=" + summary.at("rounds").dump()}).summary;
  for (const char* key : {"digest", "accuracies"}) EXPECT_EQ(summary.at(key), simulated.at(key)) << key;
  EXPECT_THAT(test::read(deployment.out(1) / sites::kModelFolder / "model.json"), mentions(R"("predictor": "kept")"));
}

TEST_F(Sites, KillsWithinMaskedSumsChangeNothing) {
  Deployment deployment(federation,
                        {"method.name=fedproto", "privacy.secure_aggregation=true", Deployment::kUntilStopped});
  deployment.start_all();
  deployment.await_rounds(1);
  for (const std::string step : {"train/shares", "train\"", "train/unmask", "evaluate/summed/shares"}) {
    const fs::path ledger = deployment.out(2) / Ledger::kFile;
    deployment.await(
        [&, before = fs::file_size(ledger)] { return test::read(ledger).find(step, before) != std::string::npos; });
    deployment.start(2);
    deployment.await_rounds(1);
  }
  const Json summary = deployment.finish_soon();
  EXPECT_EQ(summary["digest"], deployment.simulated_digest(summary));
}

TEST(MaskSeeds, RepeatForARestartedSiteAndForNothingElse) {
  const test::Scratch scratch;
  fs::create_directories(scratch / "site");
  const auto request = [](uint64_t number, const char* bytes, const char* epoch = "first") {
    return Spoke::Request{.parcel = Parcel("", bytes), .number = number, .epoch = epoch};
  };
  sites::MaskSeeds before(scratch / "site");
  const std::vector<uint8_t> keys = before.enter(request(1, "keys"), "add/keys");
  EXPECT_NE(before.enter(request(2, "peers"), "add/shares"), keys);
  before.enter(request(3, "boxes"), "add");
  EXPECT_TRUE(before.may_send(Parcel("", "an upload")));
  before.enter(request(4, "survivors"), "add/unmask");

  sites::MaskSeeds again(scratch / "site");
  EXPECT_EQ(again.enter(request(1, "keys"), "add/keys"), keys);
  again.enter(request(3, "boxes"), "add");
  EXPECT_FALSE(again.may_send(Parcel("", "another upload")));
  EXPECT_THAT([&] { again.enter(request(4, "other survivors"), "add/unmask"); },
              test::refuses<RunError>("in two ways"));
  EXPECT_NE(again.enter(request(1, "keys", "second"), "add/keys"), keys);
  again.forget();
  EXPECT_NE(again.enter(request(1, "keys"), "add/keys"), keys);
}

TEST_F(Sites, StatelessOnesKeepNoFileAndStillBelongToTheirRun) {
  Deployment deployment(federation, {"method.name=fedavg", "model.group=resnet4", "split.clients=2"});
  deployment.start_all();
  const Json summary = deployment.finish();
  EXPECT_EQ(summary["digest"], deployment.simulated_digest(summary));
  EXPECT_TRUE(fs::is_empty(deployment.out(0) / "checkpoints"));
  EXPECT_TRUE(fs::exists(deployment.out(0) / sites::kModelFolder));

  fs::remove_all(deployment.out(kHub));
  ASSERT_TRUE(deployment.start(kHub).await_error_text("listening"));
  deployment.start(1);
  EXPECT_THAT(deployment.start(0).finish().err, mentions("has begun a new run"));
}

TEST_F(Sites, AServerKilledInItsCheckpointTakesTheSitesBackARound) {
  Deployment deployment(federation, {"split.clients=2", Deployment::kUntilStopped});
  deployment.start_all();
  deployment.await_rounds(4);
  deployment[kHub].signal(SIGKILL);
  deployment[kHub].finish();
  // The sites have saved the round, and the server's manifest of it never reached the disk whole.
  fs::path newest;
  for (const fs::path& path : fs::directory_iterator(deployment.out(kHub) / "checkpoints")) {
    if (path.extension() == ".json") newest = std::max(newest, path);
  }
  fs::resize_file(newest, 10);
  const Json summary = deployment.finish_soon();
  EXPECT_THAT(deployment[kHub].finish().err, mentions("going back to round"));
  EXPECT_EQ(summary["digest"], deployment.simulated_digest(summary));

  // With everybody gone, each party can still say how it ended.
  deployment.arguments[kHub] = deployment.arguments[kHub] + as_flags({"sites.heartbeat_seconds=1"});
  for (const int party : {0, kHub}) {
    const Outcome again = deployment.start(party).finish();
    EXPECT_EQ(again.status, 0) << again.err;
    EXPECT_THAT(again.out, mentions(summary["digest"].get<std::string>().substr(0, 12)));
  }

  // A new run must not take the place of the site's model.
  fs::remove_all(deployment.out(kHub));
  ASSERT_TRUE(deployment.start(kHub).await_error_text("listening"));
  deployment.start(1);
  EXPECT_THAT(deployment.start(0).finish().err, mentions("has begun a new run", "another --out"));
}

TEST_F(Sites, ARoundClosesWithoutAFrozenSiteAndASimulationCanReplayThat) {
  Deployment deployment(federation, {"split.clients=3", "sites.quorum=2", Deployment::kUntilStopped});
  deployment.start_all();
  deployment.await_rounds(2);
  deployment.arguments[kHub] = as_flags({"sites.deadline_seconds=20", "sites.heartbeat_seconds=600"});
  deployment.start(kHub);
  deployment.await_rounds(2);
  deployment[1].signal(SIGSTOP);
  ASSERT_TRUE(deployment[kHub].await_error_text("site-1 is left out: it did not answer within 20 s"));
  deployment.await([&] { return sites::read_attendance(deployment.out(kHub)).contains(deployment.rounds_done()); });
  deployment[1].signal(SIGCONT);
  await_full_attendance(deployment);
  expect_replay_gives(deployment, deployment.finish_soon());
}

TEST_F(Sites, BelowTheQuorumAllStopAndCanGoOnLater) {
  Deployment deployment(federation, {"split.clients=3", Deployment::kUntilStopped});
  deployment.start_all();
  deployment.await_rounds(2);
  deployment.arguments[kHub] = as_flags({"sites.deadline_seconds=20"});
  deployment.start(kHub);
  deployment.await_rounds(2);
  deployment[2].signal(SIGSTOP);
  for (const int party : {kHub, 0, 1}) {
    const Outcome outcome = deployment[party].finish();
    EXPECT_EQ(outcome.status, 1);
    EXPECT_THAT(outcome.err, mentions("below the quorum of 3", "site-2"));
  }
  deployment.arguments.clear();
  for (const int site : {0, 1, 2}) deployment.start(site);
  const Json summary = deployment.finish_soon();
  EXPECT_EQ(summary["digest"], deployment.simulated_digest(summary));
}

TEST_F(Sites, OneCanJoinLate) {
  Deployment deployment(federation, rahfl() + Names{"split.clients=3", "sites.quorum=2", "sites.join_seconds=0"});
  for (const int party : {kHub, 0, 2}) deployment.start(party);
  deployment.await_rounds(2);
  deployment.start(1);
  await_full_attendance(deployment);
  const Json summary = deployment.finish_soon();
  EXPECT_GT(summary["clients"][1]["train_samples"], 0);
  expect_replay_gives(deployment, summary);
}

// The tiny federation's first samples, as a site's own files.
fs::path own_data(const test::Scratch& scratch, const std::string& name, uint32_t side, const std::string& labels) {
  const std::string pixels =
      test::read(scratch / "data/train-images-idx3-ubyte").substr(16, labels.size() * side * side);
  const auto count = static_cast<uint32_t>(labels.size());
  scratch.write(name + "/train-images-idx3-ubyte", test::idx({count, side, side}, pixels));
  scratch.write(name + "/train-labels-idx1-ubyte", test::idx({count}, labels));
  return scratch / name;
}

std::string labels_in_turn(int samples, int classes) {
  std::string labels;
  for (int sample = 0; sample < samples; ++sample) labels += static_cast<char>(sample % 4 % classes);
  return labels;
}

TEST_F(Sites, EachBringsItsOwnDataAndOneThatDoesNotFitIsToldWhy) {
  const test::Scratch& scratch = federation.scratch();
  Deployment deployment(federation, {"split.clients=2", "data.path=elsewhere", "rounds=6", "train.rate=0.03"});
  deployment.arguments[0] = {"--data", own_data(scratch, "two-classes", 16, labels_in_turn(40, 2))};
  deployment.start(kHub);
  deployment.start(0);

  deployment.arguments[1] = {"--data", own_data(scratch, "all", 16, labels_in_turn(120, 4)), "--set", "train.rate=0.5"};
  Outcome refused = deployment.start(1).finish();
  EXPECT_EQ(refused.status, 2);
  EXPECT_THAT(refused.err, mentions("train.rate = 0.5", "the server has 0.03"));

  deployment.arguments[1].resize(2);
  deployment.start(1);
  const Json summary = deployment.finish();
  EXPECT_EQ(summary["clients"][0]["train_samples"], 30);
  EXPECT_EQ(summary["clients"][1]["train_samples"], 90);
  EXPECT_GT(summary["accuracy"], 0.6);
  const Outcome predicted = deployment.run({"predict", "site-0/model", "two-classes"});
  EXPECT_EQ(predicted.status, 0) << predicted.err;
  EXPECT_THAT(predicted.err, mentions("of 40 labelled samples"));

  deployment.arguments[1] = deployment.arguments[0];
  refused = deployment.start(1).finish();
  EXPECT_EQ(refused.status, 2);
  EXPECT_THAT(refused.err, mentions("not the data"));
}

TEST_F(Sites, TablesAreFittedTogetherAsInASimulation) {
  const test::Scratch& scratch = federation.scratch();
  Stream stream(1, 0, 0, "table");
  for (const char* file : {"tables/a.csv", "tables/b.csv", "other.csv"}) {
    std::string text = file == std::string("other.csv") ? "dose,age,ward,label\n" : "age,dose,ward,label\n";
    for (int row = 0; row < 40; ++row) {
      text += fmt::format("{:.2f},{:.2f},{},{}\n", 50 + 20 * stream.uniform(), row % 2 + stream.uniform(),
                          row % 3 == 0 ? "east" : "west", row % 2 == 0 ? "ill" : "well");
    }
    scratch.write(file, text);
  }
  Deployment deployment(federation,
                        {"data.path=" + (scratch / "tables").string(), "split.clients=2", "model.group=mlp4"});
  deployment.start(kHub);
  deployment.start(0);
  ASSERT_TRUE(deployment[kHub].await_error_text("listening"));
  deployment.await(
      [&] { return test::read(deployment.out(kHub) / "sites/ledger.jsonl").find("received") != std::string::npos; });
  deployment.arguments[1] = Names{"--data", "other.csv"} + as_flags({"data.numeric=dose", "data.ignore=age"});
  EXPECT_THAT(deployment.start(1).finish().err,
              mentions("refused site-1", "no more columns where the federation has the numbers \"age\""));
  deployment.arguments.clear();
  deployment.start(1);
  const Json summary = deployment.finish();
  EXPECT_EQ(summary["digest"], deployment.simulated_digest(summary));
}

TEST_F(Sites, ALateOneWithOtherSamplesIsRefused) {
  Deployment deployment(federation, {"split.clients=2", "model.list=resnet4", "sites.quorum=1", "sites.join_seconds=0",
                                     "sites.deadline_seconds=60", Deployment::kUntilStopped});
  deployment.start(kHub);
  deployment.start(0);
  deployment.await_rounds(1);
  deployment.arguments[1] = {"--data", own_data(federation.scratch(), "small", 12, labels_in_turn(40, 4))};
  const Outcome refused = deployment.start(1).finish();
  EXPECT_EQ(refused.status, 2);
  EXPECT_THAT(refused.err, mentions("images of 1×12×12", "images of 1×16×16"));
}

TEST_F(Sites, ThePolicyDecidesWhatLeavesAndCheckShowsItFirst) {
  Deployment deployment(federation, {"split.clients=1", "method.name=fedproto", "rounds=2"});
  const auto with_policy = [&](const std::string& text) { write_atomically(deployment.kit(0) / Kit::kPolicy, text); };
  const Outcome alone = deployment.run({"join", deployment.kit(0), "--check"});
  EXPECT_EQ(alone.status, 1);
  EXPECT_THAT(alone.out, mentions("means", "prototypes", "float32[4, 32]", "150 for training"));
  EXPECT_THAT(alone.err, mentions("cannot reach the server"));
  ASSERT_TRUE(deployment.start(kHub).await_error_text("listening"));
  EXPECT_EQ(deployment.run({"join", deployment.kit(0), "--check"}).status, 0);
  EXPECT_FALSE(fs::exists(deployment.kit(0) / "run"));

  for (const std::string rule :
       {"methods = ['fedre']", "may_send = ['counts', 'labels', 'metrics']", "max_total_bytes = 10"}) {
    with_policy(rule);
    const Outcome refused = deployment.start(0).finish();
    EXPECT_EQ(refused.status, 2);
    EXPECT_THAT(refused.err, mentions("policy.toml:1", rule.substr(0, rule.find(' '))));
  }
  for (const Json& line : test::read_json_lines(deployment.out(0) / "ledger.jsonl")) {
    if (line["way"] == "sent") EXPECT_THAT(line["label"].get<std::string>(), mentions("site/"));
  }

  // With every prototype held back, the server has none to send, and the prototype term stays at zero.
  with_policy("min_prototype_samples = 1000");
  deployment.start(0);
  const Json summary = deployment.finish();
  EXPECT_EQ(test::read_json_lines(deployment.out(kHub) / "metrics.jsonl").back()["losses"]["prototype"], 0);
  EXPECT_GT(
      federation.run({"split.clients=1", "method.name=fedproto", "rounds=2"}).rounds.back()["losses"]["prototype"], 0);
}

TEST_F(Sites, OperatorsGetAStatusJsonLogsAndACleanStop) {
  Deployment deployment(federation, {"split.clients=1", Deployment::kUntilStopped});
  deployment.arguments = {{kHub, {"--json-logs"}}, {0, {"--json-logs"}}};
  deployment.start_all();
  deployment.await_rounds(1);
  const Json status = Json::parse(deployment.run({"status", deployment.kit(0), "--json"}).out);
  EXPECT_EQ(status["health"], "SERVING");
  EXPECT_EQ(status["state"], "training");
  EXPECT_THAT(deployment.run({"status", deployment.kit(kHub)}).out, mentions("fedre", "site-0"));
  EXPECT_THAT(deployment.run({"join", deployment.kit(0), "--out", "site-0"}).err, mentions("site-0 is running"));
  EXPECT_THAT(deployment.run({"join", deployment.kit(0), "--out", "other"}).err, mentions("site-0 has already joined"));
  EXPECT_THAT(deployment.run({"serve", deployment.kit(kHub), "--out", "second"}).err, mentions("cannot listen"));
  EXPECT_THAT(deployment.run({"serve", deployment.kit(0)}).err, mentions("is the kit of site-0", "medley join"));

  for (const int party : {kHub, 0}) {
    deployment[party].signal(SIGTERM);
    const Outcome outcome = deployment[party].finish();
    EXPECT_EQ(outcome.status, 130) << outcome.err;
    std::set<std::string> events;
    for (const Json& line : test::read_json_lines(federation.scratch().write("log", outcome.err)))
      events.insert(line.at("event"));
    EXPECT_THAT(events, testing::IsSupersetOf({"joined", "round", "stopped"}));
  }
  deployment.arguments[kHub] = as_flags({"train.rate=0.5"});
  EXPECT_THAT(deployment.start(kHub).finish().err, mentions("train.rate", "the run in"));
}

TEST_F(Sites, UnderNoiseOnlyTheUploadsFollowFromTheData) {
  EXPECT_THAT([&] { Deployment(federation, {"privacy.epsilon=8", "privacy.seeded=true"}); },
              test::refuses<RunError>("privacy.seeded"));
  Deployment deployment(federation, {"split.clients=1", "privacy.epsilon=8", "privacy.releases=1000", "rounds=2"});
  write_atomically(deployment.kit(0) / Kit::kPolicy, "max_epsilon = 4");
  EXPECT_THAT(deployment.start(0).finish().err, mentions("max_epsilon", "privacy.epsilon is 8"));
  write_atomically(deployment.kit(0) / Kit::kPolicy, "max_epsilon = 8");
  deployment.start_all();
  deployment.finish();
  deployment.arguments[kHub] = as_flags({"rounds=3"});  // Both find their states again.
  ASSERT_TRUE(deployment.start(kHub).await_error_text("listening"));
  deployment.start(0);
  const Json summary = deployment.finish();
  EXPECT_EQ(summary["rounds"], 3);
  EXPECT_TRUE(summary["accuracy"].is_null());
  EXPECT_EQ(summary["clients"][0]["train_samples"], 0);
  const Json own = test::summary_in(deployment.out(0));
  EXPECT_TRUE(own["accuracy"].is_number());
  EXPECT_THAT(test::read(deployment.out(kHub) / "checkpoints/round-0000003.json"),
              testing::Not(mentions(hash_file(deployment.out(0) / own["state"].get<std::string>()))));
  EXPECT_FALSE(fs::is_empty(deployment.out(0) / "privacy"));
}

// The parties are threads here, since the method is the test's own.
TEST_F(Sites, AMaskedSumIsExactWhenASiteDiesAfterDealingItsShares) {
  test::Summing summing{.up = summed({weights("value", {2})}), .script = [](const Context& context) -> Message {
                          if (context.client() == 2) throw RunError("the power has failed");
                          return {{"value", test::floats({1.5F * static_cast<float>(context.client()), -0.25F})}};
                        }};
  Methods methods = built_in_methods();
  methods.push_back(summing.method());
  const test::ReservedPort port;
  const test::Kits kits({.sites = 4, .address = port.address(), .policy = "require_secure_aggregation = true"});
  const Config config = load_config(federation.scratch() / "tiny.toml",
                                    {"method.name=summing", "rounds=1", "privacy.secure_aggregation=true",
                                     "sites.quorum=3", "sites.deadline_seconds=15", "sites.reconnect_seconds=60"},
                                    methods);
  sites::Console console(false);
  std::vector<std::future<Json>> joined;
  joined.reserve(4);
  for (int site = 0; site < 4; ++site) {
    joined.push_back(std::async(std::launch::async, [&, kit = kits.site(site)] {
      return sites::join({.kit = kit, .config = config, .route = {kit.address}, .out = kit.folder / "run"}, methods,
                         console);
    }));
  }
  sites::serve({kits.server(), config, port.address(), kits.scratch / "run"}, methods, console);
  EXPECT_THAT([&] { joined[2].get(); }, test::refuses<RunError>("the power has failed"));
  ASSERT_EQ(summing.sums.size(), 1U);
  EXPECT_EQ(summing.sums[0].clients, 3);
  EXPECT_THAT(test::values_of(summing.sums[0].total["value"]), testing::ElementsAre(6, -0.75));
  EXPECT_EQ(sites::read_attendance(kits.scratch / "run").at(1), (sites::Absences{{2, 2}}));
}

// Two hosts on a wire of their own, which leads nowhere else.
class TwoHosts {
 public:
  static constexpr const char* kIp = "/usr/sbin/ip";
  static constexpr const char* kNft = "/usr/sbin/nft";
  static constexpr const char* kServerAddress = "10.77.0.1";

  explicit TwoHosts(const test::Scratch& scratch) : scratch_(scratch) {
    exists_ = ip({"netns", "add", server_}) && ip({"netns", "add", sites_}) &&
              ip({"-n", server_, "link", "add", "wire", "type", "veth", "peer", "name", "wire", "netns", sites_}) &&
              ip({"-n", server_, "address", "add", std::string(kServerAddress) + "/30", "dev", "wire"}) &&
              ip({"-n", sites_, "address", "add", "10.77.0.2/30", "dev", "wire"}) &&
              ip({"-n", server_, "link", "set", "wire", "up"}) && ip({"-n", sites_, "link", "set", "wire", "up"}) &&
              lose(0);
  }
  TwoHosts(const TwoHosts&) = delete;
  TwoHosts& operator=(const TwoHosts&) = delete;
  ~TwoHosts() {
    for (const std::string& host : {server_, sites_}) ip({"netns", "delete", host});
  }

  bool exist() const { return exists_; }
  Names wrapper(int party) const { return {kIp, "netns", "exec", party == kHub ? server_ : sites_}; }

  /// From now on, this share of the packets that reach either host is dropped.
  bool lose(int percent) const {
    const std::string drop = percent == 0 ? "" : fmt::format("numgen random mod 100 <= {} counter drop", percent - 1);
    const fs::path rules = scratch_.write(
        "rules.nft",
        "flush ruleset\ntable inet wire {\nchain arriving {\ntype filter hook input priority 0\n" + drop + "\n}\n}\n");
    return ip({"netns", "exec", server_, kNft, "-f", rules}) && ip({"netns", "exec", sites_, kNft, "-f", rules});
  }

  bool has_lost_packets() const {
    const Outcome listed =
        test::run_medley(scratch_, {"netns", "exec", server_, kNft, "list", "ruleset"}, {.program = kIp});
    return listed.status == 0 && listed.out.find("packets 0 ") == std::string::npos;
  }

 private:
  bool ip(const Names& arguments) const { return test::run_medley(scratch_, arguments, {.program = kIp}).status == 0; }

  const test::Scratch& scratch_;
  std::string server_ = "medley-" + random_hex(4);
  std::string sites_ = "medley-" + random_hex(4);
  bool exists_ = false;
};

TEST_F(Sites, PacketLossAndAPartitionThatHealsChangeNothing) {
  const TwoHosts hosts(federation.scratch());
  if (!hosts.exist()) GTEST_SKIP() << "needs root, and Debian's iproute2 and nftables";
  Deployment deployment(federation, rahfl() + Names{"sites.heartbeat_seconds=4"}, TwoHosts::kServerAddress);
  for (int party = kHub; party < 4; ++party) deployment.wrappers[party] = hosts.wrapper(party);
  ASSERT_TRUE(hosts.lose(5));
  deployment.start_all();
  const fs::path events = deployment.out(kHub) / "sites/events.jsonl";
  for (int partition = 0; partition < (test::full_tests() ? 3 : 1); ++partition) {
    deployment.await_rounds(test::full_tests() ? 4 : 2);
    deployment.await([&] { return hosts.has_lost_packets(); });
    const size_t before = fs::file_size(events);
    ASSERT_TRUE(hosts.lose(100));
    deployment.await([&] { return test::read(events).find("it was silent for 4 s", before) != std::string::npos; });
    ASSERT_TRUE(hosts.lose(5));
  }
  deployment.await_rounds(2);
  ASSERT_TRUE(hosts.lose(0));
  const Json summary = deployment.finish_soon();
  EXPECT_EQ(summary["digest"], deployment.simulated_digest(summary));
}

}  // namespace
}  // namespace medley
