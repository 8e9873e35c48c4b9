// The survey under noise: histograms, to which no patient adds more than a length of 1, in place of exact sums.
#pragma once

#include "core/schema.h"
#include "data/dataset.h"
#include "data/dictionary/dictionary.h"
#include "data/reading.h"

namespace medley {

/// Its layout follows from the settings alone, so it is the same at every site.
class SurveyHistograms {
 public:
  /// They stand for a survey with the shapes of `like`. The reading must have its columns settled.
  SurveyHistograms(Arrays like, const Reading& reading);

  int64_t size() const { return size_; }
  /// float64 [size()], of some raw rows with a weight each.
  Array of(const View& raw, const Numbers& weights) const;
  /// The survey that a total suggests, given the deviation of its noise. What the noise could explain is left out.
  Arrays survey(std::span<const double> total, double noise) const;

 private:
  struct Histogram {
    enum class Of : uint8_t { kNumber, kTarget, kCategory, kWords };

    Of of;
    int64_t column = 0;
    std::optional<ValueRange> range;  // Without one, the bins grow with their distance from 0.
    int64_t first = 0;
    int64_t bins = 0;  // A number's last is for missing values.

    int64_t bin_of(double value) const;
    ValueRange edges_of(int64_t bin) const;
  };

  void add_row(const Dataset& raw, int64_t row, double weight, std::span<double> sums) const;
  static void add_scale(const Histogram& histogram, std::span<const int64_t> counts, const Arrays& survey);

  Arrays like_;
  int64_t numbers_ = 0;
  std::vector<Histogram> histograms_;
  std::map<int64_t, std::vector<int64_t>> listed_;  // The categories of the columns that the dictionary lists them for.
  int64_t size_ = 0;
};

/// For such a survey: a warning if the noise has hidden all values of some columns, which are then not used.
std::optional<std::string> hidden_columns_warning(const Arrays& survey, const Reading& reading);

}  // namespace medley
