#include "study/site_validation.h"

#include "core/statistics.h"
#include "core/text.h"
#include "data/reading_options.h"
#include "federation/plan/options.h"
#include "methods/commons/options.h"
#include "report/wording.h"

namespace medley {
namespace {

void require_common_model(const Config& config, const Methods& methods, const Experiment& whole) {
  if (config.given(options::kLeaveOut))
    config.refuse(options::kLeaveOut, "medley validate leaves out each client in turn");
  if (method_of(config, methods).stateless || std::ranges::count(whole.protocol.predictors, "common") > 0) return;
  config.refuse(options::kMethod,
                "here it gives no model to a site that has not trained. Use commons with pooling, fedavg or fedprox");
}

RunFolder folder_for(const Experiment& experiment, const fs::path& path) {
  if (!holds_run(path)) return RunFolder::create(path, experiment);
  const RunInfo info = read_run_info(path);
  if (info.first_config != resolved_toml(experiment.config()) || info.data_sha256 != fingerprint(experiment.fit.data))
    throw InputError("{} holds a run with other settings or data. Choose another --out", path.string());
  return RunFolder::open(path);
}

// Without a positive class there is only the accuracy.
std::vector<PerformanceRow> rows_of_run(const fs::path& folder, const RunSummary& summary) {
  std::vector<PerformanceRow> rows = find_performance(folder).value_or(Performance()).rows;
  std::erase_if(rows, [](const PerformanceRow& row) { return row.scope != PerformanceRow::kAll; });
  const Figure accuracy = summary.scores.test.accuracy;
  if (!rows.empty() || !accuracy) return rows;
  const auto [low, high] = wilson_interval(*accuracy, summary.test_samples);
  return {{.output = "all classes",
           .samples = summary.test_samples,
           .measures = {{"accuracy", {*accuracy, low, high, (high - low) / (2 * kNormal95)}}}}};
}

PerformanceRow mean_over_sites(const std::vector<PerformanceRow>& rows, const std::string& output) {
  PerformanceRow mean{.output = output};
  Named<std::vector<Interval>> by_measure;
  for (const PerformanceRow& row : rows) {
    if (row.output != output) continue;
    mean.samples += row.samples;
    if (row.events) mean.events = mean.events.value_or(0) + *row.events;
    for (const auto& [name, interval] : row.measures) {
      const auto found = std::ranges::find(by_measure, name, &std::pair<std::string, std::vector<Interval>>::first);
      (found == by_measure.end() ? by_measure.emplace_back(name, std::vector<Interval>()) : *found)
          .second.push_back(interval);
    }
  }
  for (const auto& [name, intervals] : by_measure) {
    if (const std::optional<Interval> pooled = random_effects_mean(intervals))
      mean.measures.emplace_back(name, *pooled);
  }
  return mean;
}

}  // namespace

Performance validate_by_site(const Config& config, const Arrays& arrays, const Methods& methods, const fs::path& out,
                             const FinishRun& finish, Observer& observer) {
  const Experiment whole = prepare(config, methods, arrays);
  require_common_model(config, methods, whole);
  std::vector<PerformanceRow> sites;
  Names outputs;
  for (int client = 0; client < whole.setup.clients; ++client) {
    const std::string& name = whole.data_summary.clients[client].name;
    Config without = config;
    without.set(options::kLeaveOut, name);
    // The others' own networks have no part in what the site is given.
    if (whole.method.name == "commons") without.set_default(commons::kOwn, false);
    const Experiment experiment = prepare(std::move(without), methods, arrays);
    const RunFolder folder = folder_for(experiment, out / fmt::format("without-{}", client));
    for (PerformanceRow row : rows_of_run(folder.path(), finish(experiment, folder))) {
      if (std::ranges::count(outputs, row.output) == 0) outputs.push_back(row.output);
      row.scope = PerformanceRow::kSite;
      row.name = name;
      row.curves.clear();
      sites.push_back(std::move(row));
    }
    observer.note(fmt::format("tested on {} ({} of {})", name, client + 1, whole.setup.clients));
  }
  Performance all{.task = std::string(whole.task().name()), .predictor = whole.protocol.predictors.front()};
  for (const std::string& output : outputs) all.rows.push_back(mean_over_sites(sites, output));
  std::ranges::copy(sites, std::back_inserter(all.rows));
  all.notes = {
      "Each site's figures are on all of its rows, from a model and a threshold that the other sites made without it.",
      "The overall figures are the means over sites by DerSimonian and Laird's random effects, of the measures and "
      "sites "
      "that have a standard error. Their intervals are for the mean, and a new site may lie outside them.",
      "The folder of each run has its curves, and says how exact its figures are."};
  return all;
}

}  // namespace medley
