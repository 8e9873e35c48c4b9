#include "federation/server/round_loop.h"

#include <chrono>

#include "core/threads/run_context.h"
#include "federation/checkpoint/checkpoints.h"
#include "federation/client/pretraining.h"
#include "federation/plan/options.h"
#include "federation/server/best_round.h"
#include "federation/server/budgets.h"
#include "federation/server/coordinator.h"
#include "federation/server/divergence.h"
#include "federation/server/metrics.h"
#include "federation/server/performance.h"
#include "federation/server/profile_summary.h"
#include "kernels/isa.h"
#include "medley/run.h"
#include "privacy/options.h"
#include "privacy/spending.h"
#include "records/performance.h"
#include "report/run/live_report.h"
#include "report/run/privacy_text.h"
#include "report/wording.h"

namespace medley {
namespace {

using Clock = std::chrono::steady_clock;
using profile::Activity;

double seconds_since(Clock::time_point start) { return std::chrono::duration<double>(Clock::now() - start).count(); }

class RoundLoop {
 public:
  RoundLoop(const Plan& plan, const RunFolder& folder, ClientPool& pool, Observer& observer)
      : plan_(plan),
        folder_(folder),
        pool_(pool),
        observer_(observer),
        rounds_(static_cast<int>(plan.config()[options::kRounds])),
        server_(plan.method.server(plan.setup)),
        checkpoints_(folder.checkpoints()),
        watch_(plan.setup.clients),
        best_(plan),
        saved_{.parties = std::vector<SavedState>(plan.setup.clients + 1)} {}

  RunSummary run(const Finishing& finishing) {
    observer_.run_started(folder_.path());
    announce();
    const bool restored = restore();
    try {
      report_.refresh();
      if (!restored) start();
      observer_.progress(saved_.round, rounds_);
      play_rounds();
      checkpoints_.wait();
      return finish(finishing);
    } catch (...) {
      checkpoints_.sweep();  // The disk may be full.
      throw;
    }
  }

 private:
  void note(const std::string& text) {
    folder_.log(text);
    observer_.note(text);
  }

  void warn(const std::string& text) {
    folder_.log("warning: " + text);
    observer_.warning(text);
  }

  void observe(const RoundMetrics& line) {
    best_.observe(line);
    for (const LeftOut& entry : line.left_out) {
      if (entry.reason == privacy::kBudgetSpent) spent_.insert(entry.client);
    }
    epsilon_ = line.logged("epsilon").value_or(epsilon_);
  }

  bool all_spent() const { return !spent_.empty() && std::ssize(spent_) >= clients_with_a_budget(plan_); }
  bool time_to_stop() const { return best_.time_to_stop() || all_spent(); }

  PrivacySpent record_privacy() {
    Coordinator coordinator(plan_, pool_, saved_.round);
    PrivacySpent spent =
        privacy_spent(plan_, coordinator, server_->for_evaluation(), folder_.path(), !pool_.keep_own_state(), epsilon_);
    for (const std::string& text : coordinator.record().warnings) warn(text);
    note(fmt::format("no client has spent more than ε = {:.4g} at δ = {}{}", spent.epsilon, spent.delta,
                     spent.unit == "site" ? "" : " for any " + spent.unit));
    if (!spent.scores.empty()) note(report::describe_noisy_scores(spent.predictor, spent.scores));
    return spent;
  }

  void announce() {
    std::string executor = plan_.executor_name() + " executor";
    if (on_gpu()) {
      executor += " on CUDA";
    } else if (plan_.setup.executor == Executor::kCpu || plan_.setup.executor_by_network) {
      executor += fmt::format(" ({})", kernels::name_of(kernels::active_isa()));
    }
    note(fmt::format("medley {}: {}, {}, {}; {}, {}", version(), plan_.method.name,
                     report::count_of(plan_.setup.clients, "client"), report::count_of(rounds_, "round"), executor,
                     pool_.describe()));
    for (const std::string& notice : plan_.notices()) note(notice);
    for (const std::string& warning : plan_.warnings) warn(warning);
  }

  void check_fits(const std::optional<Manifest>& found) const {
    const int inherited = plan_.schedule.past().rounds;
    if (found && (found->round > rounds_ || rounds_ <= inherited)) {
      throw InputError("{} has already run {} rounds, so it cannot end at {}", folder_.path().string(), found->round,
                       rounds_);
    }
    if (found && found->parties.size() != saved_.parties.size()) {
      throw InputError("the checkpoint in {} belongs to another run", folder_.checkpoints().string());
    }
    if ((found ? found->round : 0) < inherited) {
      throw InputError("{} has lost the checkpoint of round {}, from which it goes on", folder_.checkpoints().string(),
                       inherited);
    }
  }

  bool restore() {
    const std::optional<Manifest> found = checkpoints_.recover([&](const std::string& text) { warn(text); });
    check_fits(found);
    if (found) saved_ = *found;
    // A run that a crash cut short may still come to its end.
    if (saved_.round < rounds_ && fs::exists(folder_.path() / kSummaryFile)) require_budget_left(plan_, folder_.path());
    const std::vector<RoundMetrics> lines = folder_.rewind_metrics(saved_.metrics_bytes);
    folder_.write_config(plan_.config());  // `rounds` may have changed
    checkpoints_.sweep();
    report_.begin(lines);
    if (!found) return false;

    for (const RoundMetrics& line : lines) {
      watch_.observe(line);
      observe(line);
    }
    State state = State::restoring(checkpoints_.read(saved_.parties[0]));
    server_->state(state);
    pool_.restore(saved_);
    note(fmt::format("resuming after round {}", saved_.round));
    return true;
  }

  void start() {
    Coordinator coordinator(plan_, pool_, 0);
    if (const int64_t epochs = plan_.config()[options::kPretrainEpochs]; epochs > 0) {
      note("pre-training for " + report::count_of(epochs, "epoch"));
      coordinator.send(kPretrain, coordinator.cohort(), Message{});
    }
    server_->start(coordinator);
    if (coordinator.record().traffic.bytes_down == 0) return;  // Nothing was done that is worth saving.
    stage(0);
    commit();
    checkpoints_.wait();
    fs::remove_all(folder_.path() / Pretraining::kFolder);
  }

  RoundRecord train_and_evaluate(int round) {
    const Config& config = plan_.config();
    const bool last = round == rounds_;
    const int passes = plan_.schedule.passes();
    Coordinator coordinator(plan_, pool_, round);
    pool_.begin_round(round, coordinator.cohort(), passes, [this, round](double share) {
      constexpr double kTrainingShare = 0.9;
      observer_.progress(round - 1 + kTrainingShare * share, rounds_);
    });
    for (int pass = 0; pass < passes; ++pass) {
      coordinator.set_pass(pass);
      server_->round(coordinator);
      for (const std::string& warning : watch_.observe(metrics_line(coordinator.record(), plan_))) warn(warning);
      // Cyclic stages end in every round, and the last round's ends are the ones that count.
      const bool may_be_last = last || config[options::kPatience] > 0;
      const bool stage_ends = (passes == 1 || may_be_last) && !coordinator.moving_on().empty();
      if (stage_ends || (pass + 1 == passes && (last || round % config[options::kEvaluateEvery] == 0))) {
        const bool all = stage_ends || last || config[options::kEvaluateClients] == Evaluated::kAll;
        coordinator.evaluate(all ? draw_cohort(plan_, 0) : coordinator.cohort(), server_->for_evaluation());
      }
    }
    return coordinator.record();
  }

  void play_rounds() {
    profile::reset();
    played_ = {.first_round = saved_.round + 1};
    const Clock::time_point began = Clock::now();
    for (int round = played_.first_round; round <= rounds_ && !time_to_stop(); ++round, ++played_.rounds) play(round);
    played_.seconds = seconds_since(began);
    if (!profile::on()) return;
    write_atomically(folder_.path() / kProfileFile,
                     json_text(summarise_profile(plan_, played_, pool_.threads(), profile::stop()), 1));
  }

  void play(int round) {
    check_stop();
    const profile::Scope scope(Activity::kServer, profile::Scope::kWorker);
    const Clock::time_point began = Clock::now();
    RoundRecord record = train_and_evaluate(round);
    RoundMetrics line = metrics_line(record, plan_);
    observe(line);
    const bool save = round == rounds_ || time_to_stop() || pinned() == round || pool_.keep_own_state() ||
                      seconds_since(last_saved_) >= plan_.config()[options::kCheckpointSeconds];
    if (save) stage(round);

    for (const auto& [name, images] : record.pictures) folder_.write_picture(name, round, images);
    for (const std::string& text : record.warnings) {
      if (warned_.insert(text).second) warn(fmt::format("round {}: {}", round, text));
    }
    line.seconds = record.seconds = seconds_since(began);
    saved_.metrics_bytes = folder_.append_metrics(line);
    if (save) commit();
    report_.round_ended(line, rounds_);
    if (record.empty) warn(fmt::format("round {} had no usable upload, and changed nothing on the server", round));
    folder_.log(fmt::format("round {} took {:.2f} s{}", round, record.seconds, save ? "; saving" : ""));
    observer_.round_ended(line, rounds_);
    if (round == rounds_) evaluation_ = std::move(record.evaluation);
  }

  std::optional<int> pinned() const {
    const Config& config = plan_.config();
    const bool keep = config.given(options::kKeepBest) ? config[options::kKeepBest] : config[options::kPatience] > 0;
    return keep ? best_.round() : std::nullopt;
  }

  void stage(int round) {
    const profile::Scope scope(Activity::kCheckpoint);
    const Clock::time_point began = Clock::now();
    checkpoints_.wait();
    State server = State::saving();
    server_->state(server);
    if (pool_.keep_own_state()) pool_.offer_model(server_->for_evaluation().arrays());
    saved_.parties[0] = write_state(checkpoints_.folder(), "server", round, server.arrays(), saved_.parties[0]);
    std::ranges::move(profile::timed(Activity::kIdle, [&] { return pool_.save(round); }), saved_.parties.begin() + 1);
    saved_.round = round;
    last_saved_ = Clock::now();
    played_.checkpoint_seconds += seconds_since(began);
  }

  void commit() {
    const profile::Scope scope(Activity::kCheckpoint);
    const Clock::time_point began = Clock::now();
    checkpoints_.commit(saved_, folder_.metrics(), pinned());
    if (pool_.keep_own_state()) {
      checkpoints_.wait();
      pool_.committed(saved_);
    }
    played_.checkpoint_seconds += seconds_since(began);
  }

  void record_performance() {
    Coordinator coordinator(plan_, pool_, saved_.round);
    coordinator.set_pass(plan_.schedule.passes() - 1);
    const std::optional<Performance> performance = measure_performance(plan_, coordinator, server_->for_evaluation());
    for (const std::string& text : coordinator.record().warnings) warn(text);
    remove_performance(folder_.path());
    if (performance) write_performance(*performance, folder_.path());
  }

  RunSummary finish(const Finishing& finishing) {
    if (all_spent()) {
      warn(fmt::format("stopping after round {}: every client has spent its privacy budget", saved_.round));
    } else if (saved_.round < rounds_) {
      note(fmt::format("stopping after round {}: the best on validation data was round {}", saved_.round,
                       best_.round().value_or(0)));
    }
    if (!evaluation_) {  // The run has stopped early, or an earlier process played its last round.
      Coordinator coordinator(plan_, pool_, saved_.round);
      coordinator.set_pass(plan_.schedule.passes() - 1);
      coordinator.evaluate(draw_cohort(plan_, 0), server_->for_evaluation());
      evaluation_ = coordinator.record().evaluation;
    }
    RunSummary summary = summarise(plan_, folder_.rewind_metrics(saved_.metrics_bytes),
                                   evaluation_.value_or(Evaluation()), saved_.digest());
    if (has_noise(plan_.config())) summary.privacy = record_privacy();
    record_performance();
    if (finishing) finishing(server_->for_evaluation(), summary);
    folder_.write_summary(summary);
    report_.refresh();
    folder_.log("finished with digest " + saved_.digest());
    observer_.run_ended();
    return summary;
  }

  const Plan& plan_;
  const RunFolder& folder_;
  ClientPool& pool_;
  Observer& observer_;
  int rounds_;
  std::unique_ptr<Server> server_;
  Checkpoints checkpoints_;
  DivergenceWatch watch_;
  BestRoundWatch best_;
  LiveReport report_{folder_.path(), [this](const std::string& text) { warn(text); }};

  Manifest saved_;  // what was last staged
  Clock::time_point last_saved_ = Clock::now();
  PlayedRounds played_;
  std::set<int> spent_;  // the clients that have refused for lack of budget
  double epsilon_ = 0;
  std::set<std::string> warned_;
  std::optional<Evaluation> evaluation_;
};

}  // namespace

void adopt_numerics(const Config& config) {
  set_operator_threads(static_cast<int>(config[options::kThreads]));
  this_run().precision = config[options::kPrecision];
}

RunSummary drive(const Plan& plan, const RunFolder& folder, ClientPool& pool, Observer& observer,
                 const Finishing& finishing) {
  adopt_numerics(plan.config());
  return RoundLoop(plan, folder, pool, observer).run(finishing);
}

}  // namespace medley
