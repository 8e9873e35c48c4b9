#include "data/records.h"

#include <cmath>
#include <map>
#include <ranges>
#include <unordered_map>

#include "core/error.h"
#include "core/text.h"
#include "data/cells.h"
#include "data/windows.h"

namespace medley {
namespace {

using Ids = std::unordered_map<std::string, int64_t>;

// The distinct values of one tag.
struct Distinct {
  Names names;                 // sorted
  std::vector<int64_t> first;  // the first row of each
  std::vector<int64_t> ids;    // of each row, or −1 where the tag is empty
};

Distinct distinct(const std::vector<Tags>& tags, std::string Tags::* tag) {
  Ids first_rows;
  for (int64_t row = 0; row < std::ssize(tags); ++row) first_rows.try_emplace(tags[row].*tag, row);
  first_rows.erase("");
  std::map<std::string, Names, decltype(&comes_before)> spellings(comes_before);
  for (const auto& [spelling, row] : first_rows) spellings[key_of(spelling)].push_back(spelling);

  Distinct found;
  Ids ids{{"", -1}};
  for (const auto& [key, all] : spellings) {
    for (const std::string& spelling : all) ids[spelling] = std::ssize(found.names);
    found.names.push_back(number_in(key) ? key : std::ranges::min(all));
    found.first.push_back(first_rows[std::ranges::min(all)]);
  }
  found.ids.reserve(tags.size());
  for (const Tags& row : tags) found.ids.push_back(ids[row.*tag]);
  return found;
}

// "1-4" stands for itself, and for 1, 2, 3 and 4.
Names labels_meant_by(std::string_view word) {
  Names labels{key_of(word)};
  const size_t dash = word.find('-', 1);
  if (dash == std::string_view::npos) return labels;
  const std::optional<double> low = number_in(trimmed(word.substr(0, dash)));
  const std::optional<double> high = number_in(trimmed(word.substr(dash + 1)));
  if (!low || !high || *high - *low > kMaxClasses) return labels;
  for (int step = 0; *low + step <= *high && step <= kMaxClasses; ++step) labels.push_back(fmt::to_string(*low + step));
  return labels;
}

struct Merges {
  Names classes;
  std::unordered_map<std::string, std::string> class_of;
};

Merges merges_in(const Names& rules) {
  Merges merges;
  for (const std::string_view rule : rules) {
    const size_t equals = rule.find('=');
    const std::string name(trimmed(rule.substr(0, equals)));
    if (equals == std::string_view::npos || name.empty() || equals + 1 == rule.size())
      throw InputError(R"(data.merge: "{}" should read like "ill = 1, 2" or "ill = 1-4")", rule);
    merges.classes.push_back(name);
    for (const auto word : std::views::split(rule.substr(equals + 1), ',')) {
      for (const std::string& label : labels_meant_by(trimmed({word.begin(), word.end()}))) {
        if (merges.class_of.emplace(label, name).first->second != name)
          throw InputError("data.merge puts the label {} in two classes", label);
      }
    }
  }
  return merges;
}

void check_labels(const Distinct& labels, const std::vector<Tags>& tags) {
  if (std::ssize(labels.names) > kMaxClasses) {
    throw InputError("{} has {} different labels, and the limit is {} classes. Is data.label right?",
                     *tags.front().place.file, with_commas(std::ssize(labels.names)), with_commas(kMaxClasses));
  }
  constexpr size_t kMostGrades = 20;
  for (size_t i = 0; i < labels.names.size() && labels.names.size() > kMostGrades; ++i) {
    const double number = number_in(labels.names[i]).value_or(0);
    if (number == std::floor(number)) continue;
    throw InputError("{}: the label {} looks like a measurement, and medley learns classes. Is data.label right?",
                     tags[labels.first[i]].place.name(), labels.names[i]);
  }
}

// The class of each row, or −1. Adds to the reading's classes those that it has room for.
std::vector<int64_t> classes_of(const std::vector<Tags>& tags, Reading& reading) {
  Distinct labels = distinct(tags, &Tags::label);
  const Merges merges = merges_in(reading.merge);
  const bool named = !reading.classes.empty();
  Ids ids;
  for (const std::string& name : reading.classes) {
    if (!ids.emplace(key_of(name), ids.size()).second) throw InputError("data.classes names \"{}\" twice", name);
  }
  const auto add = [&](const std::string& name) {
    if (ids.emplace(key_of(name), ids.size()).second) reading.classes.push_back(name);
  };
  if (!named) std::ranges::for_each(merges.classes, add);
  if (!named && reading.needs_labels()) check_labels(labels, tags);

  std::vector<int64_t> class_of;
  for (size_t i = 0; i < labels.names.size(); ++i) {
    const auto merged = merges.class_of.find(key_of(labels.names[i]));
    const std::string& name = merged == merges.class_of.end() ? labels.names[i] : merged->second;
    if (reading.needs_labels() && (!named || std::ssize(ids) < reading.most_classes)) add(name);
    const auto id = ids.find(key_of(name));
    if (id == ids.end() && reading.needs_labels()) {
      throw InputError(
          "{}: the label \"{:.80}\" is not one of data.classes; the nearest is \"{}\". Add it there or to data.merge, "
          "or leave room for it with data.max_classes",
          tags[labels.first[i]].place.name(), name, nearest(name, reading.classes));
    }
    class_of.push_back(id == ids.end() ? -1 : id->second);
  }
  for (int64_t& id : labels.ids) id = id < 0 ? -1 : class_of[id];
  return std::move(labels.ids);
}

// A slip in one label would otherwise become a class without a word said.
void warn_of_lone_labels(Records& records) {
  constexpr size_t kRowsForEachClass = 5;
  const std::vector<int64_t>& labels = records.data.labels;
  const Names& classes = records.preparation.reading.classes;
  std::vector<int64_t> counts(classes.size());
  for (const int64_t label : labels) ++counts[label];
  const auto lone = std::ranges::find(labels, 1, [&](int64_t label) { return counts[label]; });
  if (lone == labels.end() || labels.size() < kRowsForEachClass * classes.size()) return;
  records.warnings.push_back(fmt::format("{} is the only sample of the class \"{:.80}\". Is its label misspelt?",
                                         records.tags[lone - labels.begin()].place.name(), classes[*lone]));
}

void drop_unlabelled(Records& records) {
  const auto unlabelled = [](const Tags& row) { return row.label.empty(); };
  const auto first = std::ranges::find_if(records.tags, unlabelled);
  if (first == records.tags.end()) return;
  const std::string example = first->place.name();
  Shape shape = records.data.samples.shape();
  const std::span<const std::byte> bytes = records.data.samples.bytes();
  const size_t width = bytes.size() / shape[0];
  const int64_t dropped = std::ranges::count_if(records.tags, unlabelled);
  if (dropped == shape[0]) throw InputError("{} has no label, nor has any other row", example);
  shape[0] -= dropped;
  const Array kept(records.data.samples.dtype(), shape);
  auto out = kept.bytes().begin();
  for (size_t row = 0; row < records.tags.size(); ++row) {
    if (!unlabelled(records.tags[row])) out = std::ranges::copy(bytes.subspan(row * width, width), out).out;
  }
  records.data.samples = kept;
  std::erase_if(records.tags, unlabelled);
  records.warnings.push_back(fmt::format("{} row{} without a label {} not used, the first at {}", with_commas(dropped),
                                         dropped == 1 ? "" : "s", dropped == 1 ? "is" : "are", example));
}

// Empty if no row has the tag and no key asks for it.
Distinct required(const std::vector<Tags>& tags, std::string Tags::* tag, std::string_view what, bool asked_for) {
  Distinct found = distinct(tags, tag);
  if (found.names.empty() && !asked_for) return {};
  const auto lacking = std::ranges::find(found.ids, -1);
  if (lacking != found.ids.end())
    throw InputError("{} has no {}", tags[lacking - found.ids.begin()].place.name(), what);
  return found;
}

// Many data sets keep their test labels secret, and a validation set then serves for testing.
void settle_sides(std::vector<Tags>& tags) {
  const auto has = [&](Side side) { return std::ranges::find(tags, side, &Tags::side) != tags.end(); };
  const bool trains = has(Side::kTrain);
  const bool tests = has(Side::kTest);
  for (Tags& row : tags) {
    if (!trains) row.side = Side::kTrain;
    if (!tests && row.side == Side::kValidation) row.side = Side::kTest;
  }
}

void add_shares(const std::vector<Tags>& tags, const Reading& reading, Corpus& corpus) {
  Distinct clients = required(tags, &Tags::client, "client", !reading.client.empty());
  if (std::ssize(clients.names) > kMaxClients) {
    throw InputError("{} names {} clients, and the limit is {}", *tags.front().place.file,
                     with_commas(std::ssize(clients.names)), with_commas(kMaxClients));
  }
  corpus.shares.resize(clients.names.size());
  for (int64_t row = 0; row < std::ssize(clients.ids); ++row) {
    Share& share = corpus.shares[clients.ids[row]];
    Rows& held_out = tags[row].side == Side::kTest ? share.test : share.validation;
    (tags[row].side == Side::kTrain ? share.train : held_out).push_back(row);
  }
  corpus.client_names = std::move(clients.names);
}

}  // namespace

std::string Place::name() const {
  if (style == Style::kFile) return *file;
  return style == Style::kLine ? fmt::format("{}:{}", *file, number) : fmt::format("{}[{}]", *file, number);
}

Corpus assemble(Records records) {
  Preparation& preparation = records.preparation;
  Reading& reading = preparation.reading;
  Dataset& data = records.data;
  Corpus corpus{.files = std::move(records.files)};
  if (reading.needs_labels()) {
    drop_unlabelled(records);
    settle_sides(records.tags);
    data.labels = classes_of(records.tags, reading);
    warn_of_lone_labels(records);
    data.official_test = std::ranges::count(records.tags, Side::kTest, &Tags::side);
    add_shares(records.tags, reading, corpus);
    corpus.uncut = data.official_test == 0;
    corpus.groups = required(records.tags, &Tags::group, "value for split.group", !reading.group.empty()).ids;
    if (data.modality == Modality::kSensor) corpus.overlaps = overlaps_in(data.samples);
  } else {
    preparation.truth = classes_of(records.tags, reading);
    for (const Tags& row : records.tags) preparation.rows.push_back(row.place.name());
    data.labels.resize(records.tags.size());
  }
  data.class_names = reading.classes;
  data.classes = std::ssize(reading.classes);
  corpus.warnings = std::move(records.warnings);
  corpus.data = std::make_shared<Dataset>(std::move(data));
  corpus.preparation = std::make_shared<Preparation>(std::move(preparation));
  return corpus;
}

Array stacked(std::vector<Array> parts) {
  if (parts.size() == 1) return parts.front();
  Shape shape = parts.front().shape();
  shape[0] = 0;
  for (const Array& part : parts) shape[0] += part.shape()[0];
  check_size(shape, parts.front().dtype(), "the data");
  Array all(parts.front().dtype(), shape);
  auto out = all.bytes().begin();
  for (Array& part : parts) {
    out = std::ranges::copy(part.bytes(), out).out;
    part = {};
  }
  return all;
}

void check_size(const Shape& shape, DType dtype, const std::string& where) {
  const int64_t sample = count_of({shape.begin() + 1, shape.end()});
  if (sample >= 1 && sample <= kMaxSampleValues && count_of(shape) <= kMaxDataBytes / bytes_per_value(dtype)) return;
  throw InputError("{} would give samples of the shape {}; the limits are {} in all and 1 to {} values a sample", where,
                   shape, human_bytes(kMaxDataBytes), with_commas(kMaxSampleValues));
}

}  // namespace medley
