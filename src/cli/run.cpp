#include "cli/commands.h"
#include "cli/terminal.h"

namespace medley::cli {
namespace {

void run_command(const Arguments& arguments, const RunOptions& options) {
  print_run(run(study_in(arguments), arguments.text("--out"), options), options);
}

void resume_command(const Arguments& arguments, const RunOptions& options) {
  print_run(resume(arguments.text("DIR"), {.rounds = arguments.number("--rounds")}, options), options);
}

void extend_command(const Arguments& arguments, const RunOptions& options) {
  const Extension extension{arguments.text("--data"), arguments.number("--rounds"), arguments.all("--set")};
  print_run(extend(arguments.text("DIR"), extension, arguments.text("--out"), options), options);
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
