#include "runtime/run.h"

#include <chrono>
#include <mutex>
#include <numeric>

#include "core/parallel.h"
#include "core/stop.h"
#include "kernels/isa.h"
#include "runtime/checkpoints.h"
#include "runtime/coordinator.h"
#include "runtime/divergence.h"
#include "runtime/host.h"
#include "runtime/metrics.h"
#include "runtime/options.h"
#include "runtime/version.h"
#include "transport/threads.h"

namespace medley {
namespace {

using Clock = std::chrono::steady_clock;

double seconds_since(Clock::time_point start) { return std::chrono::duration<double>(Clock::now() - start).count(); }

class Simulation {
 public:
  Simulation(const Experiment& experiment, const RunFolder& folder, const RunOptions& options, Observer& observer)
      : experiment_(experiment),
        folder_(folder),
        workers_(options.workers),
        observer_(observer),
        rounds_(static_cast<int>(experiment.config()[options::kRounds])),
        server_(experiment.method.server(experiment.setup)),
        host_(experiment, options.rebuild_clients),
        transport_(
            workers_, [this](int client, std::string_view request) { return serve(client, request); },
            [this](int client) { return host_.cost(client); }),
        checkpoints_(folder.checkpoints()),
        watch_(experiment.setup.clients),
        saved_{.parties = std::vector<SavedState>(experiment.setup.clients + 1)} {}

  Json run() {
    try {
      announce();
      if (!restore()) start();
      observer_.progress(saved_.round, rounds_);
      for (int round = saved_.round + 1; round <= rounds_; ++round) play(round);
      checkpoints_.wait();
      return finish();
    } catch (...) {
      checkpoints_.discard_staged();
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

  void announce() {
    const Setup& setup = experiment_.setup;
    const std::string path =
        setup.executor == Executor::kCpu ? fmt::format(" ({})", kernels::name_of(kernels::active_isa())) : "";
    note(fmt::format("medley {}: {}, {} clients, {} rounds; {} executor{}, {} worker{}", version(),
                     experiment_.method.name, setup.clients, rounds_, setup.config.name_of(options::kExecutor), path,
                     workers_, workers_ == 1 ? "" : "s"));
    for (const std::string& warning : experiment_.warnings) warn(warning);
  }

  bool restore() {
    const std::optional<Manifest> found = checkpoints_.recover([&](const std::string& text) { warn(text); });
    if (found && (found->round > rounds_ || rounds_ <= experiment_.schedule.past().rounds)) {
      throw InputError("{} has already run {} rounds, so it cannot end at {}", folder_.path().string(), found->round,
                       rounds_);
    }
    if (found && found->parties.size() != saved_.parties.size()) {
      throw InputError("the checkpoint in {} belongs to another run", folder_.checkpoints().string());
    }
    if (const int inherited = experiment_.schedule.past().rounds; (found ? found->round : 0) < inherited) {
      throw InputError("{} has lost the checkpoint of round {}, from which it goes on", folder_.checkpoints().string(),
                       inherited);
    }
    if (found) saved_ = *found;
    lines_ = folder_.rewind_metrics(saved_.metrics_bytes);
    folder_.write_config(experiment_.config());  // `rounds` may have changed
    if (!found) return false;

    for (const Json& line : lines_) watch_.observe(line);
    State state = State::restoring(checkpoints_.read(saved_.parties[0]));
    server_->state(state);
    parallel_for(experiment_.setup.clients, workers_, [&](size_t client) {
      adopt_operator_threads();
      host_.restore(static_cast<int>(client), checkpoints_.read(saved_.parties[client + 1]));
    });
    note(fmt::format("resuming after round {}", saved_.round));
    return true;
  }

  void start() {
    Coordinator coordinator(experiment_, transport_, 0);
    if (const int64_t epochs = experiment_.config()[options::kPretrainEpochs]; epochs > 0) {
      note(fmt::format("pre-training for {} epoch{}", epochs, epochs == 1 ? "" : "s"));
      coordinator.send(kPretrain, coordinator.cohort(), Message{});
    }
    server_->start(coordinator);
    if (coordinator.record().traffic.bytes_down == 0) return;  // Nothing was done that is worth saving.
    stage(0);
    checkpoints_.commit(saved_, folder_.metrics());
  }

  std::string serve(int client, std::string_view request) {
    std::string reply = host_.handle(client, request);
    const std::scoped_lock lock(progress_mutex_);
    if (work_due_ > 0) {
      const double done = std::min(host_.trained() - work_before_, work_due_);
      constexpr double kTrainingShare = 0.9;
      observer_.progress(static_cast<double>(lines_.size()) + kTrainingShare * done / work_due_, rounds_);
    }
    return reply;
  }

  void play(int round) {
    check_stop();
    const Clock::time_point began = Clock::now();
    const Config& config = experiment_.config();
    const bool last = round == rounds_;
    Coordinator coordinator(experiment_, transport_, round);
    work_before_ = host_.trained();
    work_due_ = 0;
    const int passes = experiment_.schedule.passes();
    for (const int client : coordinator.cohort()) work_due_ += passes * host_.cost(client);

    for (int pass = 0; pass < passes; ++pass) {
      coordinator.set_pass(pass);
      server_->round(coordinator);
      for (const std::string& warning : watch_.observe(metrics_line(coordinator.record(), experiment_))) warn(warning);
      // Cyclic stages end in every round, and the last round's ends are the ones that count.
      const bool stage_ends = (passes == 1 || last) && !coordinator.moving_on().empty();
      if (stage_ends || (pass + 1 == passes && (last || round % config[options::kEvaluateEvery] == 0))) {
        const bool all = stage_ends || last || config[options::kEvaluateClients] == Evaluated::kAll;
        coordinator.evaluate(all ? draw_cohort(experiment_, 0) : coordinator.cohort(), server_->for_evaluation());
      }
    }
    const bool save = last || seconds_since(last_saved_) >= config[options::kCheckpointSeconds];
    if (save) stage(round);

    RoundRecord record = coordinator.record();
    for (const auto& [name, images] : record.pictures) folder_.write_picture(name, round, images);
    for (const std::string& text : record.warnings) {
      if (warned_.insert(text).second) warn(fmt::format("round {}: {}", round, text));
    }
    record.seconds = seconds_since(began);
    lines_.push_back(metrics_line(record, experiment_));
    saved_.metrics_bytes = folder_.append_metrics(lines_.back());
    if (save) checkpoints_.commit(saved_, folder_.metrics());
    if (record.empty) warn(fmt::format("round {} had no usable upload, and changed nothing on the server", round));
    folder_.log(fmt::format("round {} took {:.2f} s{}", round, record.seconds, save ? "; saving" : ""));
    observer_.round_ended(record, rounds_);
    if (last) evaluation_ = std::move(record.evaluation);
  }

  void stage(int round) {
    checkpoints_.wait();
    State server = State::saving();
    server_->state(server);
    saved_.parties[0] = checkpoints_.stage("server", server.arrays(), saved_.parties[0]);
    parallel_for(experiment_.setup.clients, workers_, [&](size_t index) {
      const int client = static_cast<int>(index);
      SavedState& state = saved_.parties[index + 1];
      if (host_.changed(client))
        state = checkpoints_.stage(fmt::format("client-{}", client), host_.save(client), state);
    });
    saved_.round = round;
    last_saved_ = Clock::now();
  }

  Json finish() {
    if (!evaluation_) {  // The last round was played by an earlier process.
      Coordinator coordinator(experiment_, transport_, rounds_);
      coordinator.set_pass(experiment_.schedule.passes() - 1);
      coordinator.evaluate(draw_cohort(experiment_, 0), server_->for_evaluation());
      evaluation_ = coordinator.record().evaluation;
    }
    Json summary = summarise(experiment_, lines_, evaluation_.value_or(Evaluation()), saved_.digest());
    folder_.write_summary(summary);
    folder_.log("finished with digest " + saved_.digest());
    return summary;
  }

  const Experiment& experiment_;
  const RunFolder& folder_;
  int workers_;
  Observer& observer_;
  int rounds_;
  std::unique_ptr<Server> server_;
  Host host_;
  ThreadTransport transport_;
  Checkpoints checkpoints_;
  DivergenceWatch watch_;

  Manifest saved_;  // what was last staged
  Clock::time_point last_saved_ = Clock::now();
  std::vector<Json> lines_;
  std::set<std::string> warned_;
  std::optional<Evaluation> evaluation_;

  std::mutex progress_mutex_;
  double work_due_ = 0;
  double work_before_ = 0;
};

}  // namespace

Json run(const Experiment& experiment, const RunFolder& folder, const RunOptions& options, Observer& observer) {
  set_operator_threads(static_cast<int>(experiment.config()[options::kThreads]));
  set_precision(experiment.config()[options::kPrecision]);
  return Simulation(experiment, folder, options, observer).run();
}

}  // namespace medley
