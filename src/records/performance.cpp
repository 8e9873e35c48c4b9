#include "records/performance.h"

#include "core/files.h"
#include "records/fields.h"

namespace medley {

// Fields finds these by the namespace of their records.
// NOLINTBEGIN(misc-use-anonymous-namespace)
static void fields(Fields& f, Interval& interval) {
  f("value", interval.value)("low", interval.low)("high", interval.high);
  f.when(interval.error.has_value(), "std_error", interval.error);
}

static void fields(Fields& f, CurvePoint& point) {
  f("x", point.x)("y", point.y)
      .when(point.low.has_value(), "low", point.low)
      .when(point.high.has_value(), "high", point.high);
  f.when(point.samples.has_value(), "samples", point.samples)
      .when(point.threshold.has_value(), "threshold", point.threshold);
}

static void fields(Fields& f, PerformanceRow& row) {
  f("scope", row.scope)("name", row.name)("output", row.output)("samples", row.samples)("events", row.events);
  f("measures", row.measures).when(!row.curves.empty(), "curves", row.curves);
}

static void fields(Fields& f, Performance& all) {
  f.required("task", all.task)("predictor", all.predictor)("round", all.round)("notes", all.notes)("caveats",
                                                                                                   all.caveats)
      .required("rows", all.rows);
}

static void fields(Fields& f, Coefficient& row) {
  f("term", row.term)("estimate", row.estimate)("p", row.p).when(row.hazards_p.has_value(), "hazards_p", row.hazards_p);
}

static void fields(Fields& f, Coefficients& all) {
  f.required("task", all.task)("notes", all.notes).required("rows", all.rows);
}
// NOLINTEND(misc-use-anonymous-namespace)

namespace {

constexpr int kPerformanceFormat = 1;
constexpr const char* kPerformanceFile = "performance.json";
constexpr const char* kCoefficientsFile = "coefficients.json";

template <class Record>
void write_record(const Record& record, const fs::path& folder, const char* file) {
  Json json{{"format", kPerformanceFormat}};
  json.update(Fields::written(record));
  fs::create_directories(folder / kPerformanceFolder);
  write_atomically(folder / kPerformanceFolder / file, json_text(json));
}

template <class Record>
std::optional<Record> find_record(const fs::path& folder, const char* file) {
  std::optional<Record> record;
  if (const fs::path path = folder / kPerformanceFolder / file; fs::exists(path))
    read_versioned(path, kPerformanceFormat, [&](const Json& json) { record = Fields::read<Record>(json); });
  return record;
}

}  // namespace

void write_performance(const Performance& performance, const fs::path& folder) {
  write_record(performance, folder, kPerformanceFile);
}

void write_coefficients(const Coefficients& coefficients, const fs::path& folder) {
  write_record(coefficients, folder, kCoefficientsFile);
}

std::optional<Performance> find_performance(const fs::path& folder) {
  return find_record<Performance>(folder, kPerformanceFile);
}

std::optional<Coefficients> find_coefficients(const fs::path& folder) {
  return find_record<Coefficients>(folder, kCoefficientsFile);
}

void remove_performance(const fs::path& folder) {
  for (const char* file : {kPerformanceFile, kCoefficientsFile}) fs::remove(folder / kPerformanceFolder / file);
}

Numbers Performance::thresholds() const {
  Numbers all;
  for (const PerformanceRow& row : rows) {
    const double threshold = value_of(row.measures, "threshold").value;
    if (row.scope == PerformanceRow::kAll && threshold > 0) all.push_back(threshold);
  }
  return all;
}

Json to_json(const ModelEvaluation& evaluation) {
  Json json{{"format", kPerformanceFormat}, {"task", evaluation.task}, {"samples", evaluation.samples}};
  if (evaluation.scores.accuracy) json["accuracy"] = *evaluation.scores.accuracy;
  json.update(Fields::written(evaluation.scores.measures));
  if (!evaluation.performance) return json;
  for (const PerformanceRow& row : evaluation.performance->rows) {
    if (row.scope == PerformanceRow::kAll) json["intervals"][row.output] = Fields::written(row.measures);
  }
  json["notes"] = evaluation.performance->notes;
  return json;
}

std::string ModelEvaluation::json() const { return json_text(to_json(*this), 1); }

}  // namespace medley
