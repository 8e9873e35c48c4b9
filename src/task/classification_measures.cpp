#include "task/classification_measures.h"

#include <algorithm>
#include <cmath>

#include "core/statistics.h"

namespace medley {
namespace {

std::optional<double> ratio(double part, double whole) {
  return whole > 0 ? std::optional(part / whole) : std::nullopt;
}

struct OfClass {
  double samples = 0;
  double predicted = 0;
  double correct = 0;
};

}  // namespace

Tally Tally::from(const Statistics& statistics) {
  Tally tally{.confusion = statistics.counts};
  if (statistics.sums.empty()) return tally;
  auto sum = statistics.sums.begin();
  tally.auc_sum = *sum++;
  tally.auc_samples = *sum++;
  for (Bin& bin : tally.bins) bin = {*sum++, *sum++, *sum++};
  return tally;
}

Statistics Tally::statistics() const {
  Statistics all{.sums = {auc_sum, auc_samples}, .counts = confusion};
  for (const Bin& bin : bins) all.sums.insert(all.sums.end(), {bin.samples, bin.confidence, bin.correct});
  return all;
}

void Tally::add_confidence(double confidence, bool correct) {
  Bin& bin = bins[std::clamp<int64_t>(static_cast<int64_t>(confidence * kBins), 0, kBins - 1)];
  bin.samples += 1;
  bin.confidence += confidence;
  bin.correct += correct ? 1 : 0;
}

Measures Measures::of(const Tally& tally, std::optional<int64_t> positive) {
  std::map<int64_t, OfClass> by_class;
  double samples = 0;
  for (const auto& [pair, number] : tally.confusion) {
    const auto count = static_cast<double>(number);
    samples += count;
    by_class[pair.first].samples += count;
    if (pair.second >= 0) by_class[pair.second].predicted += count;
    if (pair.first == pair.second) by_class[pair.first].correct += count;
  }
  std::vector<std::optional<double>> recalls;
  std::vector<std::optional<double>> f1s;
  std::vector<std::optional<double>> specificities;
  for (const auto& [label, own] : by_class) {
    recalls.push_back(ratio(own.correct, own.samples));
    f1s.push_back(ratio(2 * own.correct, own.samples + own.predicted));
    const double others = samples - own.samples;
    if (own.samples > 0) specificities.push_back(ratio(others - own.predicted + own.correct, others));
  }
  double gaps = 0;
  double binned = 0;
  for (const Tally::Bin& bin : tally.bins) {
    gaps += std::abs(bin.confidence - bin.correct);
    binned += bin.samples;
  }
  const OfClass chosen = positive ? by_class[*positive] : OfClass();
  // A sample that could not be scored is no true negative.
  double negatives = 0;
  for (const auto& [pair, number] : tally.confusion) {
    if (pair.first != positive && pair.second != positive && pair.second >= 0) negatives += static_cast<double>(number);
  }
  return {.balanced_accuracy = mean_of(recalls),
          .macro_f1 = mean_of(f1s),
          .auc = ratio(tally.auc_sum, tally.auc_samples),
          .sensitivity = positive ? ratio(chosen.correct, chosen.samples) : mean_of(recalls),
          .specificity = positive ? ratio(negatives, samples - chosen.samples) : mean_of(specificities),
          .calibration_error = ratio(gaps, binned)};
}

}  // namespace medley
