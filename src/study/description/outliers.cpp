#include "study/description/outliers.h"

#include <cmath>
#include <numeric>

namespace medley::description {
namespace {

constexpr double kFewestRows = 20;

// For each site, a figure or nothing.
using BySite = std::vector<std::optional<double>>;

// With an odd site among them, the median is still one of the ordinary sites' figures: of two, the nearer to `own`.
class Medians {
 public:
  explicit Medians(const BySite& figures) {
    for (const std::optional<double>& figure : figures) {
      if (figure) sorted_.push_back(*figure);
    }
    std::ranges::sort(sorted_);
  }

  bool has_others() const { return sorted_.size() > 1; }
  double of_others(double own) const {
    const auto place = static_cast<size_t>(std::ranges::lower_bound(sorted_, own) - sorted_.begin());
    const auto other = [&](size_t rank) { return sorted_[rank < place ? rank : rank + 1]; };
    const double lower = other((sorted_.size() - 2) / 2);
    const double upper = other((sorted_.size() - 1) / 2);
    return std::abs(lower - own) < std::abs(upper - own) ? lower : upper;
  }

 private:
  std::vector<double> sorted_;
};

std::optional<std::string> doubt_about(const Moments& own, const Moments& others) {
  constexpr double kLeastFactor = 1.8;  // Pounds are 2.2 to the kilogram.
  if (own.deviation == 0 && others.deviation > 0 && std::abs(own.mean - others.mean) > 2 * others.deviation)
    return fmt::format(
        "every value is {:.4g}, where the other sites' mean is about {:.4g}. Is that a code for a missing value?",
        own.mean, others.mean);
  const double distance = std::abs(own.mean - others.mean) / std::max(own.deviation, others.deviation);
  const double ratio = own.mean / others.mean;
  const double spread = own.deviation / others.deviation;
  const auto is_far = [](double factor, double least) { return factor > least || factor < 1 / least; };
  // A skewed column's mean is no more than a deviation or so from 0, in any unit.
  const bool scaled = ratio > 0 && is_far(ratio, kLeastFactor) && !is_far(spread / ratio, kLeastFactor) &&
                      (distance > 1 || is_far(ratio, 5));
  if (!scaled && !(distance > 2)) return std::nullopt;
  const std::string means =
      fmt::format("the mean is {:.4g}, where the other sites' is about {:.4g}", own.mean, others.mean);
  if (!scaled) return means + ". Is it in another unit or coding?";
  return fmt::format(
      "{}, and the spread differs alike. Is it in another unit? A factor of about {:.2g} would match them", means,
      1 / ratio);
}

void compare_amounts(const std::string& name, size_t variable, const std::vector<Summary>& sites, Names& found) {
  BySite means(sites.size());
  BySite deviations(sites.size());
  for (size_t site = 0; site < sites.size(); ++site) {
    const auto& [cells, moments, shortfall] = sites[site].variables[variable];
    if (!moments || cells.front().middle() < kFewestRows) continue;
    means[site] = moments->mean;
    deviations[site] = moments->deviation;
  }
  const Medians mean(means);
  const Medians deviation(deviations);
  for (size_t site = 0; site < sites.size() && mean.has_others(); ++site) {
    if (!means[site]) continue;
    const Moments own{means[site].value_or(0), deviations[site].value_or(0)};
    if (const auto doubt = doubt_about(own, {mean.of_others(own.mean), deviation.of_others(own.deviation)}))
      found.push_back(fmt::format("\"{}\" at {}: {}", name, sites[site].name, *doubt));
  }
}

void compare_levels(const Variable& about, size_t variable, const std::vector<Summary>& sites, Names& found) {
  constexpr double kLeastDifference = 0.5;
  const size_t levels = about.levels.size() + 1;  // with any other value
  std::vector<BySite> shares(levels, BySite(sites.size()));
  for (size_t site = 0; site < sites.size(); ++site) {
    const std::span<const Count> cells = std::span(sites[site].variables[variable].cells).first(levels);
    const Count known = std::reduce(cells.begin(), cells.end());
    for (size_t level = 0; level < levels && static_cast<double>(known.low) >= kFewestRows; ++level)
      shares[level][site] = cells[level].middle() / known.middle();
  }
  const std::vector<Medians> medians(shares.begin(), shares.end());
  for (size_t site = 0; site < sites.size() && medians.front().has_others(); ++site) {
    for (size_t level = 0; level < levels; ++level) {
      const double own = shares[level][site].value_or(0);
      if (own < kLeastDifference || own - medians[level].of_others(own) < kLeastDifference) continue;
      found.push_back(fmt::format(
          R"("{}" at {}: {:.0f}% have {}, where about {:.0f}% do at the other sites. Is it coded in another way?)",
          about.name, sites[site].name, 100 * own,
          level < about.levels.size() ? '"' + about.levels[level] + '"' : "a value that the dictionary lacks",
          100 * medians[level].of_others(own)));
    }
  }
}

}  // namespace

Names outlying_sites(const Contents& contents, const std::vector<Summary>& sites) {
  Names found;
  for (size_t i = 0; i < contents.variables.size(); ++i) {
    const Variable& variable = contents.variables[i];
    if (!variable.amount) {
      compare_levels(variable, i, sites, found);
    } else if (!variable.date) {
      compare_amounts(variable.name, i, sites, found);
    }
  }
  return found;
}

}  // namespace medley::description
