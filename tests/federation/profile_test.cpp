#include "core/threads/profile.h"

#include <thread>

#include "federation/server/profile_summary.h"
#include "report/run/profile_tables.h"
#include "support/federation.h"
#include "support/process.h"

namespace medley {
namespace {

using profile::Activity;
using profile::Direction;
using test::mentions;

double seconds_in(const profile::Totals& totals, Activity activity) {
  return totals.seconds[static_cast<size_t>(activity)];
}

TEST(Profile, TimesOnlyWorkersAndOnlyWhileItIsOn) {
  const auto spend = [](Activity activity, profile::Scope::Role role) {
    const profile::Scope scope(activity, role);
    std::this_thread::yield();
  };
  spend(Activity::kLoss, profile::Scope::kWorker);
  profile::start();
  {
    const profile::Scope working(Activity::kServer, profile::Scope::kWorker);
    spend(Activity::kForward, profile::Scope::kIfWorker);
    std::jthread(in_this_run(spend), Activity::kClients, profile::Scope::kIfWorker).join();
    std::jthread(in_this_run(spend), Activity::kMessages, profile::Scope::kWorker).join();
  }
  const profile::Totals totals = profile::stop();
  for (const Activity timed : {Activity::kServer, Activity::kForward, Activity::kMessages})
    EXPECT_GT(seconds_in(totals, timed), 0);
  for (const Activity untimed : {Activity::kLoss, Activity::kClients}) EXPECT_EQ(seconds_in(totals, untimed), 0);
  EXPECT_FALSE(totals.seconds_to_first_step);
  EXPECT_FALSE(profile::on());
}

TEST(Profile, AddsUpLayersAndShowsTheCostliestAsText) {
  const test::TinyFederation federation;
  const Experiment experiment = federation.prepare({"runtime.executor=cpu"});
  const std::string odd = "{0}\x1b[2J\nname";
  profile::start();
  for (int layer = 1; layer <= 7; ++layer)
    profile::add_layer("net", fmt::format("conv{}", layer), Direction::kInference, layer, 0);
  profile::add_layer("net", odd, Direction::kForward, 4, 100e9);
  profile::add_layer("net", odd, Direction::kForward, 4, 100e9);
  profile::add_layer("net", odd, Direction::kBackward, 2, 50e9);
  const Json json = summarise_profile(experiment, {.rounds = 1, .seconds = 20}, 2, profile::stop());
  EXPECT_EQ(json["phases"]["idle"], 40);
  EXPECT_EQ(json["layers"][0]["layer"], odd);
  EXPECT_EQ(json["layers"][0]["forward"], Json({{"seconds", 8}, {"flops", 200e9}}));

  const std::string text = report::profile_tables(json);
  EXPECT_THAT(text, mentions("{0}", "25.0", "conv4"));
  EXPECT_THAT(text, testing::ContainsRegex(R"(\(the rest\) +0.000 +0.000 +6.000)"));
  EXPECT_THAT(text, testing::Not(testing::AnyOf(mentions("\x1b"), mentions("\nname"), mentions("conv3"))));
}

TEST(Profile, OfARunAccountsForItsWorkersAndChangesNothing) {
  test::TinyFederation federation;
  const test::Finished plain = federation.run({"runtime.executor=torch", "runtime.checkpoint_seconds=0"});
  EXPECT_FALSE(fs::exists(plain.folder / kProfileFile));
  const test::Scratch& scratch = federation.scratch();
  const auto profiled = [&](Names words) {
    words.insert(words.end(), {"--profile", "--workers", "2"});
    const test::Outcome outcome = test::run_medley(scratch, words);
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    return std::pair(outcome.out, Json::parse(test::read(scratch / "run" / kProfileFile)));
  };

  const auto [text, json] = profiled({"run", plain.folder / "config.toml", "--out", "run"});
  EXPECT_EQ(test::summary_in(scratch / "run")["digest"], plain.digest());
  EXPECT_THAT(text, mentions("on 2 workers", "backward", "torch executor does not time its layers"));
  EXPECT_EQ(json["rounds"], plain.rounds.size());
  EXPECT_GT(json["seconds_to_first_step"], 0);
  EXPECT_GT(json["checkpoint_seconds"], 0);
  EXPECT_LT(json["checkpoint_seconds"], json["round_seconds"]);
  double sum = 0;
  for (const auto& [phase, seconds] : json["phases"].items()) {
    if (phase != "optimiser") EXPECT_GT(seconds, 0) << phase;  // Plain SGD is a part of the backward pass.
    sum += seconds.get<double>();
  }
  EXPECT_NEAR(sum, 2 * json["round_seconds"].get<double>(), 1e-9);

  EXPECT_THAT(profiled({"resume", "run"}).first, mentions("No round was left"));
  const Json later = profiled({"resume", "run", "--rounds", "5"}).second;
  EXPECT_EQ(later["first_round"], plain.rounds.size() + 1);
  EXPECT_EQ(later["rounds"], 5 - plain.rounds.size());
}

}  // namespace
}  // namespace medley
