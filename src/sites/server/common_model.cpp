#include "sites/server/common_model.h"

#include "data/dictionary/conformance.h"
#include "data/fitting/fitting.h"
#include "data/options.h"
#include "data/reading_options.h"
#include "sites/folder.h"
#include "sites/stored_plan.h"

namespace medley::sites {
namespace {

// That of the raw samples, or nothing if the survey shows that the sites' samples needed no fit.
std::optional<Shape> raw_shape(const Config& config, const Agreement& agreement) {
  const SampleType& type = agreement.data_summary.type;
  const auto rows_of = [&](const char* field) {
    return agreement.survey.contains(field) ? agreement.survey.at(field).shape()[0] : 0;
  };
  if (rows_of("words") > 0) return Shape{type.shape[0] - 1};
  if (type.modality == Modality::kSensor && rows_of("present") > 0) return type.shape;
  // Without a survey, every column has a second input for where it is missing.
  if (type.modality == Modality::kTable && !config[options::kSendsSurvey])
    return Shape{agreement.layout.columns.empty() ? type.shape[0] / 2 : std::ssize(agreement.layout.columns)};
  const int64_t columns = rows_of("missing") + rows_of("categories");
  return columns > 0 ? std::optional(Shape{columns}) : std::nullopt;
}

}  // namespace

Corpus corpus_without_rows(const Config& config, const Agreement& agreement) {
  const DataSummary& summary = agreement.data_summary;
  const std::optional<Shape> raw = raw_shape(config, agreement);
  Preparation preparation{.reading = Reading::from(config), .raw = raw.has_value()};
  agreement.layout.apply_to(preparation.reading);
  preparation.reading.classes = summary.class_names;
  add_levels_of_dictionary(preparation);
  Shape shape = raw.value_or(summary.type.shape);
  shape.insert(shape.begin(), 0);
  const Dataset data{
      .samples = Array(summary.type.modality == Modality::kTable ? DType::kFloat64 : DType::kFloat32, shape),
      .classes = std::ssize(summary.class_names),
      .scaling = {config[options::kMean], config[options::kDeviation]},
      .modality = summary.type.modality,
      .task = summary.task,
      .vocabulary = summary.type.vocabulary,
      .class_names = summary.class_names,
      .target_scale = summary.target_scale};
  const Corpus corpus{.data = std::make_shared<Dataset>(data),
                      .preparation = std::make_shared<Preparation>(std::move(preparation))};
  return scales_at_each_client(config) ? corpus : fitted(corpus, {.shares = {Share()}}, agreement.survey, config);
}

Exported export_served(const fs::path& run, const Moment& moment, const Methods& methods, const Warn& warn) {
  const RunFolder folder = RunFolder::join(run);
  const Agreement agreement = Agreement::load(server_papers(run));
  const RunFolder::Origin origin = folder.origin(methods);
  const Plan plan = stored_plan(origin.config, server_papers(run), agreement, methods);
  origin.require_same_files(plan);
  return export_common(plan, corpus_without_rows(plan.config(), agreement), folder, moment, warn);
}

}  // namespace medley::sites
