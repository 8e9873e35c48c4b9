#include <chrono>

#include "api/call.h"
#include "core/text.h"
#include "federation/cleaning.h"
#include "report/comparison/comparison_report.h"
#include "report/comparison/comparison_tables.h"
#include "report/run/run_report.h"
#include "study/comparison_runs.h"

namespace medley {
namespace {

ComparisonResult publish_results(const fs::path& folder, const report::Basis& basis) {
  const report::Comparison comparison = report::write_comparison_report(folder, basis);
  ComparisonResult result{.caveats = comparison.caveats()};
  for (const report::Group& group : comparison.groups) {
    for (const report::Arm& arm : group.arms) {
      ComparisonRow& row = result.rows.emplace_back(arm.method, group.shared, arm.score(), group.from_baseline(arm));
      std::ranges::copy(arm.own, std::back_inserter(row.varied));
      row.tuned = arm.role == report::Arm::Role::kTuned;
    }
  }
  for (const std::string& format : table_formats())
    result.tables.emplace_back(format, report::results_as(comparison, format));
  return result;
}

std::vector<report::ListedRun> runs_in(const fs::path& folder) {
  std::vector<report::ListedRun> runs = report::read_listing(folder);
  if (runs.empty())
    throw InputError("{} holds neither a run nor a comparison. Give the folder that --out named", folder.string());
  return runs;
}

report::Basis basis_of(const Ranking& ranking) {
  return {.measure = report::measure_named(ranking.measure),
          .best_round = ranking.best_round,
          .baseline = lower_case(ranking.baseline)};
}

}  // namespace

Names measure_names() { return report::rankable_names(); }

Names table_formats() { return report::format_names(); }

ComparisonResult compare(const Study& study, const ComparisonDesign& design, const fs::path& out,
                         const RunOptions& options) {
  using Clock = std::chrono::steady_clock;
  ApiCall call(options);
  const report::Basis basis = basis_of(design.ranking);
  const Shard shard = design.shard.empty() ? Shard() : Shard::parse(design.shard);
  if (design.seeds < 1) throw InputError("a comparison needs at least one seed, and {} were asked for", design.seeds);
  ComparisonRuns runs({.config = study.config,
                       .assignments = settings_of(study),
                       .methods = design.methods,
                       .varied = design.varied,
                       .tuned = design.tuned,
                       .seeds = design.seeds,
                       .best_round = basis.best_round,
                       .baseline = basis.baseline,
                       .arrays = study.arrays},
                      out, call.methods());

  // A report reads every run, so among many short runs it is held to a twentieth of the time.
  Clock::time_point due;
  const auto report_and_run = [&](const Experiment& experiment, const RunFolder& folder) {
    if (const Clock::time_point began = Clock::now(); began >= due) {
      report::write_comparison_report(out, basis);
      due = began + 20 * (Clock::now() - began);
    }
    call.finish(experiment, folder);
  };
  Names failed = runs.complete(
      shard, {.run = report_and_run, .note = [&](const std::string& text) { call.observer().note(text); }});
  ComparisonResult result = publish_results(out, basis);
  result.failed = std::move(failed);
  return result;
}

void report_run(const fs::path& folder) { write_run_report(folder); }

ComparisonResult report_comparison(const fs::path& folder, const Ranking& ranking, const RunOptions& options) {
  ApiCall call(options);
  for (const report::ListedRun& run : runs_in(folder)) {
    const fs::path path = folder / run.folder;
    try {
      if (holds_run(path) && !fs::exists(path / kReportFile)) write_run_report(path);
    } catch (const InputError& error) {
      call.observer().warning(error.what());
    }
  }
  return publish_results(folder, basis_of(ranking));
}

int64_t clean(const fs::path& folder, bool all, const RunOptions& options) {
  ApiCall call(options);
  const Keeping keeping = all ? Keeping::kNothing : Keeping::kLast;
  if (holds_run(folder)) return remove_spare_checkpoints(RunFolder::open(folder), keeping);
  runs_in(folder);
  int64_t freed = 0;
  // The runs of earlier commands may no longer be listed.
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    try {
      if (!entry.is_symlink() && holds_run(entry)) freed += remove_spare_checkpoints(RunFolder::open(entry), keeping);
    } catch (const InputError& error) {
      call.observer().warning(fmt::format("{}. It is left as it is", error.what()));
    }
  }
  return freed;
}

}  // namespace medley
