#include <chrono>

#include "cli/commands.h"
#include "cli/terminal.h"
#include "core/text.h"
#include "report/comparison_report.h"
#include "report/comparison_tables.h"
#include "report/run_report.h"
#include "report/wording.h"
#include "runtime/comparison.h"

namespace medley::cli {
namespace {

using Clock = std::chrono::steady_clock;

report::Basis basis_in(const Arguments& arguments) {
  return {arguments.has("--measure") ? report::measure_named(arguments.text("--measure")) : report::kAccuracy,
          arguments.has("--best-round")};
}

std::string report_line(const fs::path& folder) {
  return fmt::format("Report: {}\n", printable(fs::absolute(folder / kReportFile).string()));
}

void print_results(const Arguments& arguments, const fs::path& folder) {
  const report::Comparison results = report::write_comparison_report(folder, basis_in(arguments));
  const std::string format = arguments.has("--format") ? arguments.text("--format") : "table";
  fmt::print("{}", report::results_as(results, format));
  if (format == "table")
    fmt::print("Run folders: {}\n{}", printable(fs::absolute(folder).string()), report_line(folder));
}

void compare_command(const Arguments& arguments, const Methods& methods) {
  const fs::path folder = arguments.text("--out");
  const Shard shard = arguments.has("--shard") ? Shard::parse(arguments.text("--shard")) : Shard();
  ComparisonRuns runs({.config = arguments.text("CONFIG"),
                       .assignments = arguments.all("--set"),
                       .methods = arguments.all("--methods"),
                       .varied = arguments.all("--vary"),
                       .seeds = static_cast<int>(arguments.number("--seeds").value_or(1)),
                       .needs_validation = arguments.has("--best-round")},
                      folder, methods);

  // A report reads every run, so among many short runs it is held to a twentieth of the time.
  Clock::time_point due;
  const auto report_and_run = [&](const Experiment& experiment, const RunFolder& run) {
    if (const Clock::time_point began = Clock::now(); began >= due) {
      report::write_comparison_report(folder, basis_in(arguments));
      due = began + 20 * (Clock::now() - began);
    }
    run_on_terminal(experiment, run, arguments);
  };
  const Names failed =
      runs.complete(shard, {.run = report_and_run, .note = [](const std::string& text) { StatusLine().print(text); }});
  print_results(arguments, folder);
  if (!failed.empty()) {
    throw RunError("{} failed: {}. The same command tries again", report::count_of(std::ssize(failed), "run"),
                   fmt::join(failed, ", "));
  }
}

std::vector<Flag> with_result_flags(std::vector<Flag> flags) {
  flags.push_back({.name = "--measure",
                   .help = "What to compare by; by default accuracy",
                   .value = "NAME",
                   .choices = report::measure_names()});
  flags.push_back({.name = "--best-round", .help = "Take each run's best round on validation data, not its last"});
  flags.push_back({.name = "--format",
                   .help = "How to print the table; the folder gets every form",
                   .value = "FORM",
                   .choices = report::format_names()});
  return flags;
}

void report_command(const Arguments& arguments, const Methods& /*methods*/) {
  const fs::path folder = arguments.text("DIR");
  if (report::holds_run(folder)) {
    for (const Flag& flag : with_result_flags({})) {
      if (arguments.has(flag.name)) {
        throw InputError("{} is for a comparison, and {} holds one run", flag.name, folder.string());
      }
    }
    write_run_report(folder);
    fmt::print("{}", report_line(folder));
    return;
  }
  const std::vector<report::ListedRun> runs = report::read_listing(folder);
  if (runs.empty()) {
    throw InputError("{} holds neither a run nor a comparison. Give the folder that --out named", folder.string());
  }
  for (const report::ListedRun& run : runs) {
    const fs::path path = folder / run.folder;
    try {
      if (report::holds_run(path) && !fs::exists(path / kReportFile)) write_run_report(path);
    } catch (const InputError& error) {
      StatusLine().print(fmt::format("warning: {}", error.what()));
    }
  }
  print_results(arguments, folder);
}

}  // namespace

Commands compare_commands() {
  return {{"compare", "Run several methods on identical splits",
           with_result_flags(
               {config_flag(),
                set_flag(),
                {.name = "--methods",
                 .help = "Such as fedre,fedgh; local is always added",
                 .value = "A,B",
                 .required = true,
                 .repeated = true},
                {.name = "--seeds",
                 .help = "How many seeds, counting from the config's",
                 .value = "N",
                 .range = {{1, 1000}}},
                {.name = "--vary", .help = "Run with each value of a key", .value = "KEY=V1,V2", .repeated = true},
                {.name = "--shard", .help = "Do only this one of N parts of the runs", .value = "I/N"},
                {.name = "--out", .help = "The folder for the runs", .value = "DIR", .required = true},
                workers_flag(),
                device_flag()}),
           compare_command},
          {"report", "Write report.html for a run or a comparison, even one that is still going",
           with_result_flags({{.name = "DIR", .help = "The folder of the run or the comparison", .required = true}}),
           report_command}};
}

}  // namespace medley::cli
