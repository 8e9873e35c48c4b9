#include "runtime/driver.h"

#include <chrono>

#include "core/stop.h"
#include "kernels/isa.h"
#include "privacy/accountant.h"
#include "privacy/options.h"
#include "privacy/spending.h"
#include "report/run_report.h"
#include "report/tensorboard.h"
#include "report/wording.h"
#include "runtime/best_round.h"
#include "runtime/budgets.h"
#include "runtime/checkpoints.h"
#include "runtime/coordinator.h"
#include "runtime/divergence.h"
#include "runtime/metrics.h"
#include "runtime/options.h"
#include "runtime/profile_summary.h"
#include "runtime/version.h"

namespace medley {
namespace {

using Clock = std::chrono::steady_clock;
using profile::Activity;

double seconds_since(Clock::time_point start) { return std::chrono::duration<double>(Clock::now() - start).count(); }

class Driver {
 public:
  Driver(const Plan& plan, const RunFolder& folder, Members& members, Observer& observer)
      : plan_(plan),
        folder_(folder),
        members_(members),
        observer_(observer),
        rounds_(static_cast<int>(plan.config()[options::kRounds])),
        server_(plan.method.server(plan.setup)),
        checkpoints_(folder.checkpoints()),
        watch_(plan.setup.clients),
        best_(plan),
        saved_{.parties = std::vector<SavedState>(plan.setup.clients + 1)} {}

  Json run() {
    announce();
    const bool restored = restore();
    try {
      refresh_report();
      if (!restored) start();
      observer_.progress(saved_.round, rounds_);
      play_rounds();
      checkpoints_.wait();
      return finish();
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

  void observe(const Json& line) {
    best_.observe(line);
    for (const Json& entry : line.at("left_out")) {
      if (entry.at("reason") == privacy::kBudgetSpent) spent_.insert(entry.at("client").get<int>());
    }
    epsilon_ = line.at("server").value("epsilon", epsilon_);
  }

  bool all_spent() const { return !spent_.empty() && std::ssize(spent_) >= clients_with_a_budget(plan_); }
  bool time_to_stop() const { return best_.time_to_stop() || all_spent(); }

  // The clients' own counts are exact, and include rounds that a crash undid. Real sites keep theirs.
  Json privacy_spent() const {
    const Config& config = plan_.config();
    double epsilon = epsilon_;
    if (!members_.keep_own_state()) {
      const privacy::Spending spending(config, plan_.setup.clients, folder_.path() / privacy::Spending::kFolder);
      epsilon = privacy::epsilon_of(spending.most_releases(), config[options::kNoise], config[options::kDelta]);
    }
    return {{"epsilon", epsilon}, {"delta", config[options::kDelta]}, {"seeded", config[options::kSeededNoise]}};
  }

  void announce() {
    std::string executor = plan_.executor_name() + " executor";
    if (on_gpu()) {
      executor += " on CUDA";
    } else if (plan_.setup.executor == Executor::kCpu) {
      executor += fmt::format(" ({})", kernels::name_of(kernels::active_isa()));
    }
    note(fmt::format("medley {}: {}, {}, {}; {}, {}", version(), plan_.method.name,
                     report::count_of(plan_.setup.clients, "client"), report::count_of(rounds_, "round"), executor,
                     members_.describe()));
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
    if (saved_.round < rounds_ && fs::exists(folder_.path() / "summary.json"))
      require_budget_left(plan_, folder_.path());
    const std::vector<Json> lines = folder_.rewind_metrics(saved_.metrics_bytes);
    folder_.write_config(plan_.config());  // `rounds` may have changed
    checkpoints_.sweep();
    events_.emplace(folder_.path(), lines);
    if (!found) return false;

    for (const Json& line : lines) {
      watch_.observe(line);
      observe(line);
    }
    State state = State::restoring(checkpoints_.read(saved_.parties[0]));
    server_->state(state);
    members_.restore(saved_);
    note(fmt::format("resuming after round {}", saved_.round));
    return true;
  }

  void start() {
    Coordinator coordinator(plan_, members_, 0);
    if (const int64_t epochs = plan_.config()[options::kPretrainEpochs]; epochs > 0) {
      note("pre-training for " + report::count_of(epochs, "epoch"));
      coordinator.send(kPretrain, coordinator.cohort(), Message{});
    }
    server_->start(coordinator);
    if (coordinator.record().traffic.bytes_down == 0) return;  // Nothing was done that is worth saving.
    stage(0);
    commit();
  }

  RoundRecord train_and_evaluate(int round) {
    const Config& config = plan_.config();
    const bool last = round == rounds_;
    const int passes = plan_.schedule.passes();
    Coordinator coordinator(plan_, members_, round);
    members_.begin_round(round, coordinator.cohort(), passes, [this, round](double share) {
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
                     json_text(summarise_profile(plan_, played_, members_.threads(), profile::stop()), 1));
  }

  void play(int round) {
    check_stop();
    const profile::Scope scope(Activity::kServer, profile::Scope::kWorker);
    const Clock::time_point began = Clock::now();
    RoundRecord record = train_and_evaluate(round);
    Json line = metrics_line(record, plan_);
    observe(line);
    const bool save = round == rounds_ || time_to_stop() || pinned() == round || members_.keep_own_state() ||
                      seconds_since(last_saved_) >= plan_.config()[options::kCheckpointSeconds];
    if (save) stage(round);

    for (const auto& [name, images] : record.pictures) folder_.write_picture(name, round, images);
    for (const std::string& text : record.warnings) {
      if (warned_.insert(text).second) warn(fmt::format("round {}: {}", round, text));
    }
    line["seconds"] = record.seconds = seconds_since(began);
    saved_.metrics_bytes = folder_.append_metrics(line);
    if (save) commit();
    if (events_) events_->add(line);
    if (round < rounds_ && Clock::now() >= report_due_) refresh_report();
    if (record.empty) warn(fmt::format("round {} had no usable upload, and changed nothing on the server", round));
    folder_.log(fmt::format("round {} took {:.2f} s{}", round, record.seconds, save ? "; saving" : ""));
    observer_.round_ended(record, rounds_);
    if (round == rounds_) evaluation_ = std::move(record.evaluation);
  }

  // The page can be made again from the folder, so it is not worth a run, nor more than a hundredth of its time.
  void refresh_report() {
    const Clock::time_point began = Clock::now();
    try {
      write_run_report(folder_.path());
    } catch (const std::exception& error) {
      if (warned_.insert(error.what()).second) warn(fmt::format("{} is not up to date: {}", kReportFile, error.what()));
    }
    report_due_ = Clock::now() + std::max<Clock::duration>(std::chrono::seconds(2), 100 * (Clock::now() - began));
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
    saved_.parties[0] = write_state(checkpoints_.folder(), "server", round, server.arrays(), saved_.parties[0]);
    std::ranges::move(profile::timed(Activity::kIdle, [&] { return members_.save(round); }),
                      saved_.parties.begin() + 1);
    saved_.round = round;
    last_saved_ = Clock::now();
    played_.checkpoint_seconds += seconds_since(began);
  }

  void commit() {
    const profile::Scope scope(Activity::kCheckpoint);
    const Clock::time_point began = Clock::now();
    checkpoints_.commit(saved_, folder_.metrics(), pinned());
    if (members_.keep_own_state()) {
      checkpoints_.wait();
      members_.committed(saved_);
    }
    played_.checkpoint_seconds += seconds_since(began);
  }

  Json finish() {
    if (all_spent()) {
      warn(fmt::format("stopping after round {}: every client has spent its privacy budget", saved_.round));
    } else if (saved_.round < rounds_) {
      note(fmt::format("stopping after round {}: the best on validation data was round {}", saved_.round,
                       best_.round().value_or(0)));
    }
    if (!evaluation_) {  // The run has stopped early, or an earlier process played its last round.
      Coordinator coordinator(plan_, members_, saved_.round);
      coordinator.set_pass(plan_.schedule.passes() - 1);
      coordinator.evaluate(draw_cohort(plan_, 0), server_->for_evaluation());
      evaluation_ = coordinator.record().evaluation;
    }
    Json summary = summarise(plan_, folder_.rewind_metrics(saved_.metrics_bytes), evaluation_.value_or(Evaluation()),
                             saved_.digest());
    if (has_noise(plan_.config())) {
      summary["privacy"] = privacy_spent();
      note(fmt::format("no client has spent more than ε = {:.4g} at δ = {}",
                       summary["privacy"]["epsilon"].get<double>(), plan_.config()[options::kDelta]));
    }
    folder_.write_summary(summary);
    refresh_report();
    folder_.log("finished with digest " + saved_.digest());
    return summary;
  }

  const Plan& plan_;
  const RunFolder& folder_;
  Members& members_;
  Observer& observer_;
  int rounds_;
  std::unique_ptr<Server> server_;
  Checkpoints checkpoints_;
  DivergenceWatch watch_;
  BestRound best_;

  Manifest saved_;  // what was last staged
  Clock::time_point last_saved_ = Clock::now();
  Clock::time_point report_due_;
  Played played_;
  std::optional<EventLog> events_;
  std::set<int> spent_;  // the clients that have refused for lack of budget
  double epsilon_ = 0;
  std::set<std::string> warned_;
  std::optional<Evaluation> evaluation_;
};

}  // namespace

void adopt_numerics(const Config& config) {
  set_operator_threads(static_cast<int>(config[options::kThreads]));
  set_precision(config[options::kPrecision]);
}

Json drive(const Plan& plan, const RunFolder& folder, Members& members, Observer& observer) {
  adopt_numerics(plan.config());
  return Driver(plan, folder, members, observer).run();
}

}  // namespace medley
