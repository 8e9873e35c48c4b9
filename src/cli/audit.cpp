#include "audit/audit.h"

#include "cli/commands.h"
#include "cli/terminal.h"
#include "core/parallel.h"
#include "core/text.h"
#include "report/audit_findings.h"
#include "report/run_report.h"

namespace medley::cli {
namespace {

void audit_command(const Arguments& arguments, const Methods& methods) {
  const RunFolder folder = RunFolder::open(arguments.text("DIR"));
  const Experiment experiment = folder.load_experiment(methods, std::nullopt);
  const audit::Effort usual;
  const audit::Effort effort{.clients = arguments.number("--clients").value_or(usual.clients),
                             .targets = arguments.number("--targets").value_or(usual.targets),
                             .steps = arguments.number("--steps").value_or(usual.steps),
                             .workers = static_cast<int>(arguments.number("--workers").value_or(available_cores()))};
  StatusLine line;
  const Json found = audit::audit_run(
      experiment, folder, effort,
      [&](size_t done, size_t all) { line.print(fmt::format("audited {} of {} clients", done, all)); },
      [](const std::string& text) { TerminalObserver().warning(text); });
  write_run_report(folder.path());
  fmt::print("{}Report: {}\n", report::describe_audit(found),
             printable(fs::absolute(folder.path() / kReportFile).string()));
}

}  // namespace

Commands audit_commands() {
  return {
      {"audit",
       "Attack a finished run's uploads, and add what they reveal to its report",
       {{.name = "DIR", .help = "The run folder", .required = true},
        {.name = "--clients", .help = "How many clients to audit; by default 8", .value = "N", .range = {{1, 1000}}},
        {.name = "--targets",
         .help = "Images to rebuild for each client and kind of upload; by default 1",
         .value = "N",
         .range = {{0, 64}}},
        {.name = "--steps",
         .help = "Steps of each reconstruction; by default 300",
         .value = "N",
         .range = {{1, 1'000'000}}},
        workers_flag(),
        device_flag()},
       audit_command}};
}

}  // namespace medley::cli
