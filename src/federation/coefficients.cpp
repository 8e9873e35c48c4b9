#include "federation/coefficients.h"

#include "core/text.h"
#include "data/fitting/encoding.h"
#include "data/reading_options.h"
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
  return all;
}

Names row_for(const std::string& term, double estimate, double error) {
  constexpr double kNormal975 = 1.959963984540054;
  Names cells{term};
  for (const double value : {estimate, error, estimate - kNormal975 * error, estimate + kNormal975 * error})
    cells.push_back(fmt::format("{:.8g}", value));
  return cells;
}

std::optional<std::string> why_none(const Experiment& experiment, const Message& last) {
  if (experiment.config()[options::kScaling] == Scope::kClient)
    return "each site scales its columns in its own way, so a coefficient has no unit. See data.scaling";
  if (last["logistic"].item<bool>()) return std::nullopt;
  return "the pooled logistic regression is not fitted. It needs an answer from every site in it, and one stage of "
         "data";
}

}  // namespace

bool has_coefficients(const Plan& plan) {
  return std::ranges::count(plan.protocol.for_evaluation, kCoefficients, &Field::name) > 0;
}

void write_coefficients(const Experiment& experiment, const Message& last, const fs::path& folder, Observer& observer) {
  if (!has_coefficients(experiment)) return;
  fs::remove(folder / kFile);
  if (const auto why = why_none(experiment, last))
    return observer.warning(fmt::format("there is no {}: {}", kFile, *why));

  const Tensor estimates = last[kCoefficients][0].cpu();
  const Tensor errors = last[kCoefficients][1].cpu();
  const std::vector<Regressor> regressors =
      regressors_of(experiment.corpus.preparation ? *experiment.corpus.preparation : Preparation(), estimates.size(1));
  const Array held = to_array(last["counts"].sum(0).nonzero());
  const std::span<const int64_t> classes = held.values<int64_t>();
  const Names& names = experiment.data_summary.class_names;
  Table table({"term", ">estimate", ">std_error", ">low", ">high"});
  const bool reversed = classes.size() == 2 && experiment.positive == classes[0];
  Names aliased;
  Names unbounded;
  for (const int64_t label : classes.subspan(1)) {
    for (int64_t input = 0; input < estimates.size(1); ++input) {
      const auto& [name, unit, reference] = regressors.at(input);
      if (reference) continue;
      const std::string term = classes.size() > 2 ? fmt::format("{} [{}]", name, names.at(label)) : name;
      const auto error = errors[label][input].item<double>();
      if (error <= 0) (error == 0 ? aliased : unbounded).push_back(term);
      table.add(error > 0
                    ? row_for(term, estimates[label][input].item<double>() / (reversed ? -unit : unit), error / unit)
                    : Names{term, "", "", "", ""});
    }
  }
  write_atomically(folder / kFile, report::as_csv(table));
  observer.note(fmt::format("{} has the log odds of {} against {}", kFile,
                            classes.size() == 2 ? names.at(classes[reversed ? 0 : 1]) : "each class",
                            names.at(classes[reversed ? 1 : 0])));
  const auto warn_of = [&](const Names& terms, std::string_view why) {
    if (!terms.empty())
      observer.warning(fmt::format("{} has no estimate for {}: {}", kFile, report::list_of(terms), why));
  };
  warn_of(aliased, "each is constant within sites, or follows from the columns before it");
  warn_of(unbounded, "each separates the classes or nearly repeats other columns, so the data does not bound it");
}

}  // namespace medley
