#include "study/description/noisy_sums.h"

#include <cmath>
#include <numbers>
#include <numeric>

#include "data/privacy_unit.h"
#include "data/reading_options.h"
#include "privacy/options.h"

namespace medley::description {
namespace {

// A row adds 1 to the count of rows, and to one cell of each variable. For an amount that lies at u between −1 and 1 in
// its range, it adds u and 1 − u² too, whose squares come to at most 1.
bool has_moments(const Variable& variable) {
  return variable.amount && variable.range && variable.range->low < variable.range->high &&
         std::isfinite(variable.range->high - variable.range->low);
}

int64_t size_of(const Contents& contents) {
  int64_t size = 1;
  for (const Variable& variable : contents.variables)
    size += static_cast<int64_t>(variable.cells()) + (has_moments(variable) ? 2 : 0);
  return size;
}

Count rounded(double count) {
  const int64_t whole = std::max<int64_t>(std::llround(count), 0);
  return {whole, whole};
}

// Nothing where the noise could change the deviation by more than about an eighth.
std::optional<Moments> moments_of(const ValueRange& range, double rows, std::span<const double> sums, double noise) {
  if (rows <= noise) return std::nullopt;
  const double mean = sums[0] / rows;
  const double variance = 1 - sums[1] / rows - mean * mean;
  if (variance < 4 * std::numbers::sqrt2 * noise / rows) return std::nullopt;
  const double half = (range.high - range.low) / 2;
  return Moments{range.low + half * (1 + mean), half * std::sqrt(variance)};
}

Summary summary_of(const Contents& contents, std::span<const double> sums, double noise) {
  Summary summary{.rows = rounded(sums[0])};
  sums = sums.subspan(1);
  for (const Variable& variable : contents.variables) {
    Summary::OfVariable& shown = summary.variables.emplace_back();
    std::ranges::transform(sums.first(variable.cells()), std::back_inserter(shown.cells), rounded);
    const double present = sums[0];
    sums = sums.subspan(variable.cells());
    if (!has_moments(variable)) continue;
    shown.moments = moments_of(variable.range.value_or(ValueRange()), present, sums, noise);
    shown.shortfall = Summary::OfVariable::Shortfall::kRounded;
    sums = sums.subspan(2);
  }
  return summary;
}

}  // namespace

void require_dictionary(const Config& config) {
  if (!config[options::kDictionary].empty()) return;
  config.refuse(options::kPrivacyUnit,
                "a cohort table with noise takes its ranges and categories from data.dictionary, and there is none");
}

NoisySums::NoisySums(const Contents& contents, const Config& config, int64_t sharers)
    : contents_(contents),
      config_(config),
      size_(size_of(contents)),
      length_(std::sqrt(1 + std::ssize(contents.variables) + std::ranges::count_if(contents.variables, has_moments))),
      noise_(privacy::release_for(config, 1).noise, size_, sharers) {}

Schema NoisySums::schema() const { return privacy::in_steps({counts("cohort", {size_})}); }

Arrays NoisySums::of(const Corpus& corpus, const Rows& rows, privacy::Entropy entropy) const {
  const Numbers weights = Patients({corpus.data, rows}, config_).weights;
  Numbers all(size_);
  all[0] = std::reduce(weights.begin(), weights.end());
  std::span<double> sums = std::span(all).subspan(1);
  for (const Variable& variable : contents_.variables) {
    const Numbers values = variable.values_in(*corpus.data, rows);
    const std::vector<int64_t> cells = variable.cells_of(values, corpus.preparation->reading);
    for (size_t row = 0; row < rows.size(); ++row) sums[cells[row]] += weights[row];
    sums = sums.subspan(variable.cells());
    if (!has_moments(variable)) continue;
    const auto [low, high] = variable.range.value_or(ValueRange());
    for (size_t row = 0; row < rows.size(); ++row) {
      if (std::isnan(values[row])) continue;
      const double place = std::clamp(2 * (values[row] - low) / (high - low) - 1, -1.0, 1.0);
      sums[0] += weights[row] * place;
      sums[1] += weights[row] * (1 - place * place);
    }
    sums = sums.subspan(2);
  }
  return {{schema().front().name, to_array(noise_.in_steps(tensor_of(all) / length_, entropy))}};
}

void NoisySums::add_to(CohortTable& table, const std::string& name, const Arrays& total, int64_t sites) const {
  CohortTable::Noise& all = table.noise ? *table.noise : table.noise.emplace(CohortTable::Noise{Numbers(size_)});
  Numbers sums;
  for (const int64_t steps : total.at(schema().front().name).values<int64_t>())
    sums.push_back(static_cast<double>(steps) * noise_.step() * length_);
  const double deviation = noise_.deviation(sites) * length_;
  table.contents.filters.clear();
  table.sites.emplace_back(summary_of(contents_, sums, deviation)).name = name;
  std::ranges::transform(all.sums, sums, all.sums.begin(), std::plus{});
  all.deviation = std::hypot(all.deviation, deviation);
  all.overall = summary_of(contents_, all.sums, all.deviation);
  all.overall.name = "overall";
  all.note = fmt::format(
      "With ε = {} at δ = {} for each {}, every count has noise: a standard deviation of {:.0f} overall{}. So counts "
      "do not add up, and a mean is hidden where the noise would swamp it or the dictionary has no range.{}",
      config_[options::kEpsilon], config_[options::kDelta], privacy_unit(config_), all.deviation,
      table.sites.size() > 1 ? fmt::format(", and about {:.0f} in another column", deviation) : "",
      privacy_unit(config_) == "group" ? " Each group counts once." : "");
}

}  // namespace medley::description
