#include "data/fitting/encoding.h"

#include <cmath>

#include "core/threads/run_context.h"
#include "data/fitting/terms.h"
#include "data/sources/raw_samples.h"
#include "data/tables/table_samples.h"
#include "formats/tables/cells.h"
#include "medley/errors.h"

namespace medley {
namespace {

// A missing value becomes the mean. A column that never varied in training has taught nothing, and stays at 0.
float standardised(double value, const InputFit& fit, size_t column) {
  constexpr double kFarthest = 1e30;
  if (std::isnan(value) || fit.deviation[column] == 0) return 0;
  return static_cast<float>(std::clamp((value - fit.mean[column]) / fit.deviation[column], -kFarthest, kFarthest));
}

void encode_row(std::span<const double> raw, const InputFit& fit, float* out) {
  const float* inputs = out;
  for (size_t i = 0; i < fit.mean.size(); ++i) *out++ = standardised(raw[i], fit, i);
  for (const int64_t column : fit.gaps) *out++ = std::isnan(raw[column]) ? 1 : 0;
  for (size_t i = 0; i < fit.categories.size(); ++i) {
    const int64_t own = bucket_of(raw[fit.mean.size() + i], fit.categories[i].hash);
    for (const int64_t bucket : fit.categories[i].buckets) *out++ = bucket == own ? 1 : 0;
  }
  for (const auto& [a, b] : fit.products) *out++ = std::clamp(inputs[a] * inputs[b], -1e30F, 1e30F);
}

template <class T>
void encode_window(std::span<const T> raw, const InputFit& fit, float* out) {
  const size_t time = raw.size() / fit.mean.size();
  for (size_t channel = 0; channel < fit.mean.size(); ++channel) {
    for (const T value : raw.subspan(channel * time, time)) *out++ = standardised(value, fit, channel);
  }
}

// The token of each raw value.
std::vector<float> tokens_under(const InputFit& fit) {
  std::vector<float> tokens(kWordBuckets + 1, kUnknownToken);
  tokens[0] = kPadding;
  for (size_t i = 0; i < fit.words.size(); ++i) tokens[fit.words[i] + 1] = static_cast<float>(kFirstWord + i);
  return tokens;
}

}  // namespace

int64_t bucket_of(double value, int64_t hash) {
  if (hash == InputFit::Categories::kWholeValue) return static_cast<int64_t>(value);
  return static_cast<int64_t>(static_cast<uint64_t>(value) >> static_cast<uint64_t>(13 * hash)) % kCategoryBuckets;
}

size_t reference_level(const InputFit::Categories& categories) {
  const int64_t missing = bucket_of(static_cast<double>(hash_of("")), categories.hash);
  return categories.buckets.size() > 1 && categories.buckets.front() == missing ? 1 : 0;
}

Shape encoded_shape(const Dataset& raw, const InputFit& fit) {
  Shape shape = raw.sample_shape();
  if (raw.modality == Modality::kText) return {shape[0] + 1};
  if (std::cmp_not_equal(shape[0], fit.mean.size() + fit.categories.size())) {
    throw InputError("the data has {} {}, and the training data had {}", shape[0],
                     raw.modality == Modality::kTable ? "columns" : "channels",
                     fit.mean.size() + fit.categories.size());
  }
  if (raw.modality == Modality::kSensor) return shape;
  shape[0] = fit.plain_inputs() + std::ssize(fit.products);
  if (shape[0] == 0) throw InputError("no value of any column comes twice in the training rows");
  return shape;
}

Dataset encoded(const Dataset& raw, const std::function<const InputFit&(int64_t row)>& fit_of) {
  Shape shape = encoded_shape(raw, fit_of(0));
  const int64_t width = count_of(shape);
  const int64_t raw_width = count_of(raw.sample_shape());
  shape.insert(shape.begin(), raw.size());
  check_size(shape, DType::kFloat32, "the data");
  Dataset data = raw;
  data.samples = Array(DType::kFloat32, shape);
  data.interactions = interactions_of(fit_of(0));
  int64_t column = std::ssize(fit_of(0).mean) + std::ssize(fit_of(0).gaps);
  for (const InputFit::Categories& categories : fit_of(0).categories) {
    if (!categories.buckets.empty())
      data.reference_columns.push_back(column + static_cast<int64_t>(reference_level(categories)));
    column += std::ssize(categories.buckets);
  }
  std::vector<float> tokens;
  if (raw.modality == Modality::kText) {
    tokens = tokens_under(fit_of(0));
    data.vocabulary = int64_t{kFirstWord} + std::ssize(fit_of(0).words);
  }
  for (int64_t row = 0; row < raw.size(); ++row) {
    check_stop();
    float* out = &data.samples.values<float>()[row * width];
    if (raw.samples.dtype() == DType::kFloat64) {
      const auto encode = raw.modality == Modality::kTable ? encode_row : encode_window<double>;
      encode(raw.samples.values<double>().subspan(row * raw_width, raw_width), fit_of(row), out);
      continue;
    }
    const std::span<const float> values = raw.samples.values<float>().subspan(row * raw_width, raw_width);
    if (raw.modality == Modality::kSensor) {
      encode_window(values, fit_of(row), out);
    } else {
      *out = kStartToken;
      std::ranges::transform(values, out + 1, [&](float value) { return tokens[static_cast<size_t>(value)]; });
    }
  }
  return data;
}

}  // namespace medley
