#include "task/performance/analysis.h"

#include <cmath>
#include <functional>

#include "core/statistics.h"

namespace medley {
namespace {

Scored chosen_samples(const Scored& all, const std::function<bool(int64_t)>& keep) {
  Rows rows;
  Scored some;
  for (int64_t row = 0; row < all.size(); ++row) {
    if (!keep(row)) continue;
    rows.push_back(row);
    if (!all.subgroups.empty()) some.subgroups.push_back(all.subgroups[row]);
  }
  const Tensor places = to_host_tensor(Array::from(rows));
  some.scores = all.scores.index_select(0, places);
  some.targets = all.targets.index_select(0, places);
  return some;
}

}  // namespace

Scored Scored::by(const Tensor& scores, const View& data, const Target& target) {
  Scored all{.scores = scores.to(at::kCPU, at::kDouble)};
  if (data.task() == TaskKind::kClassification) {
    const int64_t positive = target.positive.value_or(1);
    const Tensor others = all.scores.clone();
    others.select(1, positive).fill_(-std::numeric_limits<double>::infinity());
    // A class that is never predicted has a score of −∞, and its log odds are still a prediction.
    all.scores = (all.scores.narrow(1, positive, 1) - others.logsumexp(1, true)).clamp(-1e3, 1e3);
    all.targets = to_host_tensor(Array::from(data.labels())).eq(positive).to(at::kDouble).unsqueeze(1);
  } else {
    all.targets = to_host_tensor(data.targets());
  }
  const std::vector<Subgroups>& subgroups = ViewParts::dataset(data)->subgroups;
  for (const int64_t row : subgroups.empty() ? Rows() : ViewParts::rows(data)) all.subgroups.push_back(subgroups[row]);
  const Array finite = to_array(all.scores.isfinite().all(1));
  return chosen_samples(all, [&](int64_t row) { return finite.values<bool>()[row]; });
}

Scored Scored::in_subgroup(size_t subgroup) const {
  return chosen_samples(*this, [&](int64_t row) { return !subgroups.empty() && subgroups[row][subgroup]; });
}

Numbers Analysis::sums_by_subgroup(const Scored& test, Sum settings, size_t subgroups) const {
  Numbers all = sums(test, settings);
  for (size_t subgroup = 0; subgroup < subgroups; ++subgroup)
    std::ranges::copy(sums(test.in_subgroup(subgroup), settings), std::back_inserter(all));
  return all;
}

Performance Analysis::performance(Sum total, Sum settings, const Names& subgroups) const {
  const int64_t size = sizes().sums;
  Performance found{.notes = notes(total.first(size), settings), .rows = rows(total.first(size), settings, true)};
  for (size_t subgroup = 0; subgroup < subgroups.size(); ++subgroup) {
    for (PerformanceRow row : rows(total.subspan((subgroup + 1) * size, size), settings, false)) {
      row.scope = PerformanceRow::kSubgroup;
      row.name = subgroups[subgroup];
      found.rows.push_back(std::move(row));
    }
  }
  return found;
}

void Analysis::add_site(const std::string& name, Sum own, Sum settings, Performance& performance) const {
  for (PerformanceRow row : rows(own.first(sizes().sums), settings, false)) {
    row.scope = PerformanceRow::kSite;
    row.name = name;
    if (row.samples > 0) performance.rows.push_back(std::move(row));
  }
}

std::unique_ptr<Analysis> analysis_for(TaskKind task, const Target& target, const Numbers& thresholds) {
  switch (task) {
    case TaskKind::kMultilabel:
      return risk_analysis(target.names, thresholds);
    case TaskKind::kRegression:
      return residual_analysis(target);
    case TaskKind::kSurvival:
      return survival_analysis(target);
    default:
      return target.positive ? risk_analysis({target.names.at(*target.positive)}, thresholds) : nullptr;
  }
}

Interval normal_interval(double value, double error, double least, double most) {
  return {value, std::max(value - kNormal95 * error, least), std::min(value + kNormal95 * error, most), error};
}

Interval mean_interval(double sum, double squares, double samples, double least) {
  if (samples < 2) return {sum / samples};
  const double variance = std::max(squares - sum * sum / samples, 0.0) / (samples - 1);
  return normal_interval(sum / samples, std::sqrt(variance / samples), least);
}

int64_t bin_of(double value, double low, double high, int64_t bins) {
  const auto count = static_cast<double>(bins);
  return static_cast<int64_t>(std::clamp(std::floor((value - low) / (high - low) * count), 0.0, count - 1));
}

}  // namespace medley
