#include "data/fitting/preprocessing.h"

#include <cmath>
#include <map>

#include "data/dictionary/dictionary.h"
#include "data/fitting/encoding.h"
#include "data/reading_options.h"
#include "data/sources/load.h"
#include "data/tables/table_samples.h"
#include "medley/errors.h"

namespace medley {
namespace {

constexpr int kFormat = 2;

struct Stored {
  Reading reading{.purpose = Purpose::kUnlabelled};
  Modality modality = Modality::kImage;
  Shape shape;
  int64_t vocabulary = 0;
  Scaling scaling;
  std::optional<InputFit> fit;
  TargetScale target_scale;
};

Json json_of(const Reading& reading) {
  Json json{{"samples", reading.samples},
            {"label", reading.label},
            {"merge", reading.merge},
            {"rules", reading.rules},
            {"verbatim", reading.verbatim.value_or(false)},
            {"folders", reading.folders}};
  const Json further{{"labels", reading.labels}, {"time", reading.time},
                     {"event", reading.event},   {"images", reading.images},
                     {"sheet", reading.sheet},   {"optional", reading.optional},
                     {"dates", reading.dates},   {"date_format", reading.date_format},
                     {"where", reading.where},   {"subgroups", reading.subgroups}};
  for (const auto& [key, value] : further.items()) {
    if (value != Json("") && !value.empty()) json[key] = value;
  }
  if (reading.dictionary) json["dictionary"] = reading.dictionary->text();
  if (reading.mapping) json["mapping"] = reading.mapping->toml;
  if (reading.pixel_range) json["pixel_range"] = {reading.pixel_range->low, reading.pixel_range->high};
  if (!reading.numeric) return json;
  json["table"] = {{"header", reading.header.value_or(true)},
                   {"columns", reading.columns},
                   {"decimal", reading.decimal},
                   {"missing", reading.missing},
                   {"numeric", *reading.numeric},
                   {"categorical", reading.categorical.value_or(Names())},
                   {"text", reading.text.value_or(Names())},
                   {"client", reading.client},
                   {"group", reading.group},
                   {"id", reading.id},
                   {"skip_lines", reading.skip_lines.value_or(Numbers())},
                   {"window", reading.window},
                   {"window_step", reading.step}};
  return json;
}

void read_reading(const Json& json, Reading& reading) {
  json.at("samples").get_to(reading.samples);
  json.at("label").get_to(reading.label);
  json.at("merge").get_to(reading.merge);
  reading.rules = json.value("rules", 1);
  reading.verbatim = json.value("verbatim", false);
  reading.folders = json.value("folders", Names());
  reading.labels = json.value("labels", Names());
  reading.time = json.value("time", "");
  reading.event = json.value("event", "");
  reading.images = json.value("images", "");
  reading.sheet = json.value("sheet", "");
  reading.optional = json.value("optional", Names());
  reading.dates = json.value("dates", Names());
  reading.date_format = json.value("date_format", "");
  reading.where = json.value("where", Names());
  reading.subgroups = json.value("subgroups", Names());
  if (json.contains("dictionary"))
    reading.dictionary = std::make_shared<Dictionary>(
        Dictionary::parse(json["dictionary"].get<std::string>(), "the model's dictionary"));
  if (json.contains("mapping"))
    reading.mapping = std::make_shared<ColumnMapping>(
        ColumnMapping::parse(json["mapping"].get<std::string>(), "the model's mapping"));
  if (json.contains("pixel_range")) reading.pixel_range = {json["pixel_range"].at(0), json["pixel_range"].at(1)};
  if (!json.contains("table")) return;
  const Json& table = json.at("table");
  reading.header = table.at("header").get<bool>();
  table.at("columns").get_to(reading.columns);
  table.at("decimal").get_to(reading.decimal);
  table.at("missing").get_to(reading.missing);
  reading.numeric = table.at("numeric").get<Names>();
  reading.categorical = table.at("categorical").get<Names>();
  reading.text = table.at("text").get<Names>();
  table.at("client").get_to(reading.client);
  table.at("group").get_to(reading.group);
  reading.id = table.value("id", "");
  if (Numbers lines = table.value("skip_lines", Numbers()); !lines.empty()) reading.skip_lines = std::move(lines);
  table.at("window").get_to(reading.window);
  table.at("window_step").get_to(reading.step);
}

// A value that this client has never met has no name.
Json json_of(const InputFit& fit, const Preparation& preparation) {
  Json categories = Json::array();
  for (const InputFit::Categories& column : fit.categories) {
    std::map<int64_t, std::string> known;
    for (const auto& [hash, name] : preparation.levels.at(categories.size()))
      known[bucket_of(hash, column.hash)] = name;
    Json names = Json::array();
    for (const int64_t bucket : column.buckets) names.push_back(known.contains(bucket) ? Json(known[bucket]) : Json());
    categories.push_back({{"hash", column.hash}, {"buckets", column.buckets}, {"names", names}});
  }
  Json json{
      {"mean", fit.mean}, {"std", fit.deviation}, {"gaps", fit.gaps}, {"categories", categories}, {"words", fit.words}};
  if (!fit.products.empty()) json["products"] = fit.products;
  return json;
}

// Whether float32 would blur a column by more than a hundredth of its deviation.
bool needs_float64(const InputFit& fit) {
  constexpr double kMostOffset = 1 << 17U;
  return !std::ranges::equal(fit.mean, fit.deviation, [](double mean, double deviation) {
    return deviation == 0 || std::abs(mean) <= kMostOffset * deviation;
  });
}

InputFit fit_in(const Json& json) {
  InputFit fit;
  json.at("mean").get_to(fit.mean);
  json.at("std").get_to(fit.deviation);
  json.at("gaps").get_to(fit.gaps);
  json.at("words").get_to(fit.words);
  if (json.contains("products")) json.at("products").get_to(fit.products);
  for (const Json& column : json.at("categories"))
    fit.categories.push_back({column.at("hash").get<int64_t>(), column.at("buckets").get<std::vector<int64_t>>()});
  return fit;
}

bool all_below(const std::vector<int64_t>& values, int64_t bound) {
  return std::ranges::all_of(values, [&](int64_t value) { return value >= 0 && value < bound; });
}

bool is_sound(const InputFit& fit, const Stored& stored) {
  const auto has_hash = [](const InputFit::Categories& column) {
    return column.hash == InputFit::Categories::kWholeValue || all_below({column.hash}, kCategoryHashes);
  };
  const auto has_factors = [&](const std::pair<int64_t, int64_t>& pair) {
    return all_below({pair.first, pair.second}, fit.plain_inputs());
  };
  return std::ranges::all_of(fit.products, has_factors) && fit.mean.size() == fit.deviation.size() &&
         all_below(fit.gaps, std::ssize(fit.mean)) && all_below(fit.words, kWordBuckets) &&
         std::ranges::all_of(fit.categories, has_hash) &&
         fit.categories.size() == stored.reading.categorical.value_or(Names()).size() &&
         (stored.modality == Modality::kTable || fit.categories.empty());
}

bool is_sound(const Stored& stored) {
  const Reading& reading = stored.reading;
  if (!reading.pixel_range.value_or(PixelRange()).is_sound() || std::ssize(reading.subgroups) > kMaxSubgroups ||
      !(stored.target_scale.deviation > 0))
    return false;
  const bool flat = stored.modality == Modality::kTable || stored.modality == Modality::kText;
  return !stored.shape.empty() && (!flat || stored.shape.size() == 1) && std::ranges::min(stored.shape) >= 1 &&
         count_of(stored.shape) <= kMaxSampleValues && (stored.modality != Modality::kText || stored.shape[0] > 1) &&
         !stored.scaling.mean.empty() && !stored.scaling.deviation.empty() &&
         all_below({reading.window, reading.step}, kMaxSampleValues) && (reading.window == 0 || reading.step > 0) &&
         (!stored.fit || is_sound(*stored.fit, stored));
}

Stored stored_in(const Json& preprocessing) {
  Stored stored;
  parse_versioned(json_text(preprocessing), "the model's preprocessing", kFormat, [&](const Json& json) {
    const auto kind = std::ranges::find(options::kKindNames, json.at("kind").get<std::string>());
    stored.modality = static_cast<Modality>(kind - options::kKindNames.begin());
    json.at("shape").get_to(stored.shape);
    json.at("classes").get_to(stored.reading.classes);
    stored.vocabulary = json.value("vocabulary", int64_t{0});
    stored.scaling = {json.value("mean", Scaling().mean), json.value("std", Scaling().deviation)};
    read_reading(json.at("reading"), stored.reading);
    stored.reading.task = task_of(json);
    if (json.contains("target")) stored.target_scale = {json["target"].at("mean"), json["target"].at("std")};
    if (json.contains("fit")) stored.fit = fit_in(json.at("fit"));
    if (kind == options::kKindNames.end() || !is_sound(stored))
      throw InputError("the model's preprocessing is damaged: its parts do not agree");
  });
  Reading& reading = stored.reading;
  reading.kind = stored.modality;
  if (stored.modality == Modality::kText) {
    reading.length = stored.shape[0];
    reading.vocabulary = stored.vocabulary;
  }
  if (stored.modality == Modality::kImage && stored.shape.size() == 3) {
    reading.channels = stored.shape[0];
    reading.image_size = {stored.shape[1], stored.shape[2]};
  }
  return stored;
}

// Data that came scaled already, as PFLlib's does, is followed by more of the same.
Dataset as_inputs(const Corpus& corpus, const Stored& stored) {
  if (stored.fit.has_value() != corpus.preparation->raw && (stored.fit || stored.modality == Modality::kText))
    throw InputError("the model was trained on {}",
                     stored.fit ? "values as they were measured or written" : "token ids");
  if (!corpus.preparation->raw) return *corpus.data;
  const InputFit fit =
      stored.fit.value_or(InputFit{.mean = Numbers(stored.shape[0], 0), .deviation = Numbers(stored.shape[0], 1)});
  return encoded(*corpus.data, [&](int64_t /*row*/) -> const InputFit& { return fit; });
}

}  // namespace

TaskKind task_of(const Json& preprocessing) {
  const Names& names = options::kTaskNames;
  const auto found = std::ranges::find(names, preprocessing.value("task", names.front()));
  if (found == names.end()) throw InputError("the model's task is none of {}", fmt::join(names, ", "));
  return static_cast<TaskKind>(found - names.begin());
}

Json preprocessing_of(const Corpus& corpus, int client) {
  const Dataset& data = *corpus.data;
  const Preparation none;
  const Preparation& preparation = corpus.preparation ? *corpus.preparation : none;
  Names classes = data.class_names;
  while (std::ssize(classes) < data.classes) classes.push_back(std::to_string(classes.size()));
  Json json{{"format", kFormat},
            {"kind", options::kKindNames[static_cast<size_t>(data.modality)]},
            {"shape", data.sample_shape()},
            {"classes", classes},
            {"reading", json_of(preparation.reading)}};
  json["task"] = options::kTaskNames[static_cast<size_t>(data.task)];
  if (data.task == TaskKind::kRegression)
    json["target"] = {{"mean", data.target_scale.mean}, {"std", data.target_scale.deviation}};
  if (data.modality == Modality::kText) json["vocabulary"] = data.vocabulary;
  if (data.modality == Modality::kImage) {
    json["mean"] = data.scaling.mean;
    json["std"] = data.scaling.deviation;
  }
  if (preparation.fits.empty()) return json;
  const InputFit& fit = preparation.fits.at(preparation.fits.size() == 1 ? 0 : client);
  json["fit"] = json_of(fit, preparation);
  if (needs_float64(fit)) json["dtype"] = "float64";
  return json;
}

StoredTarget target_of(const Json& preprocessing) {
  const Stored stored = stored_in(preprocessing);
  return {stored.target_scale, stored.reading.subgroups};
}

NewData read_new_data(const Json& preprocessing, const DataToScore& given) {
  const auto& [path, arrays, where, mapping, at_site] = given;
  Stored stored = stored_in(preprocessing);
  if (!mapping.empty()) stored.reading.mapping = std::make_shared<ColumnMapping>(ColumnMapping::read(mapping));
  if (at_site && mapping.empty()) stored.reading.mapping = nullptr;
  stored.reading.at_site = at_site;
  if (where) stored.reading.where = *where;
  stored.reading.where_is_binding = where.has_value() || at_site;
  const Corpus corpus = arrays.empty() ? load_data(path, stored.reading) : load_data(arrays, stored.reading);
  if (where && !corpus.preparation->reading.numeric && corpus.preparation->reading.images.empty())
    throw InputError("{} is no table, so --where has no columns to go by", path.string());
  Dataset data;
  try {
    data = as_inputs(corpus, stored);
    if (data.sample_shape() != stored.shape) {
      throw InputError("its samples are {}, and the model takes {}", fmt::join(data.sample_shape(), "×"),
                       fmt::join(stored.shape, "×"));
    }
    if (data.vocabulary > stored.vocabulary) throw InputError("the model knows only {} token ids", stored.vocabulary);
  } catch (const InputError& error) {
    throw InputError("{}: {}", path.string(), error.what());
  }
  NewData found{.ids = corpus.preparation->ids,
                .truth = corpus.preparation->truth,
                .warnings = corpus.warnings,
                .unapplied = corpus.preparation->unapplied,
                .eligible = corpus.preparation->eligible,
                .subgroups = stored.reading.subgroups};
  found.eligible.resize(data.size(), true);
  if (data.task != stored.reading.task)
    throw InputError("{} has classes, and the model's task is another", path.string());
  data.target_scale = stored.target_scale;
  if (!found.ids.empty()) found.ids.resize(data.size());
  data.class_names = stored.reading.classes;
  data.classes = std::ssize(data.class_names);
  data.scaling = stored.scaling;
  if (found.truth.empty()) found.truth = data.labels;
  std::ranges::replace_if(found.truth, [&](int64_t label) { return label >= data.classes; }, -1);
  for (int64_t row = 0; row < data.size(); ++row) {
    found.rows.push_back(corpus.preparation->places ? corpus.preparation->place_of(row)
                                                    : fmt::format("{}[{}]", path.string(), row));
  }
  std::ranges::fill(data.labels, 0);
  found.data = std::make_shared<Dataset>(std::move(data));
  return found;
}

}  // namespace medley
