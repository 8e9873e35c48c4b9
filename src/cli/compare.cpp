#include "cli/commands.h"
#include "cli/terminal.h"

namespace medley::cli {
namespace {

Ranking ranking_in(const Arguments& arguments) {
  return {arguments.has("--measure") ? arguments.text("--measure") : Ranking().measure, arguments.has("--best-round"),
          arguments.has("--baseline") ? arguments.text("--baseline") : Ranking().baseline};
}

void print_results(const ComparisonResult& result, const Arguments& arguments, const fs::path& folder) {
  const std::string format = arguments.has("--format") ? arguments.text("--format") : "table";
  fmt::print("{}", value_of(result.tables, format));
  if (format != "table") return;
  print_path("Run folders", folder);
  print_path("Report", folder / kReportFile);
}

void compare_command(const Arguments& arguments, const RunOptions& options) {
  if (arguments.has("--shard") && arguments.text("--shard").empty()) throw InputError("--shard: write I/N, as in 2/8");
  const ComparisonDesign design{.methods = arguments.all("--methods"),
                                .seeds = static_cast<int>(arguments.number("--seeds").value_or(1)),
                                .varied = arguments.all("--vary"),
                                .ranking = ranking_in(arguments),
                                .shard = arguments.text("--shard"),
                                .tuned = arguments.all("--tune")};
  const ComparisonResult result = compare(study_in(arguments), design, arguments.text("--out"), options);
  print_results(result, arguments, arguments.text("--out"));
  if (result.failed.empty()) return;
  throw RunError("{} run{} failed: {}. The same command tries again", with_commas(std::ssize(result.failed)),
                 result.failed.size() == 1 ? "" : "s", fmt::join(result.failed, ", "));
}

std::vector<Flag> with_result_flags(std::vector<Flag> flags) {
  flags.push_back({.name = "--measure",
                   .help = "What to compare by; by default accuracy, or for another task R², micro F1 or the C-index",
                   .value = "NAME",
                   .choices = measure_names()});
  flags.push_back({.name = "--best-round", .help = "Take each run's best round on validation data, not its last"});
  flags.push_back({.name = "--baseline",
                   .help = "The method that the paper's table tests the others against; by default local",
                   .value = "NAME"});
  flags.push_back({.name = "--format",
                   .help = "How to print the table; the folder gets every form",
                   .value = "FORM",
                   .choices = table_formats()});
  return flags;
}

void report_command(const Arguments& arguments, const RunOptions& options) {
  const fs::path folder = arguments.text("DIR");
  if (!holds_run(folder))
    return print_results(report_comparison(folder, ranking_in(arguments), options), arguments, folder);
  for (const Flag& flag : with_result_flags({})) {
    if (arguments.has(flag.name))
      throw InputError("{} is for a comparison, and {} holds one run", flag.name, folder.string());
  }
  report_run(folder);
  print_path("Report", folder / kReportFile);
}

void clean_command(const Arguments& arguments, const RunOptions& options) {
  fmt::print("Freed {}\n", human_bytes(clean(arguments.text("DIR"), arguments.has("--all"), options)));
  if (!arguments.has("--all")) fmt::print("What is needed to resume and export is kept. --all removes that too\n");
}

void validate_command(const Arguments& arguments, const RunOptions& options) {
  const fs::path folder = arguments.text("--out");
  fmt::print("{}", describe_performance(validate(study_in(arguments), folder, options)));
  print_path("Report", folder / kReportFile);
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
                {.name = "--tune",
                 .help = "Let validation data choose each method's value of a key",
                 .value = "KEY=V1,V2",
                 .repeated = true},
                {.name = "--shard", .help = "Do only this one of N parts of the runs", .value = "I/N"},
                {.name = "--out", .help = "The folder for the runs", .value = "DIR", .required = true},
                workers_flag(),
                device_flag()}),
           compare_command},
          {"validate",
           "Leave out each site in turn, and score the others' model on it",
           {config_flag(),
            set_flag(),
            {.name = "--out", .help = "The folder for the runs and the report", .value = "DIR", .required = true},
            workers_flag(),
            device_flag()},
           validate_command},
          {"report", "Write report.html for a run or a comparison, even one that is still going",
           with_result_flags({{.name = "DIR", .help = "The folder of the run or the comparison", .required = true}}),
           report_command},
          {"clean",
           "Free the room that a finished run or comparison no longer needs",
           {{.name = "DIR", .help = "The folder of the run or the comparison", .required = true},
            {.name = "--all",
             .help = "Remove the last checkpoints too; to export or go on, a run then starts again from round 1"}},
           clean_command}};
}

}  // namespace medley::cli
