#include "sites/server/server.h"

#include "core/memory/memory.h"
#include "data/options.h"
#include "data/scenario/scenario_options.h"
#include "federation/checkpoint/checkpoints.h"
#include "federation/checkpoint/state_files.h"
#include "federation/coefficients.h"
#include "federation/plan/options.h"
#include "federation/plan/site_options.h"
#include "privacy/options.h"
#include "sites/expectation.h"
#include "sites/folder.h"
#include "sites/server/common_model.h"
#include "sites/server/registration.h"
#include "sites/server/remote_clients.h"
#include "sites/stored_plan.h"

namespace medley::sites {
namespace {

// Tells the status command of each round, beside the console.
class StatusPublisher : public Observer {
 public:
  StatusPublisher(Console& console, Hub& hub) : console_(console), hub_(hub) {}

  void note(const std::string& text) override { console_.note(text); }
  void warning(const std::string& text) override { console_.warning(text); }
  void round_ended(const RoundMetrics& metrics, int rounds) override {
    console_.round_ended(metrics, rounds);
    if (const auto accuracy = metrics.scores.test.accuracy) {
      hub_.publish({{"accuracy", *accuracy}});
    }
    // Refreshing the report reads every round so far, and the allocator would keep that memory for good.
    if (LinkClock::now() < next_release_) return;
    release_free_memory();
    next_release_ = after(1);
  }

 private:
  Console& console_;
  Hub& hub_;
  LinkClock::time_point next_release_;
};

class Service {
 public:
  Service(const Serving& serving, const Methods& methods, Console& console)
      : serving_(serving),
        config_(serving.config),
        methods_(methods),
        console_(console),
        papers_(server_papers_in(serving.out), serving.kit, console) {}

  RunSummary run() {
    adopt_numerics(config_);
    // A mistake in how the server was restarted is found before any site hears of it.
    if (holds_run(serving_.out)) reopen();
    const Kit& kit = serving_.kit;
    Hub hub(kit, serving_.listen, link_limits(config_, kit.sites), papers_.ledger(), console_.report());
    hub.publish({{"method", config_[options::kMethod]},
                 {"state", "waiting for sites"},
                 {"round", 0},
                 {"rounds", config_[options::kRounds]},
                 {"quorum", quorum_of(config_, kit.sites)},
                 {"settings", shared_settings(serving_.config)}});
    console_.tell({.name = "listening", .text = "listening on " + Address{serving_.listen.host, hub.port()}.text()});
    try {
      if (!folder_) begin(hub);
      return lead(hub);
    } catch (const Interrupted&) {
      throw;  // The sites go on dialling, since this is how a server is restarted.
    } catch (const std::exception& error) {
      hub.stop(error.what());
      throw;
    }
  }

 private:
  // Returns the fingerprint of the public data.
  std::string make_plan() {
    Config config = config_;
    auto [public_data, sha256] = public_data_for(config, agreement_);
    plan_ = std::make_unique<Plan>(agreement_.plan(std::move(config), methods_, std::move(public_data)));
    const LinkLimits limits = link_limits(config_, serving_.kit.sites);
    for (const Step& step : plan_->protocol.steps) {
      for (const auto& network : plan_->setup.networks) {
        int64_t bytes = 0;
        for (const Field& field : schema_for(step.up.schema, network->name())) {
          bytes += field.most_scalars() * bytes_per_value(field.dtype);
        }
        if (const auto why = limits.why_too_large(bytes))
          throw InputError("{} cannot upload in {}: {}", network->name(), step.name, *why);
      }
    }
    write_atomically(served_config(serving_.out), given_settings(with_files_in(papers_.path(), config_)));
    return sha256;
  }

  void begin(Hub& hub) {
    Registered registered = register_sites(hub, serving_.kit, config_, console_);
    agreement_ = std::move(registered.agreement);
    for (const int site : agreement_.late) away_[site] = 0;
    agreement_.public_sha256 = make_plan();
    const Config& planned = plan_->config();
    if (planned.given(options::kStagedRounds)) agreement_.staged_rounds = planned[options::kStagedRounds];
    agreement_.save(papers_.path());
    folder_ = std::make_unique<RunFolder>(RunFolder::create_served(serving_.out, *plan_));
    for (const std::string& warning : registered.warnings) folder_->log("warning: " + warning);
  }

  void reopen() {
    folder_ = std::make_unique<RunFolder>(RunFolder::open(serving_.out));
    agreement_ = Agreement::load(papers_.path());
    if (std::ssize(agreement_.networks) != serving_.kit.sites)
      throw InputError("{} holds a run with other sites", serving_.out.string());
    const std::string whose = "the run in " + serving_.out.string();
    require_settings(config_, methods_, agreement_.settings, whose);
    const RunFolder::Origin origin = folder_->origin(methods_);
    for (const std::string& key : config_.differences(origin.config)) {
      if (key.starts_with("aggregate.")) throw InputError("{} began with another {}, which must stay", whose, key);
    }
    // The noise was worked out from the number of rounds, which may have changed.
    if (origin.config.given(options::kNoise)) config_.set_default(options::kNoise, origin.config[options::kNoise]);
    if (make_plan() != agreement_.public_sha256) config_.refuse(options::kPublicPath, whose + " began with other data");
    origin.require_same_files(*plan_);
    for (const int site : agreement_.late) away_[site] = 0;
    if (const std::optional<Manifest> saved = newest_checkpoint()) away_ = read_attendance(serving_.out)[saved->round];
  }

  // The round loop warns of any that is passed over.
  std::optional<Manifest> newest_checkpoint() const {
    return Checkpoints(folder_->checkpoints()).recover([](const std::string& /*fault*/) {});
  }

  // Sites that have been told of the end are gone, and cannot be evaluated again.
  std::optional<RunSummary> earlier_summary(const Manifest& saved) const {
    const std::optional<RunSummary> found = find_summary(serving_.out);
    const bool over = found && (found->rounds == config_[options::kRounds] || found->stopped_early);
    return over && found->digest == saved.digest() ? found : std::nullopt;
  }

  RunSummary lead(Hub& hub) {
    hub.publish({{"expected", Expectation::of(agreement_).json()}, {"public_sha256", agreement_.public_sha256}});
    RemoteClients pool(hub, *plan_, *folder_, agreement_, away_, papers_.ledger(), console_.report());
    const std::optional<Manifest> saved = newest_checkpoint();
    std::optional<RunSummary> summary = saved ? earlier_summary(*saved) : std::nullopt;
    if (saved && summary) {
      console_.note("the run has finished; telling the sites that do not know it yet");
      pool.restore(*saved);
    } else {
      StatusPublisher publisher(console_, hub);
      summary = drive(*plan_, *folder_, pool, publisher, [&](const Message& last, RunSummary& /*summary*/) {
        if (has_coefficients(*plan_))
          write_coefficients(*plan_, corpus_without_rows(plan_->config(), agreement_), last, serving_.out, console_);
      });
    }
    const std::unique_ptr<Server> last = plan_->method.server(plan_->setup);
    State state = State::restoring(read_state(folder_->checkpoints(), manifests_in(*folder_).at(0).parties.front()));
    last->state(state);
    pool.finish(*summary, last->for_evaluation().arrays());
    return *summary;
  }

  const Serving& serving_;
  Config config_;
  const Methods& methods_;
  Console& console_;
  PartyFolder papers_;
  Agreement agreement_;
  Absences away_;
  std::unique_ptr<Plan> plan_;
  std::unique_ptr<RunFolder> folder_;
};

}  // namespace

fs::path served_config(const fs::path& run) { return server_papers(run) / Kit::kConfig; }

RunSummary serve(const Serving& serving, const Methods& methods, Console& console) {
  console.watch_expiry(serving.kit, serving.kit.credentials());
  require_fit_for_sites(serving.config, serving.kit.sites);
  return Service(serving, methods, console).run();
}

}  // namespace medley::sites
