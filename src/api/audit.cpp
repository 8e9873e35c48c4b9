#include "audit/audit.h"

#include "api/call.h"
#include "core/threads/parallel.h"
#include "data/privacy_unit.h"
#include "medley/tools.h"
#include "report/run/audit_findings.h"
#include "report/run/run_report.h"

namespace medley {

void audit_uploads(const fs::path& folder, const AuditEffort& effort, std::FILE* out, const RunOptions& options) {
  ApiCall call(options);
  const RunFolder opened = RunFolder::open(folder);
  const Experiment experiment = opened.load_experiment(call.methods(), std::nullopt);
  if (protects_patients(experiment.config())) {
    call.observer().note("training once more, with canaries");
    const Json found = audit::audit_guarantee(experiment, opened, call.methods(), effort.canaries, options.workers);
    write_run_report(folder);
    fmt::print(out, "{}", report::describe_audit(found));
    if (found["canaries"]["lower_bound"] > found["canaries"]["claim"])
      throw RunError("the audit contradicts the run's ε");
    return;
  }
  if (!experiment.classifies())
    throw InputError("the audit's attacks need classes, and the run's task is {}", experiment.task().name());
  const Json found = audit::audit_run(
      experiment, opened,
      {effort.clients, effort.targets, effort.steps, options.workers > 0 ? options.workers : available_cores()},
      [&](size_t done, size_t all) { call.observer().note(fmt::format("audited {} of {} clients", done, all)); },
      [&](const std::string& text) { call.observer().warning(text); });
  write_run_report(folder);
  fmt::print(out, "{}", report::describe_audit(found));
}

}  // namespace medley
