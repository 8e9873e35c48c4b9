#include <cmath>

#include "api/call.h"
#include "data/reading.h"
#include "export/application.h"
#include "export/from_run.h"
#include "records/performance.h"
#include "report/performance/performance_page.h"
#include "report/table_formats.h"

namespace medley {

ModelOrigin export_model(const fs::path& folder, const ExportRequest& request, const fs::path& out,
                         const RunOptions& options) {
  ApiCall call(options);
  require_free_for_export(out);  // before the data, which may take long
  const RunFolder opened = RunFolder::open(folder);
  const Experiment experiment = opened.load_experiment(call.methods(), std::nullopt, request.arrays);
  const Exported exported = export_from_run(experiment, opened, find_client(experiment.data_summary, request.client),
                                            request.predictor, request.best ? Moment::kBest : Moment::kLast,
                                            [&](const std::string& text) { call.observer().warning(text); });
  write_export(exported, out);
  const Json& origin = exported.origin;
  return {origin.at("client_name"), origin.at("round"), origin.at("method"), origin.at("model"),
          origin.at("predictor")};
}

Predictions predict(const fs::path& model, const fs::path& data, const RunOptions& options) {
  ApiCall call(options);
  return Application(model, data, {}, {}, call.observer()).predictions();
}

Predictions predict(const fs::path& model, const Arrays& arrays, const RunOptions& options) {
  if (arrays.empty()) throw InputError("there are no arrays to predict on");
  ApiCall call(options);
  return Application(model, kInMemory, arrays, {}, call.observer()).predictions();
}

ModelEvaluation evaluate(const fs::path& model, const EvaluationRequest& request, const RunOptions& options) {
  ApiCall call(options);
  const fs::path& out = request.out;
  if (!out.empty()) require_free_for_export(out);
  const fs::path data = request.arrays.empty() ? request.data : kInMemory;
  ModelEvaluation found = Application(model, data, request.arrays, request.where, call.observer()).evaluation();
  if (out.empty()) return found;
  std::error_code error;
  fs::create_directories(out, error);
  if (error) throw InputError("cannot create {}: {}", out.string(), error.message());
  write_atomically(out / "evaluation.json", found.json());
  if (!found.performance) {
    call.observer().note("there are no curves, since the model has several classes and no data.positive");
    return found;
  }
  write_performance(*found.performance, out);
  write_performance_page(out, fmt::format("{} on {}", (model / "").parent_path().filename().string(),
                                          (data / "").parent_path().filename().string()));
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
