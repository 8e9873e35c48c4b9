#include "study/description/suppression.h"

#include <cmath>
#include <numeric>

#include "data/fitting/moments.h"

namespace medley::description {
namespace {

constexpr const char* kRanges = "counts";         // each count's two ends
constexpr const char* kMomentsField = "moments";  // for each variable: whether it has any, and then their members

bool is_small(int64_t count, int64_t least) { return count > 0 && count < least; }

Count alone(int64_t count, int64_t least) { return is_small(count, least) ? Count{1, least - 1} : Count{count, count}; }

// An exact mean of whole numbers would give its hidden denominator away.
Moments blurred(Moments moments, int64_t rows) {
  if (moments.deviation == 0) return moments;
  const auto coarsest = static_cast<int>(-std::floor(std::log10(moments.deviation / static_cast<double>(rows))));
  const int decimals = std::min(moments.decimals(), coarsest);
  const double scale = std::pow(10, decimals);
  return {std::round(moments.mean * scale) / scale, std::round(moments.deviation * scale) / scale, decimals};
}

std::optional<Moments> pooled_moments(const std::vector<Summary>& sites, size_t variable) {
  double rows = 0;
  double mean = 0;
  double squares = 0;
  for (const Summary& site : sites) {
    const auto& [cells, moments, shortfall] = site.variables[variable];
    const double own = cells[cells.size() - 2].middle();
    if (!moments) continue;
    const double distance = moments->mean - mean;
    squares += (own - 1) * moments->deviation * moments->deviation + distance * distance * rows * own / (rows + own);
    rows += own;
    mean += distance * own / rows;
  }
  return rows < 2 ? std::nullopt : std::optional(Moments{mean, std::sqrt(squares / (rows - 1))});
}

}  // namespace

int Moments::decimals() const {
  return std::min(rounded_to, deviation > 0 ? std::max(1, 1 - static_cast<int>(std::floor(std::log10(deviation)))) : 0);
}

std::vector<Count> suppressed(std::span<const int64_t> cells, int64_t least) {
  std::vector<Count> shown;
  int64_t small = 0;
  int64_t in_small = 0;
  for (const int64_t count : cells) {
    shown.push_back(alone(count, least));
    small += is_small(count, least) ? 1 : 0;
    in_small += is_small(count, least) ? count : 0;
  }
  if (small == 0) return shown;
  // The first cell that can take up the slack does. A choice by size would depend on the small counts.
  const auto other = std::ranges::find_if(cells, [&](int64_t count) { return count >= least; });
  if (other != cells.end() && *other + in_small - small * (least - 1) >= least) {
    shown[other - cells.begin()] = {*other + in_small - small * (least - 1), *other + in_small - small};
    return shown;
  }
  shown.assign(cells.size(), {0, std::max(std::reduce(cells.begin(), cells.end()), least - 1)});
  return shown;
}

Summary Summary::of(const Contents& contents, const Arrays& sums, int64_t least) {
  // Below 3, the only small count would be 1, and so no secret.
  if (least == 2) least = 3;
  const std::span<const int64_t> rows = sums.at(kRowCounts).values<int64_t>();
  Summary summary{.rows = alone(rows[0], least)};
  for (const int64_t removed : rows.subspan(1)) summary.removed.push_back(alone(removed, least));
  InputFit fit{.mean = Numbers(contents.amounts()), .deviation = Numbers(contents.amounts())};
  scale_by(sums, fit);
  std::span<const int64_t> cells = sums.at(kCellCounts).values<int64_t>();
  size_t amounts = 0;
  for (const Variable& variable : contents.variables) {
    OfVariable& shown = summary.variables.emplace_back(suppressed(cells.first(variable.cells()), least));
    const int64_t present = cells[variable.cells() - 2];
    cells = cells.subspan(variable.cells());
    if (!variable.amount) continue;
    const size_t amount = amounts++;
    const Count told = shown.cells.front();
    // The mean of a column that nearly always has one value would count the others.
    if (told.low < std::max<int64_t>(least, 2) || is_small(sums.at(kUncommon).values<int64_t>()[amount], least))
      continue;
    const Moments exact{fit.mean[amount], fit.deviation[amount] * std::sqrt(static_cast<double>(present) /
                                                                            static_cast<double>(present - 1))};
    shown.moments = told.is_exact() ? exact : blurred(exact, told.low);
  }
  return summary;
}

Summary Summary::over(const std::vector<Summary>& sites) {
  Summary all = sites.front();
  all.name = "overall";
  if (sites.size() == 1) return all;
  for (const Summary& site : std::span(sites).subspan(1)) {
    all.rows = all.rows + site.rows;
    std::ranges::transform(all.removed, site.removed, all.removed.begin(), std::plus{});
    for (size_t i = 0; i < all.variables.size(); ++i)
      std::ranges::transform(all.variables[i].cells, site.variables[i].cells, all.variables[i].cells.begin(),
                             std::plus{});
  }
  for (size_t i = 0; i < all.variables.size(); ++i) {
    all.variables[i].moments = pooled_moments(sites, i);
    for (const Summary& site : sites) {
      using Shortfall = OfVariable::Shortfall;
      const Count& present = site.variables[i].cells.front();
      if (present.high == 0) continue;
      const Shortfall own = present.is_exact() ? Shortfall::kNone : Shortfall::kRounded;
      all.variables[i].shortfall =
          std::max(all.variables[i].shortfall, site.variables[i].moments ? own : Shortfall::kSitesLeftOut);
    }
  }
  return all;
}

Schema Summary::schema(const Contents& contents) {
  int64_t counts = 1 + std::ssize(contents.filters);
  for (const Variable& variable : contents.variables) counts += static_cast<int64_t>(variable.cells());
  return {{kRanges, Content::kCounts, DType::kInt64, {counts, 2}},
          {kMomentsField, Content::kMetrics, DType::kFloat64, {std::ssize(contents.variables), 4}}};
}

Arrays Summary::fields() const {
  Rows ends{rows.low, rows.high};
  const auto add = [&](const Count& count) { ends.insert(ends.end(), {count.low, count.high}); };
  std::ranges::for_each(removed, add);
  Numbers figures;
  for (const auto& [cells, moments, shortfall] : variables) {
    std::ranges::for_each(cells, add);
    const Moments own = moments.value_or(Moments());
    figures.insert(figures.end(), {moments ? 1.0 : 0.0, own.mean, own.deviation, static_cast<double>(own.rounded_to)});
  }
  return {{kRanges, Array::from(ends, {std::ssize(ends) / 2, 2})},
          {kMomentsField, Array::from(figures, {std::ssize(variables), 4})}};
}

Summary Summary::from(const Contents& contents, const Arrays& fields) {
  constexpr int64_t kMostRows = int64_t{1} << 40U;
  const int64_t* end = fields.at(kRanges).values<int64_t>().data();
  const auto next = [&] {
    const Count count{end[0], end[1]};
    end += 2;
    if (count.low < 0 || count.low > count.high || count.high > kMostRows)
      throw InputError("its description has a count that cannot be true");
    return count;
  };
  Summary summary{.rows = next(), .removed = std::vector<Count>(contents.filters.size())};
  std::ranges::generate(summary.removed, next);
  const double* figures = fields.at(kMomentsField).values<double>().data();
  for (const Variable& variable : contents.variables) {
    OfVariable& shown = summary.variables.emplace_back(std::vector<Count>(variable.cells()));
    std::ranges::generate(shown.cells, next);
    if (variable.amount && figures[0] != 0 && shown.cells.front().low > 0)
      shown.moments = {figures[1], std::abs(figures[2]),
                       static_cast<int>(std::clamp<double>(figures[3], -Moments::kExact, Moments::kExact))};
    figures += 4;
  }
  return summary;
}

}  // namespace medley::description
