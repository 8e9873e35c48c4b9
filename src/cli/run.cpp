#include <fmt/chrono.h>

#include <ctime>

#include "cli/commands.h"
#include "cli/terminal.h"
#include "core/parallel.h"
#include "core/text.h"
#include "report/results.h"
#include "runtime/extension.h"
#include "runtime/options.h"

namespace medley::cli {
namespace {

// Making the folder is what claims its name, so runs that start in the same second get one each.
fs::path new_folder(const std::string& method) {
  const std::time_t now = std::time(nullptr);
  std::tm local{};
  localtime_r(&now, &local);
  const std::string name = fmt::format("runs/{}-{:%Y%m%d-%H%M%S}", method, local);
  for (int copy = 1;; ++copy) {
    const fs::path path = copy == 1 ? name : fmt::format("{}-{}", name, copy);
    std::error_code error;
    if (fs::create_directories(path, error)) return path;
    if (error) throw InputError("cannot create {}: {}. Choose a folder with --out", path.string(), error.message());
  }
}

void finish(const Experiment& experiment, const RunFolder& folder, int workers) {
  const Json summary = run_on_terminal(experiment, folder, workers);
  fmt::print("{}Run folder: {}\n", describe_run(summary), printable(fs::absolute(folder.path()).string()));
}

}  // namespace

Json run_on_terminal(const Experiment& experiment, const RunFolder& folder, int workers) {
  const int threads = static_cast<int>(experiment.config()[options::kThreads]);
  const RunOptions options{.workers = workers > 0 ? workers : std::max(1, available_cores() / threads)};
  TerminalObserver observer;
  try {
    return run(experiment, folder, options, observer);
  } catch (const InputError&) {
    throw;
  } catch (const Diverged&) {
    throw;  // It would do so again.
  } catch (const std::exception&) {
    observer.note("To go on from the last checkpoint: medley resume " + shell_word(folder.path().string()));
    throw;
  }
}

void run_command(const Arguments& arguments, const Methods& methods) {
  Config config = load_config(arguments.config, arguments.assignments, methods);
  if (!arguments.folder.empty()) RunFolder::require_free(arguments.folder);  // before the data, which may take long
  const Experiment experiment = prepare(std::move(config), methods);
  const fs::path path = arguments.folder.empty() ? new_folder(experiment.method.name) : fs::path(arguments.folder);
  finish(experiment, RunFolder::create(path, experiment), arguments.workers);
}

void resume_command(const Arguments& arguments, const Methods& methods) {
  const RunFolder folder = RunFolder::open(arguments.folder);
  finish(folder.load_experiment(methods, arguments.rounds), folder, arguments.workers);
}

void extend_command(const Arguments& arguments, const Methods& methods) {
  const auto [experiment, folder] =
      extend(RunFolder::open(arguments.earlier), {arguments.data, arguments.rounds, arguments.assignments},
             arguments.folder, methods);
  finish(experiment, folder, arguments.workers);
}

}  // namespace medley::cli
