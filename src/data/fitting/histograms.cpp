#include "data/fitting/histograms.h"

#include <cmath>
#include <numbers>
#include <numeric>
#include <set>

#include "core/text.h"
#include "data/fitting/categories.h"
#include "data/fitting/encoding.h"
#include "data/fitting/fitting.h"
#include "data/fitting/moments.h"
#include "data/tables/spellings.h"
#include "data/tables/table_samples.h"
#include "formats/tables/cells.h"

namespace medley {
namespace {

constexpr int64_t kBinsInRange = 16;
// Half an octave each, from 2⁻²⁴ to 2⁴⁰ on either side of a bin for 0.
constexpr int64_t kBinsBesideZero = 128;
constexpr double kLeastExponent = -24;

const Dictionary::Entry* entry_of(const Reading& reading, const std::optional<Names>& names, int64_t column) {
  return reading.dictionary && names && column < std::ssize(*names) ? reading.dictionary->find((*names)[column])
                                                                    : nullptr;
}

std::optional<ValueRange> range_in(const Dictionary::Entry* entry) {
  if (entry == nullptr) return std::nullopt;
  if (entry->type == ColumnType::kBinary) return ValueRange{0, 1};
  return entry->range && entry->range->low < entry->range->high && std::isfinite(entry->range->high - entry->range->low)
             ? entry->range
             : std::nullopt;
}

std::vector<int64_t> categories_of(const Dictionary::Entry* entry, const Reading& reading) {
  if (entry == nullptr) return {};
  std::vector<int64_t> values;
  for (const std::string& name : entry->type == ColumnType::kBinary ? Names{"0", "1"} : entry->categories)
    values.push_back(static_cast<int64_t>(hash_of(Spellings(reading).category_key(name))));
  if (!values.empty()) values.push_back(static_cast<int64_t>(hash_of("")));
  return values;
}

double value_at(const Array& array, int64_t at) {
  return array.dtype() == DType::kFloat64 ? array.values<double>()[at] : array.values<float>()[at];
}

// Noise alone is unlikely to reach this in any of the bins.
double threshold_for(int64_t bins, double noise) {
  return noise * std::sqrt(2 * std::log(20 * static_cast<double>(bins)));
}

}  // namespace

int64_t SurveyHistograms::Histogram::bin_of(double value) const {
  if (of == Of::kCategory) return bucket_of(value, 0);
  if (std::isnan(value)) return bins - 1;
  if (range) {
    const double place = (value - range->low) / (range->high - range->low) * kBinsInRange;
    return static_cast<int64_t>(std::clamp<double>(place, 0, kBinsInRange - 1));
  }
  const auto step = static_cast<int64_t>(
      std::clamp<double>(2 * (std::log2(std::abs(value)) - kLeastExponent) + 1, 0, kBinsBesideZero));
  return kBinsBesideZero + (value < 0 ? -step : step);
}

ValueRange SurveyHistograms::Histogram::edges_of(int64_t bin) const {
  if (range) {
    const double width = (range->high - range->low) / kBinsInRange;
    return {range->low + width * static_cast<double>(bin), range->low + width * static_cast<double>(bin + 1)};
  }
  const auto step = static_cast<double>(std::abs(bin - kBinsBesideZero));
  const double near = step == 0 ? 0 : std::exp2(kLeastExponent + (step - 1) / 2);
  const double far = near * std::numbers::sqrt2;
  return bin < kBinsBesideZero ? ValueRange{-far, -near} : ValueRange{near, far};
}

SurveyHistograms::SurveyHistograms(Arrays like, const Reading& reading) : like_(std::move(like)) {
  using Of = Histogram::Of;
  const auto rows_of = [&](const std::string& field) { return like_.contains(field) ? like_.at(field).shape()[0] : 0; };
  const auto add = [&](Of of, int64_t column, int64_t bins, std::optional<ValueRange> range = {}) {
    histograms_.push_back({of, column, range, std::exchange(size_, size_ + bins), bins});
  };
  const auto add_number = [&](Of of, int64_t column, std::optional<ValueRange> range) {
    add(of, column, (range ? kBinsInRange : 2 * kBinsBesideZero + 1) + 1, range);
  };
  numbers_ = std::max(rows_of("present"), rows_of("missing"));
  for (int64_t column = 0; column < numbers_; ++column)
    add_number(Of::kNumber, column, range_in(entry_of(reading, reading.numeric, column)));
  if (!target_moments(like_).empty()) add_number(Of::kTarget, 0, range_in(entry_of(reading, Names{reading.label}, 0)));
  for (int64_t column = 0; column < rows_of("categories"); ++column) {
    listed_[column] = categories_of(entry_of(reading, reading.categorical, column), reading);
    if (listed_[column].empty()) add(Of::kCategory, column, kCategoryBuckets);
  }
  if (rows_of("words") > 0) add(Of::kWords, 0, kWordBuckets);
  size_ = std::max<int64_t>(size_, 1);
}

void SurveyHistograms::add_row(const Dataset& raw, int64_t row, double weight, std::span<double> sums) const {
  using Of = Histogram::Of;
  const int64_t width = count_of(raw.sample_shape());
  for (const Histogram& histogram : histograms_) {
    const std::span<double> bins = sums.subspan(histogram.first, histogram.bins);
    if (histogram.of == Of::kTarget) {
      bins[histogram.bin_of(raw.targets.values<double>()[row])] += weight;
    } else if (histogram.of == Of::kWords) {
      const std::span<const float> text = raw.samples.values<float>().subspan(row * width, width);
      std::set<float> words(text.begin(), text.end());
      words.erase(0);
      for (const float word : words) bins[static_cast<size_t>(word) - 1] += weight / std::sqrt(words.size());
    } else {
      const int64_t readings = width / raw.sample_shape()[0];
      const int64_t first =
          row * width + (histogram.column + (histogram.of == Of::kCategory ? numbers_ : 0)) * readings;
      for (int64_t at = first; at < first + readings; ++at)
        bins[histogram.bin_of(value_at(raw.samples, at))] += weight / static_cast<double>(readings);
    }
  }
}

Array SurveyHistograms::of(const View& raw, const Numbers& weights) const {
  Numbers sums(size_);
  for (int64_t i = 0; i < raw.size(); ++i)
    add_row(*ViewParts::dataset(raw), ViewParts::rows(raw)[i], weights[i] / std::sqrt(histograms_.size()), sums);
  return Array::from(sums);
}

// A column of which nothing stands out from the noise is scaled by its range. Without one it is not used.
void SurveyHistograms::add_scale(const Histogram& histogram, std::span<const int64_t> counts, const Arrays& survey) {
  const bool is_target = histogram.of == Histogram::Of::kTarget;
  if (!is_target && survey.contains("missing"))
    survey.at("missing").values<int64_t>()[histogram.column] = counts.back();
  const Arrays moments = is_target ? target_moments(survey) : survey;
  if (!moments.contains("sums")) return;
  const auto add = [&](int64_t count, const ValueRange& within) {
    add_moments(histogram.column, count, std::midpoint(within.low, within.high),
                (within.high - within.low) / std::sqrt(12.0), moments);
  };
  for (int64_t bin = 0; bin + 1 < histogram.bins; ++bin) add(counts[bin], histogram.edges_of(bin));
  if (moments.at("present").values<int64_t>()[histogram.column] > 0) return;
  if (is_target && !histogram.range) {
    throw InputError(
        "the noise hides the size of the target's values. Give it a range in data.dictionary, or raise "
        "privacy.epsilon");
  }
  if (histogram.range) add(1, *histogram.range);
}

Arrays SurveyHistograms::survey(std::span<const double> total, double noise) const {
  constexpr int64_t kEnoughToKeep = 2;  // commonest() leaves out what came once.
  constexpr double kMostRows = 0x1p32;
  Arrays survey;
  for (const auto& [name, array] : like_)
    std::ranges::fill((survey[name] = Array(array.dtype(), array.shape())).bytes(), std::byte{0});
  for (const Histogram& histogram : histograms_) {
    std::vector<int64_t> counts;
    for (const double value : total.subspan(histogram.first, histogram.bins)) {
      const double rows = std::clamp<double>(value * std::sqrt(histograms_.size()), kEnoughToKeep, kMostRows);
      counts.push_back(value > threshold_for(histogram.bins, noise) ? std::llround(rows) : 0);
    }
    if (histogram.of == Histogram::Of::kWords) {
      std::ranges::copy(counts, survey.at("words").values<int64_t>().begin());
    } else if (histogram.of == Histogram::Of::kCategory) {
      std::ranges::copy(counts, survey.at("categories").values<int64_t>().begin() +
                                    histogram.column * kCategoryHashes * kCategoryBuckets);
    } else {
      add_scale(histogram, counts, survey);
    }
  }
  for (const auto& [column, values] : listed_) {
    int64_t rank = std::ssize(values);
    for (const int64_t value : values) add_category(column, value, kEnoughToKeep + rank--, survey);
  }
  return survey;
}

std::optional<std::string> hidden_columns_warning(const Arrays& survey, const Reading& reading) {
  Names hidden;
  for (const auto& [field, names] : {std::pair("present", reading.numeric), {"categories", reading.categorical}}) {
    if (!survey.contains(field)) continue;
    const Array& counts = survey.at(field);
    const int64_t each = counts.count() / counts.shape()[0];
    for (int64_t column = 0; column < counts.shape()[0]; ++column) {
      if (std::ranges::max(counts.values<int64_t>().subspan(column * each, each)) > 0) continue;
      hidden.push_back(names && column < std::ssize(*names) ? (*names)[column] : std::to_string(column));
    }
  }
  if (hidden.empty()) return std::nullopt;
  return fmt::format(
      "the survey's noise hides all values of {}, so the model cannot use them. Give their ranges or categories in "
      "data.dictionary, or raise privacy.epsilon",
      first_few(hidden));
}

}  // namespace medley
