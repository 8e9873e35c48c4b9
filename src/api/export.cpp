#include <cmath>

#include "api/call.h"
#include "data/reading.h"
#include "export/application.h"
#include "export/from_run.h"
#include "federation/server/round_loop.h"
#include "report/performance/performance_page.h"
#include "report/table_formats.h"
#include "sites/server/common_model.h"
#include "sites/site/saved_predictors.h"

namespace medley {

namespace {

Exported exported_as_asked(const fs::path& folder, const ExportRequest& request, ApiCall& call) {
  if (request.common && (!request.client.empty() || !request.predictor.empty()))
    throw InputError(
        "--common takes the one model that all clients share, so it goes without --client and --predictor");
  if (request.best && request.round) throw InputError("give --best or --round, and not both");
  if (sites::SavedPredictors::are_in(folder)) {
    if (request.best || !request.client.empty())
      throw InputError("{} is a site's folder, so it goes without --client, and only its server knows the best round",
                       folder.string());
    return sites::SavedPredictors(folder).exported(request, call.methods());
  }
  const Moment moment{request.best, request.round};
  const Warn warn = std::bind_front(&Observer::warning, &call.observer());
  if (holds_run(folder) && read_run_info(folder).served) {
    if (request.common) return sites::export_served(folder, moment, call.methods(), warn);
    throw InputError(
        "{} is a server's run, and the clients' models are at their sites. --common takes the one that they share",
        folder.string());
  }
  const RunFolder opened = RunFolder::open(folder);
  if (!request.common && request.client.empty())
    throw InputError("say whose model to export: --client ID, or --common");
  const Experiment experiment = opened.load_experiment(call.methods(), std::nullopt, request.arrays);
  adopt_numerics(experiment.config());  // The features that the run cached are found under these.
  if (request.common) return export_common(experiment, opened, moment, warn);
  return export_from_run(experiment, opened, find_client(experiment.data_summary, request.client), request.predictor,
                         moment, warn);
}

}  // namespace

ModelOrigin export_model(const fs::path& folder, const ExportRequest& request, const fs::path& out,
                         const RunOptions& options) {
  ApiCall call(options);
  require_free_for_export(out);  // before the data, which may take long
  const Exported exported = exported_as_asked(folder, request, call);
  write_export(exported, out, std::bind_front(&Observer::warning, &call.observer()));
  const Json& origin = exported.origin;
  return {origin.at("client_name"), origin.at("round"),     origin.at("method"),
          origin.at("model"),       origin.at("predictor"), origin.value("/privacy/statement"_json_pointer, "")};
}

Predictions predict(const fs::path& model, const fs::path& data, const RunOptions& options) {
  return predict_mapped(model, data, {}, options);
}

Predictions predict_mapped(const fs::path& model, const fs::path& data, const fs::path& mapping,
                           const RunOptions& options) {
  ApiCall call(options);
  return Application(model, {.path = data, .mapping = mapping}, call.observer()).predictions();
}

Predictions predict(const fs::path& model, const Arrays& arrays, const RunOptions& options) {
  if (arrays.empty()) throw InputError("there are no arrays to predict on");
  ApiCall call(options);
  return Application(model, {kInMemory, arrays}, call.observer()).predictions();
}

ModelEvaluation evaluate(const fs::path& model, const EvaluationRequest& request, const RunOptions& options) {
  ApiCall call(options);
  const fs::path& out = request.out;
  if (!out.empty()) require_free_for_export(out);
  const fs::path data = request.arrays.empty() ? request.data : kInMemory;
  const Application application(model, {data, request.arrays, request.where, request.mapping}, call.observer());
  ModelEvaluation found = application.evaluation(application.scored());
  if (out.empty()) return found;
  std::error_code error;
  fs::create_directories(out, error);
  if (error) throw InputError("cannot create {}: {}", out.string(), error.message());
  write_evaluation(found, out,
                   fmt::format("{} on {}", (model / "").parent_path().filename().string(),
                               (data / "").parent_path().filename().string()));
  if (!found.performance)
    call.observer().note("there are no curves, since the model has several classes and no data.positive");
  return found;
}

std::string Predictions::csv() const {
  const bool labelled = std::ranges::any_of(labels, [](int64_t label) { return label != kNoClass; });
  const auto name_of = [&](int64_t label) { return label >= 0 && label < std::ssize(classes) ? classes[label] : ""; };
  Names headings{"sample"};
  if (!ids.empty()) headings.push_back(id_column);
  const bool classified = !predicted.empty();
  if (classified) headings.emplace_back("predicted");
  if (labelled) headings.emplace_back("label");
  for (const std::string& column : columns) headings.push_back('>' + column);
  Table table(headings);
  for (size_t row = 0; row < samples.size(); ++row) {
    Names cells{samples[row]};
    if (!ids.empty()) cells.push_back(ids[row]);
    if (classified) cells.push_back(name_of(predicted[row]));
    if (labelled) cells.push_back(name_of(labels[row]));
    for (const double value : values.values<double>().subspan(row * columns.size(), columns.size())) {
      const bool known = classified ? predicted[row] != kNoClass : std::isfinite(value);
      const std::string text =
          columns.front().starts_with("p(") ? fmt::format("{:.6f}", value) : fmt::format("{:.10g}", value);
      cells.push_back(known ? text : "");
    }
    table.add(std::move(cells));
  }
  return report::as_csv(table);
}

}  // namespace medley
