#include <numeric>

#include "api/call.h"
#include "core/text.h"
#include "data/fitting/preprocessing.h"
#include "data/reading.h"
#include "export/from_run.h"
#include "report/table_formats.h"
#include "train/batches.h"

namespace medley {
namespace {

// A category that training never saw leaves all of its column's inputs at 0. A misspelt one would pass unnoticed.
void warn_of_new_categories(const Json& preprocessing, const NewData& data, Observer& observer) {
  if (preprocessing.at("kind") != "table" || !preprocessing.contains("fit")) return;
  const Json& fit = preprocessing.at("fit");
  const Tensor inputs = to_host_tensor(data.data->samples);
  int64_t first = std::ssize(fit.at("mean")) + std::ssize(fit.at("gaps"));
  for (size_t column = 0; column < fit.at("categories").size(); ++column) {
    const int64_t known = std::ssize(fit.at("categories").at(column).at("buckets"));
    const Tensor rows = inputs.narrow(1, first, known).sum(1).eq(0).nonzero();
    first += known;
    if (known == 0 || rows.size(0) == 0) continue;
    const auto name = preprocessing.at("reading").at("table").at("categorical").at(column).get<std::string>();
    observer.warning(
        fmt::format("in {} of the rows, first at {}, the column \"{}\" has a value that the model does not know",
                    with_commas(rows.size(0)), data.rows[rows[0].item<int64_t>()], name));
  }
}

Predictions predict_new(const fs::path& model, const fs::path& path, const Arrays& arrays, const RunOptions& options) {
  ApiCall call(options);
  set_operator_threads(1);  // so that the figures do not depend on the number of cores
  const Exported exported = read_export(model);
  const NewData data = read_new_data(exported.preprocessing, path, arrays);
  if (data.data->sample_shape() != exported.model.graph().nodes().front().shape)
    throw InputError("{} is damaged: its preprocessing does not make the samples that its network takes",
                     model.string());
  call.warn_of(data.warnings);
  warn_of_new_categories(exported.preprocessing, data, call.observer());

  Rows all(data.data->size());
  std::iota(all.begin(), all.end(), 0);
  const Task& task = task_for(data.data->task);
  std::vector<Tensor> classes;
  std::vector<Tensor> values;
  for_each_output(exported.model, View(data.data, std::move(all)), [&](const Output& output, const Tensor& /*labels*/) {
    const Tensor scores = exported.rule.scores(output);
    classes.push_back(best_class(scores));
    values.push_back(task.predictions(scores));
  });
  return {.classes = exported.classes,
          .samples = data.rows,
          .id_column = data.ids.empty() ? "" : exported.preprocessing.value("/reading/table/id"_json_pointer, ""),
          .ids = data.ids,
          .predicted = joined<int64_t>(classes),
          .labels = data.truth,
          .columns = task.prediction_columns(exported.classes),
          .values = joined_array(values)};
}

}  // namespace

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
  return predict_new(model, data, {}, options);
}

Predictions predict(const fs::path& model, const Arrays& arrays, const RunOptions& options) {
  if (arrays.empty()) throw InputError("there are no arrays to predict on");
  return predict_new(model, kInMemory, arrays, options);
}

std::string Predictions::csv() const {
  const bool labelled = std::ranges::any_of(labels, [](int64_t label) { return label != kNoClass; });
  const auto name_of = [&](int64_t label) { return label >= 0 && label < std::ssize(classes) ? classes[label] : ""; };
  Names headings{"sample"};
  if (!ids.empty()) headings.push_back(id_column);
  headings.emplace_back("predicted");
  if (labelled) headings.emplace_back("label");
  for (const std::string& column : columns) headings.push_back('>' + column);
  Table table(headings);
  for (size_t row = 0; row < samples.size(); ++row) {
    Names cells{samples[row]};
    if (!ids.empty()) cells.push_back(ids[row]);
    cells.push_back(name_of(predicted[row]));
    if (labelled) cells.push_back(name_of(labels[row]));
    for (const double value : values.values<double>().subspan(row * columns.size(), columns.size()))
      cells.push_back(predicted[row] == kNoClass ? "" : fmt::format("{:.6f}", value));
    table.add(std::move(cells));
  }
  return report::as_csv(table);
}

}  // namespace medley
