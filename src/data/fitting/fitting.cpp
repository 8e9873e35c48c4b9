#include "data/fitting/fitting.h"

#include <cmath>
#include <numeric>
#include <set>

#include "core/text.h"
#include "data/fitting/categories.h"
#include "data/fitting/encoding.h"
#include "data/fitting/moments.h"
#include "data/fitting/terms.h"
#include "data/options.h"
#include "data/privacy_unit.h"
#include "data/reading_options.h"
#include "data/tables/table_samples.h"
#include "medley/errors.h"

namespace medley {
namespace {

using options::kScaling;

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

void add_words(const Dataset& data, const Rows& rows, std::span<int64_t> counts) {
  const int64_t length = data.sample_shape()[0];
  for (const int64_t row : rows) {
    for (const float value : data.samples.values<float>().subspan(row * length, length)) {
      if (value > 0) ++counts[static_cast<size_t>(value) - 1];
    }
  }
}

void scale_by_rows(const Dataset& raw, const Rows& rows, const Reading& reading, InputFit& fit) {
  const Arrays own = zeros_for(moment_fields(std::ssize(fit.mean), reading));
  add_moments(raw, rows, std::ssize(fit.mean), own);
  scale_by(own, fit);
}

InputFit shared_fit(const Layout& layout, const Arrays& total, const Config& config) {
  InputFit fit{.mean = Numbers(layout.numbers, 0), .deviation = Numbers(layout.numbers, 1)};
  if (total.contains("sums")) scale_by(total, fit);
  for (int64_t column = 0; column < layout.numbers && layout.modality == Modality::kTable; ++column) {
    if (!total.contains("missing") || total.at("missing").values<int64_t>()[column] > 0) fit.gaps.push_back(column);
  }
  for (int64_t column = 0; column < layout.categories; ++column)
    fit.categories.push_back(categories_in(total, column, config[options::kMostCategories]));
  if (layout.modality == Modality::kText)
    fit.words = commonest(total.at("words").values<int64_t>(), config[options::kVocabulary] - kFirstWord);
  return fit;
}

// Each holder can see in its own rows which values the networks cannot tell apart.
void tell_of_merged_categories(Corpus& corpus, const InputFit& fit, const Config& config, Names& notes) {
  const int64_t most = config[options::kMostCategories];
  const char* too_rare = protects_patients(config) ? "the survey's noise hides them. data.dictionary could list them"
                                                   : "none comes twice in the training rows";
  const Names names = corpus.preparation->reading.categorical.value_or(Names());
  const std::span<const double> cells = corpus.data->samples.values<double>();
  const size_t width = fit.mean.size() + names.size();
  for (size_t column = 0; column < names.size(); ++column) {
    const InputFit::Categories& kept = fit.categories[column];
    std::set<double> values;
    for (size_t at = fit.mean.size() + column; at < cells.size(); at += width) values.insert(cells[at]);
    std::set<int64_t> buckets;
    for (const double value : values) buckets.insert(bucket_of(value, kept.hash));
    if (buckets.size() < values.size()) {
      corpus.warnings.push_back(
          fmt::format("column \"{}\" has {} values, and their hashes tell only {} apart. Use "
                      "coarser categories, or list it in data.ignore",
                      names[column], with_commas(std::ssize(values)), with_commas(std::ssize(buckets))));
    }
    for (const int64_t bucket : kept.buckets) buckets.erase(bucket);
    if (buckets.empty()) continue;
    const bool full = std::ssize(kept.buckets) == most;
    (full ? corpus.warnings : notes)
        .push_back(fmt::format(
            "{} values of column \"{}\" count as one, since {}", with_commas(std::ssize(buckets)), names[column],
            full ? fmt::format("only the commonest {} get an input each; see data.max_categories", most) : too_rare));
  }
}

constexpr std::string_view kOfTarget = "target_";

bool scales_target(const Corpus& corpus, const Config& config) {
  return corpus.data->task == TaskKind::kRegression && config[options::kSendsSurvey];
}

void scale_target(Corpus& corpus, const Arrays& total) {
  InputFit fit{.mean = {0}, .deviation = {1}};
  scale_by(target_moments(total), fit);
  if (fit.deviation[0] == 0)
    throw InputError("\"{}\" is {} in every training row, so there is nothing to learn", corpus.data->class_names[0],
                     fit.mean[0]);
  const auto scaled = std::make_shared<Dataset>(*corpus.data);
  scaled->target_scale = {fit.mean[0], fit.deviation[0]};
  corpus.data = scaled;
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
  if (own_scale) scale_by_rows(raw, all, Reading::from(config), fit);
  return encoded(raw, [&](int64_t /*row*/) -> const InputFit& { return fit; });
}

}  // namespace

Arrays target_moments(const Arrays& total) {
  Arrays moments;
  for (const auto& [name, values] : total) {
    if (name.starts_with(kOfTarget)) moments[name.substr(kOfTarget.size())] = values;
  }
  return moments;
}

Schema survey_schema(const Corpus& corpus, const Config& config) {
  if (!config[options::kSendsSurvey]) return {};
  const Layout layout = layout_of(corpus);
  Schema schema;
  if (layout.numbers > 0 && config[kScaling] == Scope::kShared)
    schema = moment_fields(layout.numbers, corpus.preparation->reading);
  if (layout.numbers > 0 && layout.modality == Modality::kTable)
    schema.push_back({"missing", Content::kCounts, DType::kInt64, {layout.numbers}});
  if (layout.categories > 0)
    std::ranges::copy(category_fields(layout.categories, corpus.preparation->reading), std::back_inserter(schema));
  if (layout.modality == Modality::kText) schema.push_back({"words", Content::kCounts, DType::kInt64, {kWordBuckets}});
  for (Field field : scales_target(corpus, config) ? moment_fields(1, Reading()) : Schema()) {
    field.name.insert(0, kOfTarget);
    schema.push_back(field);
  }
  return schema;
}

Arrays survey(const Corpus& corpus, std::span<const Share> shares, const Config& config) {
  Arrays total = zeros_for(survey_schema(corpus, config));
  if (total.empty()) return total;
  const Layout layout = layout_of(corpus);
  const Dataset& data = *corpus.data;
  for (const Share& share : shares) {
    if (scales_target(corpus, config)) add_moments({.samples = data.targets}, share.train, 1, target_moments(total));
    if (layout.numbers > 0) add_moments(data, share.train, layout.numbers, total);
    if (layout.categories > 0) add_categories(data, share.train, total);
    if (layout.modality == Modality::kText) add_words(data, share.train, total.at("words").values<int64_t>());
  }
  return total;
}

Arrays survey(const Corpus& corpus, const Share& share, const Config& config) {
  return survey(corpus, std::span(&share, 1), config);
}

Corpus fitted(Corpus corpus, const Split& split, const Arrays& total, const Config& config) {
  const Layout layout = layout_of(corpus);
  if (layout.modality == Modality::kImage && !scales_target(corpus, config)) return corpus;
  try {
    check_message(total, survey_schema(corpus, config), "the survey");
  } catch (const RunError& error) {
    config.refuse(options::kDataPath, fmt::format("the fit was made for other columns: {}", error.what()));
  }
  if (scales_target(corpus, config)) scale_target(corpus, total);
  if (layout.modality == Modality::kImage) return corpus;
  const Dataset& raw = *corpus.data;
  InputFit shared = shared_fit(layout, total, config);
  if (layout.modality == Modality::kTable) add_terms(*corpus.preparation, shared);
  if (layout.modality != Modality::kTable && config.given(options::kInteractions))
    config.refuse(options::kInteractions, "it is for rows of numbers and categories");

  const bool own_scale = config[kScaling] == Scope::kClient && layout.numbers > 0;
  Preparation preparation = *corpus.preparation;
  if (layout.categories > 0) tell_of_merged_categories(corpus, shared, config, preparation.notes);
  preparation.fits.assign(own_scale ? split.shares.size() : 1, shared);
  const std::vector<int> holders = own_scale ? holders_of(split, raw.size(), config) : std::vector<int>();
  for (size_t client = 0; client < split.shares.size() && own_scale; ++client)
    scale_by_rows(raw, split.shares[client].train, preparation.reading, preparation.fits[client]);
  corpus.data = std::make_shared<Dataset>(
      encoded(raw, [&](int64_t row) -> const InputFit& { return preparation.fits[own_scale ? holders[row] : 0]; }));
  if (corpus.public_data)
    corpus.public_data = std::make_shared<Dataset>(encoded_public(*corpus.public_data, shared, own_scale, config));
  corpus.preparation = std::make_shared<Preparation>(std::move(preparation));
  return corpus;
}

}  // namespace medley
