#include "federation/coefficients.h"

#include <cmath>

#include "core/statistics.h"
#include "core/text.h"
#include "data/fitting/encoding.h"
#include "data/reading_options.h"
#include "records/performance.h"
#include "report/table_formats.h"
#include "report/wording.h"

namespace medley {
namespace {

constexpr const char* kFile = "coefficients.csv";

// One of a network's inputs, as a statistician would list it.
struct Regressor {
  std::string name;
  double unit = 1;  // how much of the column's own unit moves the input by 1
  bool reference = false;
};

void add_levels(const std::string& column, const InputFit::Categories& fit, const std::map<double, std::string>& names,
                std::vector<Regressor>& all) {
  std::map<int64_t, Names> by_bucket;
  for (const auto& [hash, name] : names)
    by_bucket[bucket_of(hash, fit.hash)].push_back(name.empty() ? "(missing)" : name);
  const auto level = [&](size_t place) {
    const auto found = by_bucket.find(fit.buckets[place]);
    // A real site knows the names of its own values alone.
    return found == by_bucket.end() ? fmt::format("(level {})", place + 1)
                                    : fmt::to_string(fmt::join(found->second, " or "));
  };
  const size_t reference = reference_level(fit);
  for (size_t i = 0; i < fit.buckets.size(); ++i)
    all.push_back(
        {.name = fmt::format("{}: {} vs {}", column, level(i), level(reference)), .reference = i == reference});
}

// In the order of data/fitting/encoding.h. Arrays have no names, so their columns count from 1.
std::vector<Regressor> regressors_of(const Preparation& preparation, int64_t inputs) {
  const InputFit fit = preparation.fits.empty() ? InputFit{.deviation = Numbers(inputs, 1)} : preparation.fits.front();
  Names numeric = preparation.reading.numeric.value_or(Names());
  while (numeric.size() < fit.deviation.size()) numeric.push_back(std::to_string(numeric.size() + 1));
  std::vector<Regressor> all;
  all.reserve(inputs);
  for (size_t i = 0; i < fit.deviation.size(); ++i) all.push_back({numeric[i], fit.deviation[i]});
  for (const int64_t column : fit.gaps) all.push_back({numeric[column] + " (missing)"});
  const Names categorical = preparation.reading.categorical.value_or(Names());
  for (size_t i = 0; i < fit.categories.size(); ++i)
    add_levels(categorical.at(i), fit.categories[i], preparation.levels.at(i), all);
  for (const auto& [a, b] : fit.products)
    all.push_back({fmt::format("{} * {}", all[a].name, all[b].name), all[a].unit * all[b].unit});
  return all;
}

std::optional<std::string> why_none(const Plan& plan, const Message& last) {
  if (scales_at_each_client(plan.config()))
    return "each site scales its columns in its own way, so a coefficient has no unit. See data.scaling";
  if (last[plan.classifies() ? "logistic" : kFitted].item<bool>()) return std::nullopt;
  return fmt::format(
      "the pooled {}regression is not fitted. It needs an answer from every site in it, and one stage of data",
      plan.classifies() ? "logistic " : "");
}

// The rows of the estimates that are listed, and what turns each into a change in the outcome.
struct Outcomes {
  std::vector<int64_t> rows;
  double unit = 1;
  std::string meaning;
};

Outcomes outcomes_of(const Plan& plan, const Message& last) {
  const Names& names = plan.data_summary.class_names;
  if (plan.classifies()) {
    const Array held = to_array(last["counts"].sum(0).nonzero());
    const std::span<const int64_t> classes = held.values<int64_t>();
    const bool reversed = classes.size() == 2 && plan.positive == classes[0];
    return {.rows = {classes.begin() + 1, classes.end()},
            .unit = reversed ? -1.0 : 1.0,
            .meaning = fmt::format("the log odds of {} against {}",
                                   classes.size() == 2 ? names.at(classes[reversed ? 0 : 1]) : "each class",
                                   names.at(classes[reversed ? 1 : 0]))};
  }
  Outcomes outcomes{.unit = plan.data_summary.target_scale.deviation, .meaning = "the log odds of each label"};
  for (int64_t row = 0; row < std::ssize(names); ++row) outcomes.rows.push_back(row);
  if (plan.setup.task == TaskKind::kRegression) outcomes.meaning = "the changes in " + names.front();
  if (plan.setup.task == TaskKind::kSurvival) outcomes.meaning = "the log hazard ratios of " + names.front();
  return outcomes;
}

Names notes_on(const Plan& plan, const Outcomes& outcomes) {
  const bool cox = plan.setup.task == TaskKind::kSurvival;
  Names notes{fmt::format(
      "The coefficients are {}, for one unit of each column. The fit has no penalty, uses the training and validation "
      "rows, and gives each site {}.",
      outcomes.meaning, cox ? "a baseline hazard of its own, with Efron's ties" : "an intercept of its own")};
  if (has_robust_errors(plan.config()))
    notes.push_back(fmt::format("The standard errors are robust to the clusters of {} within each site.",
                                plan.config()[options::kSplitGroup]));
  return notes;
}

std::string csv_of(const Coefficients& coefficients) {
  Table table({"term", ">estimate", ">std_error", ">low", ">high"});
  for (const Coefficient& row : coefficients.rows) {
    Names cells{row.term};
    const Interval found = row.estimate.value_or(Interval());
    for (const Figure& value : {row.estimate ? Figure(found.value) : Figure(), found.error, found.low, found.high})
      cells.push_back(value ? fmt::format("{:.8g}", *value) : "");
    table.add(cells);
  }
  return report::as_csv(table);
}

// At 5% for all terms together, by Bonferroni's correction.
Names without_proportional_hazards(const Coefficients& coefficients) {
  const auto tested = static_cast<double>(
      std::ranges::count_if(coefficients.rows, [](const Coefficient& row) { return row.hazards_p.has_value(); }));
  Names terms;
  for (const Coefficient& row : coefficients.rows) {
    if (row.hazards_p.value_or(1) * tested < 0.05 && row.hazards_p) terms.push_back(row.term);
  }
  return terms;
}

}  // namespace

bool has_coefficients(const Plan& plan) {
  return std::ranges::count(plan.protocol.for_evaluation, kCoefficients, &Field::name) > 0;
}

void write_coefficients(const Plan& plan, const Corpus& corpus, const Message& last, const fs::path& folder,
                        Observer& observer) {
  if (!has_coefficients(plan)) return;
  fs::remove(folder / kFile);
  if (const auto why = why_none(plan, last)) return observer.warning(fmt::format("there is no {}: {}", kFile, *why));

  const Tensor estimates = last[kCoefficients][0].cpu();
  const Tensor errors = last[kCoefficients][1].cpu();
  const std::vector<Regressor> regressors =
      regressors_of(corpus.preparation ? *corpus.preparation : Preparation(), estimates.size(1));
  const Outcomes outcomes = outcomes_of(plan, last);
  const double freedom = last.fields().contains(kFreedom) ? last[kFreedom].item<double>() : 0;
  const double reach = freedom >= 1 ? student_95(static_cast<int>(std::min(freedom, 1e9))) : kNormal95;
  Coefficients all{.task = std::string(plan.task().name()), .notes = notes_on(plan, outcomes)};
  Names aliased;
  Names unbounded;
  for (const int64_t outcome : outcomes.rows) {
    const std::string suffix =
        outcomes.rows.size() > 1 ? fmt::format(" [{}]", plan.data_summary.class_names.at(outcome)) : "";
    for (int64_t input = 0; input < estimates.size(1); ++input) {
      const auto& [name, unit, reference] = regressors.at(input);
      if (reference) continue;
      Coefficient& row = all.rows.emplace_back(name + suffix);
      const auto standard_error = errors[outcome][input].item<double>();
      if (standard_error <= 0) {
        (standard_error == 0 ? aliased : unbounded).push_back(row.term);
        continue;
      }
      const double value = estimates[outcome][input].item<double>() * outcomes.unit / unit;
      const double error = standard_error * std::abs(outcomes.unit) / unit;
      row.estimate = {value, value - reach * error, value + reach * error, error};
      row.p = two_sided_p(value / error, freedom);
      if (last.fields().contains(kHazardTrends)) row.hazards_p = two_sided_p(last[kHazardTrends][input].item<double>());
    }
  }
  observer.note(fmt::format("{} has {}", kFile, outcomes.meaning));
  const auto warn_of = [&](const Names& terms, std::string_view start, std::string_view why) {
    if (terms.empty()) return;
    const std::string text = fmt::format("{} for {}: {}", start, report::list_of(terms), why);
    observer.warning(text);
    all.notes.push_back((text.starts_with(kFile) ? text : report::capitalised(text)) + '.');
  };
  const std::string none = fmt::format("{} has no estimate", kFile);
  warn_of(aliased, none, "each is constant within sites, or follows from the columns before it");
  warn_of(unbounded, none,
          fmt::format("each separates the {} or nearly repeats other columns, so the data does not bound it",
                      plan.classifies() ? "classes" : "outcomes"));
  warn_of(without_proportional_hazards(all), "the hazards are not proportional",
          "each ratio changes with time, so its estimate is an average over the follow-up");
  write_atomically(folder / kFile, csv_of(all));
  write_coefficients(all, folder);
}

}  // namespace medley
