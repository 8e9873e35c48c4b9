#include "data/sources/raw_samples.h"

#include <numeric>
#include <unordered_set>

#include "core/text.h"
#include "data/sources/labels.h"
#include "data/sources/targets.h"
#include "data/sources/windows.h"
#include "data/tables/spellings.h"
#include "medley/errors.h"

namespace medley {
namespace {

void keep_rows(RawSamples& records, const Rows& rows) {
  Shape shape = records.data.samples.shape();
  const std::span<const std::byte> bytes = records.data.samples.bytes();
  const size_t width = bytes.size() / shape[0];
  shape[0] = std::ssize(rows);
  const Array kept(records.data.samples.dtype(), shape);
  auto out = kept.bytes().begin();
  std::vector<Tags> tags;
  tags.reserve(rows.size());
  for (const int64_t row : rows) {
    out = std::ranges::copy(bytes.subspan(row * width, width), out).out;
    tags.push_back(std::move(records.tags[row]));
  }
  records.data.samples = kept;
  records.tags = std::move(tags);
}

// Empty if no row has the tag and no key asks for it.
Distinct required(RawSamples& records, std::string Tags::* tag, std::string_view what, bool asked_for) {
  Distinct found = distinct(records, tag);
  if (found.names.empty() && !asked_for) return {};
  const auto lacking = std::ranges::find(found.ids, -1);
  if (lacking != found.ids.end()) {
    throw InputError("{} has no {}. If a word such as NA is a name here, set data.verbatim = true",
                     records.tags[lacking - found.ids.begin()].place.name(), what);
  }
  if (!found.merged.empty()) tell_of_merged(found.merged.front(), fmt::format("the names of {}s", what), records);
  return found;
}

// Many data sets keep their test labels secret, and a validation set then serves for testing.
void settle_sides(RawSamples& records) {
  std::vector<Tags>& tags = records.tags;
  const auto has = [&](Side side) { return std::ranges::find(tags, side, &Tags::side) != tags.end(); };
  const bool trains = has(Side::kTrain);
  const bool tests = has(Side::kTest);
  if (!trains && !records.preparation.reading.side.empty())
    throw InputError("data.side gives no row of {} for training", *tags.front().place.file);
  if (!trains)
    records.warn("nothing is marked for training, so all is used alike, and split.test_fraction is held out");
  if (trains && !tests && has(Side::kValidation))
    records.note("nothing is marked for testing, so the validation samples serve for that");
  for (Tags& row : tags) {
    if (!trains) row.side = Side::kTrain;
    if (!tests && row.side == Side::kValidation) row.side = Side::kTest;
  }
  records.data.official_test = std::ranges::count(tags, Side::kTest, &Tags::side);
  records.data.official_validation = std::ranges::count(tags, Side::kValidation, &Tags::side);
}

void add_shares(RawSamples& records, Corpus& corpus) {
  Distinct clients = required(records, &Tags::client, "client", !records.preparation.reading.client.empty());
  corpus.shares.resize(clients.names.size());
  for (int64_t row = 0; row < std::ssize(clients.ids); ++row)
    corpus.shares[clients.ids[row]].on(records.tags[row].side).push_back(row);
  corpus.client_names = std::move(clients.names);
}

bool has_more_than(int64_t limit, const RawSamples& records, std::string Tags::* tag) {
  const Spellings spellings(records.preparation.reading);
  std::unordered_set<std::string_view> spelt{""};
  std::unordered_set<std::string> keys;
  return std::ranges::any_of(records.tags, [&](const Tags& row) {
    if (spelt.insert(row.*tag).second) keys.insert(spellings.label_key(row.*tag));
    return std::ssize(keys) > limit;
  });
}

}  // namespace

void arrange_rows(RawSamples& records) {
  const std::vector<Tags>& tags = records.tags;
  const bool classifies = records.preparation.reading.classifies();
  const auto lacks = [&](const Tags& row) { return classifies ? row.label.empty() : row.targets.empty(); };
  const char* what = classifies ? "label" : "complete target";
  const Names marks =
      !classifies || tags.front().place.style == Place::Style::kFile ? Names() : clear_missing_labels(records);
  Rows rows(tags.size());
  std::iota(rows.begin(), rows.end(), 0);
  const auto dropped = static_cast<int64_t>(std::erase_if(rows, [&](int64_t row) { return lacks(tags[row]); }));
  if (dropped > 0) {
    Removal& removal = records.preparation.removals.emplace_back();
    const Spellings spellings(records.preparation.reading);
    for (const Tags& row : tags) {
      if (lacks(row)) ++removal.by_client[spellings.label_key(row.client)];
    }
    const std::string first = std::ranges::find_if(tags, lacks)->place.name();
    if (rows.empty()) throw InputError("{} has no {}, nor has any other row", first, what);
    records.warn(fmt::format("{} row{} without a {} {} not used, the first at {}{}", with_commas(dropped),
                             dropped == 1 ? "" : "s", what, dropped == 1 ? "is" : "are", first,
                             marks.empty() ? ""
                                           : fmt::format(". \"{}\" means missing, unless data.classes lists it",
                                                         fmt::join(marks, "\" or \""))));
  }
  if (dropped == 0 && std::ranges::is_sorted(tags, {}, &Tags::side)) return;
  std::ranges::stable_sort(rows, {}, [&](int64_t row) { return tags[row].side; });
  keep_rows(records, rows);
}

void check_counts(const RawSamples& records) {
  const Reading& reading = records.preparation.reading;
  if (!reading.needs_labels()) return;
  if (reading.classes.empty() && has_more_than(kMaxClasses, records, &Tags::label))
    refuse_classes(*records.tags.front().place.file);
  if (has_more_than(kMaxClients, records, &Tags::client)) refuse_clients(*records.tags.front().place.file);
}

Corpus assemble(RawSamples records) {
  Preparation& preparation = records.preparation;
  const Reading& reading = preparation.reading;
  Dataset& data = records.data;
  Corpus corpus{.files = std::move(records.files)};
  if (reading.needs_labels()) {
    arrange_rows(records);
    check_counts(records);
    settle_sides(records);
    if (reading.classifies()) {
      data.labels = classes_of(records);
      warn_of_lone_labels(records);
    }
    add_shares(records, corpus);
    corpus.uncut = data.official_test == 0;
    data.groups = required(records, &Tags::group, "group", !reading.group.empty()).ids;
    if (data.modality == Modality::kSensor) corpus.overlaps = overlaps_in(data.samples);
  } else {
    if (reading.classifies()) preparation.truth = classes_of(records);
    data.labels.resize(records.tags.size());
    for (const Tags& row : records.tags) preparation.eligible.push_back(row.eligible);
  }
  if (reading.classifies()) {
    data.class_names = reading.classes;
    data.classes = std::ssize(reading.classes);
  } else {
    collect_targets(records);
  }
  if (!reading.subgroups.empty())
    std::ranges::transform(records.tags, std::back_inserter(data.subgroups), &Tags::subgroups);
  std::vector<Place> places;
  places.reserve(records.tags.size());
  for (Tags& row : records.tags) places.push_back(std::move(row.place));
  preparation.places = std::make_shared<const std::vector<Place>>(std::move(places));
  corpus.warnings = std::move(records.warnings);
  corpus.data = std::make_shared<Dataset>(std::move(data));
  corpus.preparation = std::make_shared<Preparation>(std::move(preparation));
  return corpus;
}

Array stacked(std::vector<Array> parts) {
  if (parts.size() == 1) return parts.front();
  Shape shape = parts.front().shape();
  shape[0] = 0;
  DType dtype = parts.front().dtype();
  for (const Array& part : parts) {
    shape[0] += part.shape()[0];
    if (part.dtype() == DType::kFloat64) dtype = DType::kFloat64;
  }
  check_size(shape, dtype, "the data");
  Array all(dtype, shape);
  int64_t done = 0;
  for (Array& part : parts) {
    if (part.dtype() == dtype) {
      std::ranges::copy(part.bytes(), all.bytes().begin() + done * bytes_per_value(dtype));
    } else {
      std::ranges::copy(part.values<float>(), all.values<double>().begin() + done);
    }
    done += part.count();
    part = {};
  }
  return all;
}

void check_size(const Shape& shape, DType dtype, const std::string& where) {
  const int64_t sample = count_of({shape.begin() + 1, shape.end()});
  if (sample >= 1 && sample <= kMaxSampleValues && count_of(shape) <= kMaxDataBytes / bytes_per_value(dtype)) return;
  throw PastLimit("{} would give samples of the shape {}; the limits are {} in all and 1 to {} values a sample", where,
                  shape, human_bytes(kMaxDataBytes), with_commas(kMaxSampleValues));
}

}  // namespace medley
