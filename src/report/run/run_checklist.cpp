// Which items of the TRIPOD+AI checklist (Collins and others, BMJ 2024;385:e078378) a run's report answers.
#include "core/text.h"
#include "records/publish.h"
#include "report/run/run_sections.h"
#include "report/run/sample_counts.h"
#include "report/table_formats.h"
#include "report/wording.h"

namespace medley::report {
namespace {

std::string counts_of_samples(const RunFiles& run) {
  const ClientResult all = SampleCounts(run.summary).all();
  return fmt::format("{} for training, {} for validation and {} for testing, at {}", with_commas(all.train_samples),
                     with_commas(all.validation_samples), with_commas(run.summary.test_samples),
                     count_of(std::ssize(run.summary.clients), "site"));
}

}  // namespace

Section checklist_section(const RunFiles& run, const Performance& performance, bool has_coefficients) {
  const auto has = [&](const char* scope) {
    return std::ranges::count(performance.rows, scope, &PerformanceRow::scope) > 0;
  };
  const bool risks = !performance.thresholds().empty();
  const bool table = !run.setting("data.numeric").empty();
  Table items({"item", "topic", "answered", "where"});
  const auto add = [&](const char* item, const char* topic, const char* answered, const std::string& where) {
    items.add({item, topic, answered, where});
  };
  const auto add_if = [&](bool known, const char* item, const char* topic, const std::string& where,
                          const char* otherwise) { add(item, topic, known ? "yes" : "no", known ? where : otherwise); };
  add("1 to 5", "Title, abstract, background, objectives, sources and dates of the data", "no", "Only you can say.");
  add("6b", "Eligibility", run.setting("data.where").empty() ? "no" : "in part",
      run.setting("data.where").empty() ? "No rows were excluded under data.where."
                                        : "data.where = " + run.setting("data.where"));
  add("7, 12b", "Preparation and handling of the predictors", "in part",
      "config.toml, under Details. What was done before medley read the data is for you to say.");
  add("8 to 10", "Definitions of the outcome and the predictors; sample size", "no", "Only you can say.");
  add_if(table, "11", "Missing data",
         "Rows without an outcome are left out. A missing number becomes the training mean, with an indicator; a "
         "missing category is a level.",
         "The data is not a table of numbers and categories.");
  add("12a, 21", "How the data was divided, and the numbers in each analysis", "yes",
      counts_of_samples(run) + ". Events are under Performance.");
  add("12c", "The model and how it was built", "yes",
      fmt::format("{}, with the settings of config.toml and the choices under Training.", run.setting("method.name")));
  add_if(has(PerformanceRow::kSite), "12d, 23b", "Heterogeneity across sites",
         "Performance, by site. medley validate leaves out each site in turn.", "The sites keep their own figures.");
  add("12e", "Measures and plots", "yes", "Performance, and how its figures were made.");
  add("12g, 22", "The whole model, for others to apply", has_coefficients ? "yes" : "in part",
      has_coefficients ? "medley export writes the predictor, which is penalised. Coefficients has the unpenalised fit."
                       : "medley export writes it, also as ONNX.");
  if (risks) {
    add("13", "Class imbalance", "yes",
        run.setting("train.class_weights") == "balanced" ? "The classes were weighted in training."
                                                         : "No resampling or class weights were used.");
  }
  add_if(has(PerformanceRow::kSubgroup), "14", "Fairness", "Performance, by subgroup.",
         "Name the groups in evaluate.subgroups.");
  add("15", "The model's output, and any threshold", "yes",
      risks ? "A probability. Performance has the threshold and how it was chosen."
            : "A number for each sample; see medley predict.");
  add("16 to 20", "Differences of the evaluation data, ethics, open science, patient involvement, participants", "no",
      "Only you can say.");
  add("23a", "Performance with intervals", "yes", "Performance.");
  add("12f, 24 to 27", "Updating, interpretation, limitations and usability", "no", "Only you can say.");
  const std::string file = fmt::format("{}/tripod_ai.csv", kPerformanceFolder);
  publish(run.folder / file, as_csv(items));
  return {"TRIPOD+AI", folded("The items of the checklist that this report answers",
                              as_html(items) + html("<p>{}</p>", link_to(file, "tripod_ai.csv")))};
}

}  // namespace medley::report
