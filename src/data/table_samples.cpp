#include "data/table_samples.h"

#include <cmath>
#include <limits>

#include "core/error.h"
#include "core/stop.h"
#include "data/cells.h"
#include "data/columns.h"
#include "data/reading_options.h"

namespace medley {
namespace {

double number_at(const TableFile& table, const Column& column, size_t row, const Gaps& gaps) {
  const std::string_view cell = column[row];
  if (gaps.among_numbers(cell, table.decimal)) return std::numeric_limits<double>::quiet_NaN();
  const auto refusal = [&](std::string_view why) {
    return InputError(R"({}:{}: "{:.40}" in column "{}" {})", table.where, table.lines[row], cell, column.name, why);
  };
  const std::optional<double> number = number_in(cell, table.decimal);
  if (!number) throw refusal("is not a number. Mend it, or add it to data.missing");
  if (std::abs(*number) > std::numeric_limits<float>::max()) throw refusal("is too large for a network");
  if (!table.decimal_is_sure && number_in(cell, table.decimal == '.' ? ',' : '.').value_or(*number) != *number)
    throw refusal(R"(could have decimals or thousands. Set data.decimal to "." or ",")");
  return *number;
}

Array values_of(const TableFile& table, const Names& numeric, const Names& categorical, const Gaps& gaps,
                Preparation& preparation) {
  constexpr size_t kMostNamed = 4096;  // far more than get an input each
  const size_t width = numeric.size() + categorical.size();
  const Shape shape{std::ssize(table.lines), static_cast<int64_t>(width)};
  check_size(shape, DType::kFloat64, table.where);
  Array samples(DType::kFloat64, shape);
  const std::span<double> out = samples.values<double>();
  for (size_t i = 0; i < numeric.size(); ++i) {
    check_stop();
    const Column& column = table.at(numeric[i], "data.numeric");
    for (size_t row = 0; row < table.rows(); ++row) out[row * width + i] = number_at(table, column, row, gaps);
  }
  preparation.levels.resize(categorical.size());
  for (size_t i = numeric.size(); i < width; ++i) {
    std::map<double, std::string>& levels = preparation.levels[i - numeric.size()];
    const Column& column = table.at(categorical[i - numeric.size()], "data.categorical");
    for (size_t row = 0; row < table.rows(); ++row) {
      const bool missing = gaps.among_words(column[row], table.decimal);
      out[row * width + i] = static_cast<double>(hash_of(missing ? "" : key_of(column[row], table.decimal)));
      if (levels.size() < kMostNamed) levels.try_emplace(out[row * width + i], missing ? "" : trimmed(column[row]));
    }
  }
  return samples;
}

Array words_of(const TableFile& table, const Names& names, int64_t length) {
  const Shape shape{std::ssize(table.lines), length - 1};
  check_size(shape, DType::kFloat32, table.where);
  Array samples(DType::kFloat32, shape);
  std::vector<const Column*> columns;
  columns.reserve(names.size());
  for (const std::string& name : names) columns.push_back(&table.at(name, "data.text"));
  for (size_t row = 0; row < table.rows(); ++row) {
    check_stop();
    std::string text;
    for (const Column* column : columns) (text += (*column)[row]) += ' ';
    write_words(text, samples.values<float>().subspan(row * shape[1], shape[1]));
  }
  return samples;
}

std::vector<Tags> tags_of(const TableFile& table, const Entry& file, const Reading& reading) {
  std::vector<Tags> tags(table.rows());
  const auto where = std::make_shared<const std::string>(table.where);
  for (size_t row = 0; row < table.rows(); ++row)
    tags[row] = {.place = {where, table.lines[row], Place::Style::kLine}, .side = file.side, .client = file.client};
  const auto copy = [&](const std::string& name, std::string_view key, std::string Tags::* tag) {
    if (name.empty() || (!reading.needs_labels() && table.find(name) == nullptr)) return;
    const Column& column = table.at(name, key);
    for (size_t row = 0; row < table.rows(); ++row) {
      const std::string_view cell = is_blank(column[row]) ? "" : column[row];
      const bool respelt = table.decimal != '.' && number_in(cell, table.decimal);
      tags[row].*tag = respelt ? key_of(cell, table.decimal) : std::string(cell);
    }
  };
  copy(reading.label, "data.label", &Tags::label);
  copy(reading.client, "data.client", &Tags::client);
  copy(reading.group, "split.group", &Tags::group);
  return tags;
}

// A window never spans a change of label, client or group. It takes the tags of its first row.
Array windows_of(const Array& rows, std::vector<Tags>& tags, const Reading& reading, const std::string& where) {
  std::vector<int64_t> starts;
  for (int64_t row = 0, start = 0, run = 0; row < std::ssize(tags); ++row) {
    if (tags[row].label != tags[run].label || tags[row].client != tags[run].client ||
        tags[row].group != tags[run].group)
      start = run = row;
    if (row + 1 - start < reading.window) continue;
    starts.push_back(start);
    start += reading.step;
  }
  const int64_t channels = rows.shape()[1];
  const Shape shape{std::ssize(starts), channels, 1, reading.window};
  check_size(shape, DType::kFloat32, where);
  Array windows(DType::kFloat32, shape);
  const std::span<const double> values = rows.values<double>();
  auto out = windows.values<float>().begin();
  std::vector<Tags> kept;
  for (const int64_t start : starts) {
    for (int64_t c = 0; c < channels; ++c) {
      for (int64_t row = start; row < start + reading.window; ++row)
        *out++ = static_cast<float>(values[row * channels + c]);
    }
    kept.push_back(tags[start]);
  }
  tags = std::move(kept);
  return windows;
}

Modality modality_of(const Reading& reading, const Names& categorical, const Names& text) {
  if (reading.window > 0 && !(categorical.empty() && text.empty())) {
    throw InputError("data.window needs columns of numbers, and \"{}\" is none. List it in data.ignore",
                     (text.empty() ? categorical : text).front());
  }
  const Modality plain = text.empty() ? Modality::kTable : Modality::kText;
  const Modality found = reading.window > 0 ? Modality::kSensor : plain;
  if (reading.kind.value_or(found) == found) return found;
  throw InputError("{} data is needed, and these tables give {} data; data.text and data.window decide that",
                   options::kKindNames[static_cast<size_t>(reading.kind.value_or(found))],
                   options::kKindNames[static_cast<size_t>(found)]);
}

// Files without a header take the names of a file that has one, if they are as wide.
void share_names(std::vector<TableFile>& tables, Reading& reading) {
  const auto named = std::ranges::find(tables, true, &TableFile::has_header);
  for (TableFile& table : tables) {
    if (named == tables.end() || table.has_header || table.columns.size() != named->columns.size()) continue;
    if (!reading.columns.empty()) continue;
    for (size_t i = 0; i < table.columns.size(); ++i) table.columns[i].name = named->columns[i].name;
    table.warnings.push_back(fmt::format("{} has no header, so it is given that of {}", table.where, named->where));
  }
  if (named != tables.end() || !reading.needs_labels()) return;
  reading.header = false;
  reading.columns.clear();
  for (const Column& column : tables.front().columns) reading.columns.push_back(column.name);
}

}  // namespace

void write_words(std::string_view text, std::span<float> sample) {
  auto out = sample.begin();
  for_each_word(text, [&](std::string_view word) {
    *out++ = static_cast<float>(hash_of(word) % kWordBuckets + 1);
    return out != sample.end();
  });
  std::fill(out, sample.end(), 0.0F);
}

Records read_tables(std::vector<Entry> files, const Reading& reading) {
  if (reading.needs_labels()) name_clients(files, true);
  Records records{.preparation = {.reading = reading, .raw = true}};
  Reading& settled = records.preparation.reading;
  std::vector<TableFile> tables;
  for (const Entry& file : files) {
    tables.push_back(read_table(file.path, reading));
    records.files.push_back(file.path);
  }
  share_names(tables, settled);
  for (const TableFile& table : tables) std::ranges::copy(table.warnings, std::back_inserter(records.warnings));
  settle_columns(tables, records);
  const Names numeric = settled.numeric.value_or(Names());
  const Names categorical = settled.categorical.value_or(Names());
  const Names text = settled.text.value_or(Names());
  records.data.modality = modality_of(settled, categorical, text);

  std::vector<Array> parts;
  for (size_t i = 0; i < tables.size(); ++i) {
    const TableFile table = std::move(tables[i]);
    std::vector<Tags> tags = tags_of(table, files[i], settled);
    const Array rows = text.empty() ? values_of(table, numeric, categorical, Gaps(settled.missing), records.preparation)
                                    : words_of(table, text, settled.length);
    parts.push_back(settled.window > 0 ? windows_of(rows, tags, settled, table.where) : rows);
    if (tags.empty()) throw InputError("{} has no {} rows running with one label", table.where, settled.window);
    records.tags.insert(records.tags.end(), std::make_move_iterator(tags.begin()), std::make_move_iterator(tags.end()));
  }
  records.data.samples = stacked(std::move(parts));
  return records;
}

}  // namespace medley
