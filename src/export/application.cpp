#include "export/application.h"

#include <ATen/ops/cat.h>

#include <cmath>
#include <numeric>

#include "core/text.h"
#include "model/tensor.h"
#include "task/performance/analysis.h"

namespace medley {

Target target_of(const Exported& exported) {
  return {exported.classes, exported.positive, target_of(exported.preprocessing).scale};
}

Application::Application(const fs::path& model, const DataToScore& data, Observer& observer)
    : exported_(read_export(model)), data_(read_new_data(exported_.preprocessing, data)), observer_(observer) {
  set_operator_threads(1);  // so that the figures do not depend on the number of cores
  if (data_.data->sample_shape() != exported_.model.graph().nodes().front().shape)
    throw InputError("{} is damaged: its preprocessing does not make the samples that its network takes",
                     model.string());
  if (data_.data->targets.count() > 0 && data_.data->task == TaskKind::kMultilabel &&
      data_.data->targets.shape()[1] != std::ssize(exported_.classes))
    throw InputError("{} has {} labels, and the model has {}", data.path.string(), data_.data->targets.shape()[1],
                     exported_.classes.size());
  for (const std::string& warning : data_.warnings) observer.warning(warning);
  warn_of_new_categories();
}

// A category that training never saw leaves all of its column's inputs at 0. A misspelt one would pass unnoticed.
void Application::warn_of_new_categories() const {
  const Json& preprocessing = exported_.preprocessing;
  if (preprocessing.at("kind") != "table" || !preprocessing.contains("fit")) return;
  const Json& fit = preprocessing.at("fit");
  const Tensor inputs = to_host_tensor(data_.data->samples);
  int64_t first = std::ssize(fit.at("mean")) + std::ssize(fit.at("gaps"));
  for (size_t column = 0; column < fit.at("categories").size(); ++column) {
    const int64_t known = std::ssize(fit.at("categories").at(column).at("buckets"));
    const Tensor rows = inputs.narrow(1, first, known).sum(1).eq(0).nonzero();
    first += known;
    if (known == 0 || rows.size(0) == 0) continue;
    const auto name = preprocessing.at("reading").at("table").at("categorical").at(column).get<std::string>();
    observer_.warning(
        fmt::format("in {} of the rows, first at {}, the column \"{}\" has a value that the model does not know",
                    with_commas(rows.size(0)), data_.rows[rows[0].item<int64_t>()], name));
  }
}

Tensor Application::scores_of(const View& data) const {
  std::vector<Tensor> scores;
  for_each_output(exported_.model, data, [&](const Output& output, const Tensor& /*labels*/) {
    scores.push_back(exported_.rule.scores(output).clone());
  });
  return at::cat(scores);
}

Predictions Application::predictions() const {
  if (const auto first = std::ranges::find(data_.eligible, false); first != data_.eligible.end()) {
    observer_.warning(fmt::format(
        "{} of the rows, first at {}, are outside the data.where that the model was trained under",
        with_commas(std::ranges::count(data_.eligible, false)), data_.rows[first - data_.eligible.begin()]));
  }
  Rows all(data_.data->size());
  std::iota(all.begin(), all.end(), 0);
  const Tensor scores = scores_of(View(data_.data, std::move(all)));
  const Task& task = task_for(data_.data->task);
  const bool classifies = data_.data->task == TaskKind::kClassification;
  const Json& reading = exported_.preprocessing.at("reading");
  return {.classes = exported_.classes,
          .samples = data_.rows,
          .id_column = data_.ids.empty() ? "" : reading.value("/table/id"_json_pointer, reading.value("images", "")),
          .ids = data_.ids,
          .predicted = classifies ? joined<int64_t>({best_class(scores)}) : Rows(),
          .labels = classifies ? data_.truth : Rows(),
          .columns = task.prediction_columns(exported_.classes),
          .values = to_array(task.predictions(scores, target_of(exported_)))};
}

Rows Application::rows_to_evaluate() const {
  const Dataset& data = *data_.data;
  Rows rows;
  int64_t outside = 0;
  for (int64_t row = 0; row < data.size(); ++row) {
    const bool known = data.task == TaskKind::kClassification
                           ? data_.truth[row] != kNoClass
                           : !std::isnan(data.targets.values<double>()[row * data.targets.shape()[1]]);
    outside += data_.eligible[row] ? 0 : 1;
    if (known && data_.eligible[row]) rows.push_back(row);
  }
  for (const std::string& text : data_.unapplied) observer_.warning(text);
  if (outside > 0)
    observer_.note(fmt::format("{} of the rows are outside data.where, and are left out", with_commas(outside)));
  if (rows.empty()) {
    throw InputError("{} has no row to evaluate on: {}", data_.rows.front().substr(0, data_.rows.front().rfind(':')),
                     outside == data.size() ? "all are outside data.where. --where replaces it"
                                            : "none has the targets that the model was trained on");
  }
  if (const int64_t unknown = data.size() - outside - std::ssize(rows); unknown > 0)
    observer_.warning(fmt::format("{} of the rows are left out, since their target is missing or unknown to the model",
                                  with_commas(unknown)));
  return rows;
}

ScoredRows Application::scored() const {
  const auto labelled = std::make_shared<Dataset>(*data_.data);
  const bool classifies = labelled->task == TaskKind::kClassification;
  if (classifies) labelled->labels = data_.truth;
  const View data(labelled, rows_to_evaluate());
  const Tensor scores = scores_of(data);
  if (const auto unscored = best_class(scores).eq(kNoClass).sum().item<int64_t>(); unscored > 0)
    observer_.warning(fmt::format("{} of the samples have no prediction, because their scores are not finite",
                                  with_commas(unscored)));
  const std::unique_ptr<Scorer> scorer = task_for(labelled->task).scorer(data, scores.size(1));
  scorer->add(best_class(scores), scores);
  return {data, scores, scorer->finish(),
          classifies ? best_class(scores).eq(tensor_of(data.labels())).sum().item<int64_t>() : 0};
}

ModelEvaluation Application::evaluation(const ScoredRows& rows) const {
  const auto& [data, scores, statistics, right] = rows;
  const Task& task = task_for(data.task());
  ModelEvaluation found{.task = std::string(task.name()),
                        .samples = data.size(),
                        .scores = {.measures = task.measures(statistics, target_of(exported_))}};
  if (data.task() == TaskKind::kClassification)
    found.scores.accuracy = static_cast<double>(right) / static_cast<double>(data.size());

  const std::unique_ptr<Analysis> analysis = analysis_for(data.task(), target_of(exported_), exported_.thresholds);
  if (!analysis) return found;
  const Scored test = Scored::by(scores, data, target_of(exported_));
  const Scored none{test.scores.narrow(0, 0, 0), test.targets.narrow(0, 0, 0)};
  const Numbers settings = analysis->settings(analysis->first_sums(test, none));
  Performance& performance = found.performance.emplace(analysis->performance(
      analysis->sums_by_subgroup(test, settings, data_.subgroups.size()), settings, data_.subgroups));
  std::erase_if(performance.rows,
                [](const PerformanceRow& row) { return row.scope == PerformanceRow::kSubgroup && row.samples == 0; });
  performance.task = found.task;
  performance.predictor = exported_.origin.value("predictor", "");
  return found;
}

}  // namespace medley
