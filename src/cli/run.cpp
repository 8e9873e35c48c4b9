#include <fmt/chrono.h>

#include <ctime>

#include "cli/commands.h"
#include "cli/profile_tables.h"
#include "cli/terminal.h"
#include "core/text.h"
#include "report/results.h"
#include "runtime/extension.h"
#include "runtime/options.h"
#include "runtime/profile_summary.h"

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

void finish(const Experiment& experiment, const RunFolder& folder, const Arguments& arguments) {
  const bool profiled = arguments.has("--profile");
  if (profiled) profile::start();
  const Json summary = run_on_terminal(experiment, folder, arguments);
  std::string text = describe_run(summary);
  if (profiled)
    read_versioned(folder.path() / kProfileFile, 1, [&](const Json& json) { text += '\n' + describe_profile(json); });
  fmt::print("{}Run folder: {}\n", text, printable(fs::absolute(folder.path()).string()));
}

void run_command(const Arguments& arguments, const Methods& methods) {
  Config config = load_config(arguments.text("CONFIG"), arguments.all("--set"), methods);
  const fs::path out = arguments.text("--out");
  if (!out.empty()) RunFolder::require_free(out);  // before the data, which may take long
  const Experiment experiment = prepare(std::move(config), methods);
  finish(experiment, RunFolder::create(out.empty() ? new_folder(experiment.method.name) : out, experiment), arguments);
}

void resume_command(const Arguments& arguments, const Methods& methods) {
  const RunFolder folder = RunFolder::open(arguments.text("DIR"));
  finish(folder.load_experiment(methods, arguments.number("--rounds")), folder, arguments);
}

void extend_command(const Arguments& arguments, const Methods& methods) {
  const auto [experiment, folder] =
      extend(RunFolder::open(arguments.text("DIR")),
             {arguments.text("--data"), arguments.number("--rounds"), arguments.all("--set")}, arguments.text("--out"),
             methods);
  finish(experiment, folder, arguments);
}

Flag profile_flag() { return {.name = "--profile", .help = "Show where the rounds' time went, by phase and by layer"}; }

Flag rounds_flag(const std::string& help) {
  return {.name = "--rounds", .help = help, .value = "N", .range = {{1, 1'000'000}}};
}

}  // namespace

Commands run_commands() {
  return {{"run",
           "Train a federation",
           {config_flag(),
            set_flag(),
            {"--out", "A new run folder; by default one under runs/", "DIR"},
            workers_flag(),
            device_flag(),
            profile_flag()},
           run_command},
          {"resume",
           "Continue a run from its last checkpoint",
           {{.name = "DIR", .help = "The run folder", .required = true},
            rounds_flag("End after this round instead"),
            workers_flag(),
            device_flag(),
            profile_flag()},
           resume_command},
          {"extend",
           "Take a finished run on to new data, as a further stage",
           {{.name = "DIR", .help = "The finished run, which is left as it is", .required = true},
            {.name = "--data", .help = "The new data; the old is not needed", .value = "PATH", .required = true},
            {.name = "--out", .help = "A new run folder", .value = "DIR", .required = true},
            rounds_flag("Rounds to add; by default as many as a stage had"),
            set_flag(),
            workers_flag(),
            device_flag(),
            profile_flag()},
           extend_command}};
}

}  // namespace medley::cli
