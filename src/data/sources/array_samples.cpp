#include "data/sources/array_samples.h"

#include <cmath>
#include <map>

#include "core/files.h"
#include "core/text.h"
#include "data/images/pixel_range.h"
#include "data/sources/paths.h"
#include "data/sources/sides.h"
#include "data/sources/targets.h"
#include "data/sources/windows.h"
#include "data/split/leaks.h"
#include "data/tables/column_names.h"
#include "data/tables/spellings.h"
#include "data/tables/table_samples.h"
#include "formats/archive.h"
#include "formats/arrays/npy.h"
#include "formats/tables/cells.h"
#include "medley/errors.h"

namespace medley {
namespace {

// An array, or why it could not be read, which matters only if it is needed.
struct Named {
  std::string where;
  Npy array;
  std::string fault;

  const Npy& get() const {
    if (!fault.empty()) throw InputError("{}: {}", where, fault);
    return array;
  }
};

// The arrays that describe the same samples.
struct ArrayGroup {
  std::string where;
  std::string client;
  std::map<std::string, Named> arrays;  // by name, in lower case and without "train" or "test"

  Names names() const {
    Names all;
    for (const auto& [name, array] : arrays) all.push_back(name);
    return all;
  }
  const Named& at(const std::string& name, std::string_view key) const {
    Side unused{};
    const auto found = arrays.find(without_side(lower_case(name), unused));
    if (found != arrays.end()) return found->second;
    throw InputError("{} has no array \"{}\" for {}; {}", where, name, key, suggest(name, names()));
  }
  std::string first_of(std::initializer_list<const char*> usual) const {
    const auto* found = std::ranges::find_if(usual, [&](const char* name) { return arrays.contains(name); });
    return found == usual.end() ? "" : *found;
  }
};

using ArrayGroups = std::map<std::pair<Side, size_t>, ArrayGroup>;

void check_claims(const std::vector<Entry>& files) {
  int64_t bytes = 0;
  for (const Entry& file : files) {
    if (is_archive(file.path)) {
      for_each_member(file.path, [&](const StoredFile& member) { bytes += std::min(member.size, kMaxDataBytes + 1); });
    } else {
      bytes += static_cast<int64_t>(fs::file_size(file.path));
    }
    if (bytes > kMaxDataBytes)
      throw PastLimit("with {}, the arrays pass the limit of {}", file.path.string(), human_bytes(kMaxDataBytes));
  }
}

ArrayGroups read_groups(const std::vector<Entry>& files) {
  check_claims(files);
  ArrayGroups groups;
  std::map<std::string, size_t> order;
  int64_t bytes = 0;
  for (const Entry& file : files) {
    const std::string where = is_archive(file.path) ? file.path : fs::absolute(file.path).parent_path();
    for_each_member(file.path, [&](const StoredFile& member) {
      if (!member.name.ends_with(".npy") || is_litter(member.name)) return;
      Side side = file.side;
      const std::string name = without_side(fs::path(member.name).stem().string(), side);
      ArrayGroup& group = groups[{side, order.emplace(where, order.size()).first->second}];
      group.where = files.size() == 1 ? file.path.string() : where;
      group.client = file.client;
      const auto [slot, fresh] = group.arrays.emplace(name, Named{.where = member.where});
      if (!fresh) throw InputError("{} and {} hold the same part of the data", slot->second.where, member.where);
      try {
        slot->second.array = read_npy(member.read);
      } catch (const InputError& error) {
        slot->second.fault = error.what();
      }
      bytes += std::ssize(slot->second.array.bytes);
      if (bytes > kMaxDataBytes) throw InputError("{} unpacks to over {}", where, human_bytes(kMaxDataBytes));
    });
  }
  if (groups.empty()) throw InputError("{} holds no arrays", files.front().path.string());
  return groups;
}

void choose_arrays(const ArrayGroup& group, Reading& reading) {
  const auto has = [&](const std::string& name) { return group.arrays.contains(lower_case(name)); };
  if (!reading.needs_labels()) {
    if (!has(reading.samples)) reading.samples.clear();
    if (!has(reading.label)) reading.label.clear();
    reading.client = reading.group = reading.side = "";
  }
  if (reading.samples.empty())
    reading.samples = group.first_of({"x", "images", "data", "features", "samples", "windows", "text", "arr_0"});
  if (reading.samples.empty() && group.arrays.size() == 1) reading.samples = group.arrays.begin()->first;
  if (reading.samples.empty() && group.arrays.size() > 1) {
    throw InputError("{} is not training data as it stands: name one of its arrays, {}, with data.samples", group.where,
                     fmt::join(group.names(), ", "));
  }
  group.at(reading.samples, "data.samples").get();
  if (!reading.classifies() && reading.task != TaskKind::kRegression) return;
  if (reading.label.empty()) reading.label = group.first_of({"y", "arr_1"});
  if (reading.label.empty()) reading.label = usual_label(group.names());
  if (reading.label.empty() && reading.needs_labels()) {
    throw InputError(
        "{} is not training data as it stands: it has no labels. Name their array with data.label, or the folder that "
        "holds y.npy with data.path",
        group.where);
  }
}

// Arrays beside the samples and the labels.
void settle_other_arrays(const ArrayGroup& group, RawSamples& records) {
  Reading& reading = records.preparation.reading;
  if (reading.guesses()) reading.client = usual_client(group.names());
  Names unused;
  for (const std::string& name : group.names()) {
    const auto names_it = [&](const std::string& key) {
      return !key.empty() && &group.at(key, "the config") == &group.arrays.at(name);
    };
    if (std::ranges::any_of(Names{reading.samples, reading.label, reading.client, reading.group, reading.side,
                                  reading.time, reading.event},
                            names_it) ||
        std::ranges::any_of(reading.labels, names_it)) {
      continue;
    }
    const bool patients = is_called_patient(name) && reading.group.empty();
    if (patients && reading.guesses()) {
      reading.group = name;
      records.note(fmt::format("the array \"{}\" seems to name patients, so split.group names it", name));
    } else if (patients) {
      records.warn(
          likely_leak(fmt::format("the array {0} seems to name patients, so one patient can be on both sides of the "
                                  "split. Set split.group = {0}",
                                  to_toml(name))));
    } else {
      unused.push_back(name);
    }
  }
  if (unused.empty()) return;
  records.note(
      fmt::format("these arrays are not used: {}; data.samples, data.label, data.client, data.side and "
                  "split.group can name them",
                  first_few(unused)));
}

// One value for each sample. Labels may be one-hot.
Names tag_values(const Named& named, int64_t rows) {
  const Npy& array = named.get();
  if (array.shape.empty() || array.shape[0] != rows || array.shape.size() > 2 || count_of(array.shape) < rows)
    throw InputError("{} has the shape {}, and there are {} samples", named.where, array.shape, with_commas(rows));
  if (count_of(array.shape) == rows) return array.texts();
  if (array.is_text()) throw InputError("{} has several strings for each sample", named.where);
  const Array numbers = array.numbers(DType::kFloat32);
  Names values;
  for (int64_t row = 0; row < rows; ++row) {
    const auto flags = numbers.values<float>().subspan(row * array.shape[1], array.shape[1]);
    if (std::ranges::count(flags, 1.0F) != 1 || std::ranges::count(flags, 0.0F) != array.shape[1] - 1)
      throw InputError("{}: row {} has several values, and is not one-hot", named.where, row);
    values.push_back(std::to_string(std::ranges::find(flags, 1.0F) - flags.begin()));
  }
  return values;
}

Modality likely_modality(const Npy& x) {
  const bool pixels = x.kind == 'u' && x.item == 1;
  if (x.is_text()) return Modality::kText;
  if (x.shape.size() == 2) return Modality::kTable;
  if (x.shape.size() == 3) return pixels || x.shape[1] == x.shape[2] ? Modality::kImage : Modality::kSensor;
  return !pixels && x.shape.size() == 4 && x.shape[2] == 1 ? Modality::kSensor : Modality::kImage;
}

// Time is the longer side.
Array as_windows(const Npy& x, DType dtype) {
  const Shape& s = x.shape;
  if (s.size() == 3 && s[1] > s[2]) return x.numbers(dtype, {0, 2, 1}).reshaped({s[0], s[2], 1, s[1]});
  if (s.size() > 4 || (s.size() == 4 && s[2] != 1)) throw InputError("its shape {} is not that of windows", s);
  return x.numbers(dtype).reshaped({s[0], s.size() == 2 ? 1 : s[1], 1, s.back()});
}

Array as_levels(const Array& values, RawSamples& records) {
  constexpr float kFarthest = 65'535;
  Reading& reading = records.preparation.reading;
  const auto [least, greatest] = std::ranges::minmax(values.values<float>());
  if (least < -kFarthest || greatest > kFarthest)
    throw InputError("its whole numbers are not pixels of 8 or 16 bits. Is data.kind right?");
  const PixelRange found{static_cast<int64_t>(least), static_cast<int64_t>(greatest)};
  const PixelRange range = reading.pixel_range.value_or(round_range(found));
  if (!reading.pixel_range && !reading.guesses()) {
    throw InputError(
        "its whole numbers are not pixels of 0 to 255. If they are images, set data.pixel_range = [{}, {}], "
        "and otherwise data.kind",
        range.low, range.high);
  }
  reading.pixel_range = range;
  Array levels(DType::kUint8, values.shape());
  std::ranges::transform(values.values<float>(), levels.values<uint8_t>().begin(), [&](float value) {
    return static_cast<uint8_t>(range.level_of(static_cast<int64_t>(value)));
  });
  if (found.joined(range) != range) {
    records.warn(
        fmt::format("values from {} to {} reach outside data.pixel_range, and become plain black or white there",
                    found.low, found.high));
  }
  return levels;
}

// Whole values up to 255 are pixels, whatever their type. Other floating-point values have been scaled already.
Array as_images(const Npy& x, RawSamples& records) {
  const Shape& s = x.shape;
  const auto is_depth = [](int64_t side) { return side == 1 || side == 3; };
  const bool last = s.size() == 4 && !is_depth(s[1]) && is_depth(s[3]);
  if (s.size() != 3 && !last && (s.size() != 4 || (!is_depth(s[1]) && s[1] > std::min(s[2], s[3]))))
    throw InputError("its shape {} is not that of images: [n, height, width], with channels second or last", s);
  const std::vector<size_t> axes = last ? std::vector<size_t>{0, 3, 1, 2} : std::vector<size_t>();
  Array images;
  if (x.kind != 'u' || x.item != 1) {
    images = x.numbers(DType::kFloat32, axes);
    if (!images.all_finite()) throw InputError("its images hold NaN or infinity");
    const auto is_pixel = [](float value) { return value >= 0 && value <= kWhite && value == std::floor(value); };
    const bool pixels = std::ranges::all_of(images.values<float>(), is_pixel);
    if (x.kind != 'f' && (!pixels || records.preparation.reading.pixel_range)) {
      images = as_levels(images, records);
    } else if (pixels && (x.kind == 'i' || x.kind == 'u' || std::ranges::max(images.values<float>()) > 1)) {
      images = {};
    }
  }
  if (images.count() == 0) images = x.numbers(DType::kUint8, axes);
  return s.size() == 3 ? images.reshaped({s[0], 1, s[1], s[2]}) : images;
}

Array as_text(const Npy& x, const Reading& reading) {
  const int64_t length = reading.length;
  const Spellings spellings(reading);
  if (x.shape.size() != (x.is_text() ? 1 : 2)) throw InputError("its shape {} is not that of text", x.shape);
  if (!x.is_text()) return x.numbers(DType::kFloat32);
  check_size({x.shape[0], length - 1}, DType::kFloat32, "it");
  Array samples(DType::kFloat32, {x.shape[0], length - 1});
  int64_t row = 0;
  for (const std::string& text : x.texts())
    write_words(spellings.fold(text), samples.values<float>().subspan(row++ * (length - 1), length - 1));
  return samples;
}

template <class T>
void check_range(const Array& samples) {
  const auto values = samples.values<T>();
  const auto huge =
      std::ranges::find_if(values, [](T value) { return std::abs(value) > std::numeric_limits<float>::max(); });
  if (huge == values.end()) return;
  throw InputError("sample {} holds {}, which is too large for a network",
                   (huge - values.begin()) / (samples.count() / samples.shape()[0]), *huge);
}

Array samples_in(const Npy& x, RawSamples& records) {
  const Reading& reading = records.preparation.reading;
  const Modality modality = records.data.modality;
  if (x.shape.size() < (x.is_text() ? 1 : 2) || count_of(x.shape) == 0)
    throw InputError("an array of the shape {} is not training data, which has a row for each sample", x.shape);
  check_size(x.shape, DType::kUint8, "it");
  if (modality == Modality::kImage) return as_images(x, records);
  if (modality == Modality::kText) return as_text(x, reading);
  if (modality == Modality::kSensor) {
    const bool wide = x.item > (x.kind == 'f' ? 4 : 2);
    const Array windows = as_windows(x, wide ? DType::kFloat64 : DType::kFloat32);
    (wide ? check_range<double> : check_range<float>)(windows);
    return wide ? narrowed(windows, reading) : windows;
  }
  const Array rows = x.numbers(DType::kFloat64).reshaped({x.shape[0], count_of(x.shape) / x.shape[0]});
  check_range<double>(rows);
  return rows;
}

// One array may hold several labels.
void add_array_targets(const ArrayGroup& group, std::span<Tags> tags, RawSamples& records) {
  const Reading& reading = records.preparation.reading;
  std::vector<Names> columns;
  Names names;
  for (const auto& [name, key] : reading.target_columns()) {
    if (!reading.needs_labels() && !group.arrays.contains(lower_case(name))) return;
    if (name.empty()) throw InputError("{}: name the array of its targets with {}", group.where, key);
    const Named& named = group.at(name, key);
    const Names cells = named.get().texts();
    const size_t width = cells.size() / tags.size();
    if (named.array.shape.empty() || std::cmp_not_equal(named.array.shape[0], tags.size()) || width == 0 ||
        (width > 1 && (reading.task != TaskKind::kMultilabel || named.array.shape.size() > 2))) {
      throw InputError("{} has the shape {}, and {} needs a value for each of {} samples", named.where,
                       named.array.shape, key, with_commas(std::ssize(tags)));
    }
    for (size_t column = 0; column < width; ++column) {
      names.push_back(width == 1 ? name : fmt::format("{}[{}]", name, column));
      columns.emplace_back();
      for (size_t at = column; at < cells.size(); at += width) columns.back().push_back(cells[at]);
    }
  }
  if (reading.task == TaskKind::kMultilabel) records.data.class_names = names;
  std::vector<std::string_view> cells(columns.size());
  for (size_t row = 0; row < tags.size(); ++row) {
    for (size_t i = 0; i < columns.size(); ++i) cells[i] = columns[i][row];
    set_targets(tags[row], cells, names, '.', reading);
  }
}

void add_tags(const ArrayGroup& group, Side side, int64_t rows, RawSamples& records) {
  const Reading& reading = records.preparation.reading;
  const auto where = std::make_shared<const std::string>(group.where);
  const Spellings spellings(reading);
  const size_t first = records.tags.size();
  for (int64_t row = 0; row < rows; ++row)
    records.tags.push_back({.place = {where, row, Place::Style::kIndex}, .side = side, .client = group.client});
  const auto copy = [&](const std::string& name, std::string_view key, std::string Tags::* tag) {
    if (name.empty()) return;
    const Names values = tag_values(group.at(name, key), rows);
    for (int64_t row = 0; row < rows; ++row) {
      const std::string_view cell = trimmed(values[row]);
      records.tags[first + row].*tag = tag != &Tags::label && spellings.is_blank_word(cell) ? "" : cell;
    }
  };
  if (reading.classifies()) {
    copy(reading.label, "data.label", &Tags::label);
  } else {
    add_array_targets(group, std::span(records.tags).subspan(first), records);
  }
  copy(reading.client, "data.client", &Tags::client);
  copy(reading.group, "split.group", &Tags::group);
  if (reading.side.empty()) return;
  const Names sides = tag_values(group.at(reading.side, "data.side"), rows);
  for (int64_t row = 0; row < rows; ++row) set_side(records.tags[first + row], trimmed(sides[row]), reading.side);
}

void take_samples(ArrayGroups& groups, RawSamples& records) {
  const Reading& reading = records.preparation.reading;
  Reading& settled = records.preparation.reading;
  choose_arrays(groups.begin()->second, settled);
  if (reading.needs_labels()) settle_other_arrays(groups.begin()->second, records);

  if (groups.begin()->first.first != groups.rbegin()->first.first && reading.side.empty())
    records.note("arrays with val or test in their names are held out; split.keep_sides says whether they stay so");

  std::vector<Array> parts;
  for (auto& [key, group] : groups) {
    const Named& named = group.at(settled.samples, "data.samples");
    const Npy& x = named.get();
    if (parts.empty()) {
      const Modality modality = records.data.modality = reading.kind.value_or(likely_modality(x));
      records.preparation.raw = modality == Modality::kText ? x.is_text() : modality != Modality::kImage;
    }
    try {
      parts.push_back(samples_in(x, records));
    } catch (const InputError& error) {
      throw InputError("{}: {}", named.where, error.what());
    }
    const auto sides = [](const Array& part) { return std::span(part.shape()).subspan(1); };
    if ((parts.back().dtype() != parts.front().dtype() && records.data.modality != Modality::kSensor) ||
        !std::ranges::equal(sides(parts.back()), sides(parts.front()))) {
      throw InputError("{} gives samples as {}, and the arrays before it as {}", named.where, parts.back().describe(),
                       parts.front().describe());
    }
    add_tags(group, key.first, x.shape[0], records);
    group.arrays.clear();
  }
  records.data.samples = stacked(std::move(parts));
}

}  // namespace

bool is_array_name(const std::string& name) { return name.ends_with(".npy") || name.ends_with(".npz"); }

RawSamples read_arrays(std::vector<Entry> files, const Reading& reading) {
  RawSamples records{.preparation = {.reading = reading}};
  if (reading.needs_labels())
    name_clients(files, std::ranges::all_of(files, [](const Entry& file) { return is_archive(file.path); }), records);
  for (const Entry& file : files) records.files.push_back(file.path);
  ArrayGroups groups = read_groups(files);
  take_samples(groups, records);
  return records;
}

RawSamples read_arrays(const Arrays& arrays, const Reading& reading) {
  constexpr std::string_view kKinds = "buiff";  // NumPy's letters, in DType's order
  ArrayGroups groups;
  for (const auto& [name, array] : arrays) {
    Side side = Side::kTrain;
    const std::string plain = without_side(lower_case(name), side);
    ArrayGroup& group = groups[{side, 0}];
    group.where = kInMemory;
    group.arrays[plain] = {
        .where = fmt::format("the array \"{}\"", name),
        .array = {.shape = array.shape(),
                  .kind = kKinds[static_cast<size_t>(array.dtype())],
                  .item = bytes_per_value(array.dtype()),
                  .bytes = {reinterpret_cast<const char*>(array.bytes().data()), array.bytes().size()}}};
  }
  RawSamples records{.preparation = {.reading = reading}};
  take_samples(groups, records);
  return records;
}

}  // namespace medley
