#include "audit/roc.h"

#include <algorithm>

#include "core/statistics.h"
#include "data/dataset.h"

namespace medley::audit {
namespace {

double auc_of(const Scored& scored) {
  std::vector<std::pair<double, bool>> all;
  all.reserve(scored.positives.size() + scored.negatives.size());
  for (const double score : scored.positives) all.emplace_back(score, true);
  for (const double score : scored.negatives) all.emplace_back(score, false);
  return area_under_curve(std::move(all)).value_or(0.5);
}

std::vector<double> resampled(const std::vector<double>& scores, Stream& stream) {
  std::vector<double> drawn(scores.size());
  for (double& score : drawn) score = scores[stream.below(std::ssize(scores))];
  return drawn;
}

Json with_interval(const Scored& scored, Stream stream, double (*figure)(const Scored&)) {
  constexpr size_t kDraws = 200;
  constexpr size_t kTail = kDraws / 40;
  std::vector<double> values(kDraws);
  for (double& value : values)
    value = figure({resampled(scored.positives, stream), resampled(scored.negatives, stream)});
  std::ranges::sort(values);
  return {{"value", figure(scored)}, {"low", values[kTail - 1]}, {"high", values[kDraws - kTail]}};
}

}  // namespace

void Scored::add(const Scored& more) {
  positives.insert(positives.end(), more.positives.begin(), more.positives.end());
  negatives.insert(negatives.end(), more.negatives.begin(), more.negatives.end());
}

double true_positive_rate(Scored scored, double false_positive_rate) {
  const auto threshold = scored.negatives.begin() + part_of(std::ssize(scored.negatives), false_positive_rate);
  std::ranges::nth_element(scored.negatives, threshold, std::greater{});
  const auto above = std::ranges::count_if(scored.positives, [&](double score) { return score > *threshold; });
  return static_cast<double>(above) / static_cast<double>(scored.positives.size());
}

Json roc_figures(const Scored& scored, Stream stream) {
  if (scored.positives.empty() || scored.negatives.empty()) return nullptr;
  return {{"auc", with_interval(scored, stream, auc_of)},
          {"tpr", with_interval(scored, stream, [](const Scored& some) { return true_positive_rate(some, 0.01); })}};
}

}  // namespace medley::audit
