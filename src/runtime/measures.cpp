#include "runtime/measures.h"

#include <algorithm>
#include <cmath>

#include "runtime/forgetting.h"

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

Tally& Tally::operator+=(const Tally& other) {
  for (const auto& [classes, count] : other.confusion) confusion[classes] += count;
  for (size_t i = 0; i < bins.size(); ++i) {
    bins[i].samples += other.bins[i].samples;
    bins[i].confidence += other.bins[i].confidence;
    bins[i].correct += other.bins[i].correct;
  }
  auc_sum += other.auc_sum;
  auc_samples += other.auc_samples;
  return *this;
}

void Tally::add_confidence(double confidence, bool correct) {
  Bin& bin = bins[std::clamp<int64_t>(static_cast<int64_t>(confidence * kBins), 0, kBins - 1)];
  bin.samples += 1;
  bin.confidence += confidence;
  bin.correct += correct ? 1 : 0;
}

std::optional<double> area_under_curve(std::vector<std::pair<double, bool>> scored) {
  std::ranges::sort(scored);
  double positives = 0;
  double negatives = 0;
  double wins = 0;
  for (auto first = scored.begin(); first != scored.end();) {
    const auto end = std::find_if(first, scored.end(), [&](const auto& other) { return other.first > first->first; });
    const auto tied = static_cast<double>(std::count_if(first, end, [](const auto& sample) { return sample.second; }));
    const double against = static_cast<double>(end - first) - tied;
    wins += tied * (negatives + against / 2);
    positives += tied;
    negatives += against;
    first = end;
  }
  return ratio(wins, positives * negatives);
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
