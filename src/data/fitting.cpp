#include "data/fitting.h"

#include <cmath>
#include <numeric>
#include <set>

#include "core/error.h"
#include "data/encoding.h"
#include "data/options.h"
#include "data/reading_options.h"
#include "data/table_samples.h"

namespace medley {
namespace {

using options::kScaling;

constexpr int64_t kMostCategories = 256;

// The raw samples' parts.
struct Layout {
  int64_t numbers = 0;  // columns, or channels
  int64_t categories = 0;
  Modality modality = Modality::kImage;
};

Layout layout_of(const Corpus& corpus) {
  if (!corpus.preparation || !corpus.preparation->raw || !corpus.preparation->fits.empty()) return {};
  const Dataset& data = *corpus.data;
  if (data.modality == Modality::kText) return {.modality = data.modality};
  const int64_t categories = std::ssize(corpus.preparation->reading.categorical.value_or(Names()));
  return {.numbers = data.sample_shape()[0] - categories, .categories = categories, .modality = data.modality};
}

struct Moments {
  std::vector<int64_t> present;
  std::vector<int64_t> missing;
  Numbers sums;
  Numbers squares;
};

template <class T>
void add_rows(const Dataset& data, const Rows& rows, Moments& moments) {
  const int64_t width = count_of(data.sample_shape());
  const int64_t each = width / data.sample_shape()[0];
  const std::span<const T> values = data.samples.values<T>();
  for (const int64_t row : rows) {
    for (int64_t column = 0; column < std::ssize(moments.sums); ++column) {
      for (const double value : values.subspan(row * width + column * each, each)) {
        ++(std::isnan(value) ? moments.missing : moments.present)[column];
        if (std::isnan(value)) continue;
        moments.sums[column] += value;
        moments.squares[column] += value * value;
      }
    }
  }
}

Moments moments_of(const Dataset& data, const Rows& rows, int64_t columns) {
  Moments moments{Rows(columns), Rows(columns), Numbers(columns), Numbers(columns)};
  (data.modality == Modality::kTable ? add_rows<double> : add_rows<float>)(data, rows, moments);
  return moments;
}

void scale_by(const Moments& moments, InputFit& fit) {
  constexpr double kRounding = 1e-14;  // what is left of a constant column's variance, as a part of its square
  for (size_t i = 0; i < moments.sums.size(); ++i) {
    const auto count = static_cast<double>(std::max<int64_t>(moments.present[i], 1));
    fit.mean[i] = moments.sums[i] / count;
    const double square = moments.squares[i] / count;
    const double variance = square - fit.mean[i] * fit.mean[i];
    fit.deviation[i] = variance > kRounding * square ? std::sqrt(variance) : 0;
  }
}

Array category_counts(const Dataset& data, const Rows& rows, const Layout& layout) {
  const Array counts(DType::kInt64, {layout.categories, kCategoryHashes, kCategoryBuckets});
  const std::span<int64_t> out = counts.values<int64_t>();
  std::ranges::fill(out, 0);
  const std::span<const double> values = data.samples.values<double>();
  for (const int64_t row : rows) {
    for (int64_t column = 0; column < layout.categories; ++column) {
      const double value = values[row * (layout.numbers + layout.categories) + layout.numbers + column];
      for (int64_t hash = 0; hash < kCategoryHashes; ++hash)
        ++out[(column * kCategoryHashes + hash) * kCategoryBuckets + bucket_of(value, hash)];
    }
  }
  return counts;
}

Array word_counts(const Dataset& data, const Rows& rows) {
  std::vector<int64_t> counts(kWordBuckets);
  const int64_t length = data.sample_shape()[0];
  for (const int64_t row : rows) {
    for (const float value : data.samples.values<float>().subspan(row * length, length)) {
      if (value > 0) ++counts[static_cast<size_t>(value) - 1];
    }
  }
  return Array::from(counts);
}

// The fullest buckets, fullest first. What came once is left out, so that training meets the unknown too.
std::vector<int64_t> commonest(std::span<const int64_t> counts, int64_t most) {
  std::vector<int64_t> buckets;
  for (int64_t bucket = 0; bucket < std::ssize(counts); ++bucket) {
    if (counts[bucket] >= 2) buckets.push_back(bucket);
  }
  std::ranges::stable_sort(buckets, std::greater{}, [&](int64_t bucket) { return counts[bucket]; });
  buckets.resize(std::min(most, std::ssize(buckets)));
  return buckets;
}

InputFit::Categories categories_in(std::span<const int64_t> counts) {
  const auto under = [&](int64_t hash) { return counts.subspan(hash * kCategoryBuckets, kCategoryBuckets); };
  int64_t best = 0;
  for (int64_t hash = 1; hash < kCategoryHashes; ++hash) {
    if (std::ranges::count(under(hash), 0) < std::ranges::count(under(best), 0)) best = hash;
  }
  return {.hash = best, .buckets = commonest(under(best), kMostCategories)};
}

template <class T>
std::vector<T> vector_of(const Array& array) {
  return {array.values<T>().begin(), array.values<T>().end()};
}

InputFit shared_fit(const Layout& layout, const Arrays& total, const Config& config) {
  InputFit fit{.mean = Numbers(layout.numbers, 0), .deviation = Numbers(layout.numbers, 1)};
  if (total.contains("sums")) {
    scale_by({.present = vector_of<int64_t>(total.at("present")),
              .sums = vector_of<double>(total.at("sums")),
              .squares = vector_of<double>(total.at("squares"))},
             fit);
  }
  for (int64_t column = 0; column < layout.numbers && layout.modality == Modality::kTable; ++column) {
    if (!total.contains("missing") || total.at("missing").values<int64_t>()[column] > 0) fit.gaps.push_back(column);
  }
  constexpr int64_t kEach = kCategoryHashes * kCategoryBuckets;
  for (int64_t column = 0; column < layout.categories; ++column)
    fit.categories.push_back(categories_in(total.at("categories").values<int64_t>().subspan(column * kEach, kEach)));
  if (layout.modality == Modality::kText)
    fit.words = commonest(total.at("words").values<int64_t>(), config[options::kVocabulary] - kFirstWord);
  return fit;
}

// Each holder can see this in its own rows, though the sums do not show it.
void warn_of_shared_buckets(Corpus& corpus, const Layout& layout, const InputFit& fit) {
  const Names names = corpus.preparation->reading.categorical.value_or(Names());
  for (int64_t column = 0; column < layout.categories; ++column) {
    std::set<double> values;
    for (int64_t row = 1; row <= corpus.data->size(); ++row)
      values.insert(corpus.data->samples
                        .values<double>()[row * (layout.numbers + layout.categories) - layout.categories + column]);
    std::set<int64_t> buckets;
    for (const double value : values) buckets.insert(bucket_of(value, fit.categories[column].hash));
    if (buckets.size() == values.size()) continue;
    corpus.warnings.push_back(fmt::format("column \"{}\" has {} values, and their hashes tell only {} apart",
                                          names[column], values.size(), buckets.size()));
  }
}

// The client whose fit each row takes.
std::vector<int> holders_of(const Split& split, int64_t rows, const Config& config) {
  if (!split.common_test.empty() || !split.common_validation.empty())
    config.refuse(kScaling, "the rows that all clients are scored on can be scaled in one way only. Use \"shared\"");
  std::vector<int> holders(rows);
  for (int client = 0; client < std::ssize(split.shares); ++client) {
    const Share& share = split.shares[client];
    for (const Rows* part : {&share.train, &share.validation, &share.test}) {
      for (const int64_t row : *part) holders[row] = client;
    }
  }
  return holders;
}

// Public data belongs to nobody, so where clients scale their own it is scaled by itself.
Dataset encoded_public(const Dataset& raw, InputFit fit, bool own_scale, const Config& config) {
  try {
    encoded_shape(raw, fit);
  } catch (const InputError& error) {
    config.refuse(options::kPublicPath, error.what());
  }
  Rows all(raw.size());
  std::iota(all.begin(), all.end(), 0);
  if (own_scale) scale_by(moments_of(raw, all, std::ssize(fit.mean)), fit);
  return encoded(raw, [&](int64_t /*row*/) -> const InputFit& { return fit; });
}

}  // namespace

Schema survey_schema(const Corpus& corpus, const Config& config) {
  if (!config[options::kSendsSurvey]) return {};
  const Layout layout = layout_of(corpus);
  Schema schema;
  if (layout.numbers > 0 && config[kScaling] == Scope::kShared) {
    schema = {{"present", Content::kCounts, DType::kInt64, {layout.numbers}},
              {"sums", Content::kMetrics, DType::kFloat64, {layout.numbers}},
              {"squares", Content::kMetrics, DType::kFloat64, {layout.numbers}}};
  }
  if (layout.numbers > 0 && layout.modality == Modality::kTable)
    schema.push_back({"missing", Content::kCounts, DType::kInt64, {layout.numbers}});
  if (layout.categories > 0)
    schema.push_back(
        {"categories", Content::kCounts, DType::kInt64, {layout.categories, kCategoryHashes, kCategoryBuckets}});
  if (layout.modality == Modality::kText) schema.push_back({"words", Content::kCounts, DType::kInt64, {kWordBuckets}});
  return schema;
}

Arrays survey(const Corpus& corpus, const Share& share, const Config& config) {
  if (!config[options::kSendsSurvey]) return {};
  const Layout layout = layout_of(corpus);
  const Dataset& data = *corpus.data;
  Arrays arrays;
  if (layout.numbers > 0) {
    const Moments moments = moments_of(data, share.train, layout.numbers);
    if (config[kScaling] == Scope::kShared) {
      arrays = {{"present", Array::from(moments.present)},
                {"sums", Array::from(moments.sums)},
                {"squares", Array::from(moments.squares)}};
    }
    if (layout.modality == Modality::kTable) arrays["missing"] = Array::from(moments.missing);
  }
  if (layout.categories > 0) arrays["categories"] = category_counts(data, share.train, layout);
  if (layout.modality == Modality::kText) arrays["words"] = word_counts(data, share.train);
  return arrays;
}

Corpus fitted(Corpus corpus, const Split& split, const Arrays& total, const Config& config) {
  const Layout layout = layout_of(corpus);
  if (layout.modality == Modality::kImage) return corpus;
  try {
    check_message(total, survey_schema(corpus, config), "the survey");
  } catch (const RunError& error) {
    config.refuse(options::kDataPath, fmt::format("the fit was made for other columns: {}", error.what()));
  }
  const Dataset& raw = *corpus.data;
  const InputFit shared = shared_fit(layout, total, config);
  warn_of_shared_buckets(corpus, layout, shared);

  const bool own_scale = config[kScaling] == Scope::kClient && layout.numbers > 0;
  Preparation preparation = *corpus.preparation;
  preparation.fits.assign(own_scale ? split.shares.size() : 1, shared);
  const std::vector<int> holders = own_scale ? holders_of(split, raw.size(), config) : std::vector<int>(raw.size());
  for (size_t client = 0; client < split.shares.size() && own_scale; ++client)
    scale_by(moments_of(raw, split.shares[client].train, layout.numbers), preparation.fits[client]);
  corpus.data = std::make_shared<Dataset>(
      encoded(raw, [&](int64_t row) -> const InputFit& { return preparation.fits[holders[row]]; }));
  if (corpus.public_data)
    corpus.public_data = std::make_shared<Dataset>(encoded_public(*corpus.public_data, shared, own_scale, config));
  corpus.preparation = std::make_shared<Preparation>(std::move(preparation));
  return corpus;
}

}  // namespace medley
