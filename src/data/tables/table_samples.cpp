#include "data/tables/table_samples.h"

#include <cmath>
#include <limits>
#include <numeric>
#include <unordered_set>

#include "core/threads/run_context.h"
#include "data/dictionary/conformance.h"
#include "data/images/image_folder.h"
#include "data/images/image_table.h"
#include "data/reading_options.h"
#include "data/sources/labels.h"
#include "data/sources/paths.h"
#include "data/sources/sides.h"
#include "data/sources/targets.h"
#include "data/sources/windows.h"
#include "data/tables/cohort.h"
#include "data/tables/column_names.h"
#include "data/tables/columns.h"
#include "data/tables/spellings.h"
#include "data/tables/task_guess.h"
#include "formats/tables/cells.h"
#include "medley/errors.h"

namespace medley {
namespace {

TableOptions table_options(const Reading& reading) {
  TableOptions options{
      .first_rules = reading.rules == 1,
      .binding = reading.needs_labels(),
      .header = reading.header,
      .columns = reading.columns,
      .skip_lines = reading.skip_lines,
      .decimal = reading.decimal,
      .sheet = reading.sheet,
      .label = reading.label,
      .expected = {reading.client, reading.group, reading.images, reading.time, reading.target_columns().back().first},
      .is_familiar = [](const Names& names) { return !usual_label(names).empty(); }};
  for (const Names& names : {reading.columns, reading.text.value_or(Names()), reading.categorical.value_or(Names()),
                             reading.numeric.value_or(Names())})
    std::ranges::copy(names, std::back_inserter(options.expected));
  for (size_t i = 0; reading.mapping && i < reading.mapping->columns.size(); ++i)
    options.expected.push_back(reading.mapping->columns[i].from);
  return options;
}

double number_at(const TableFile& table, const Column& column, size_t row, const Spellings& spellings) {
  const std::string_view cell = column[row];
  if (spellings.is_missing_number(cell, table.decimal)) return std::numeric_limits<double>::quiet_NaN();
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

// The raw values of one categorical column, over all files.
class CategoryReader {
 public:
  double value_of(std::string_view cell, char decimal, const Spellings& spellings) {
    constexpr size_t kMostNamed = 16'384;  // far more than get an input each
    const bool missing = spellings.is_missing_category(cell, decimal);
    const auto value = static_cast<double>(hash_of(missing ? "" : spellings.category_key(cell, decimal)));
    if (levels.size() >= kMostNamed) return value;
    const std::string& name = levels.try_emplace(value, missing ? "" : cell).first->second;
    if (!missing && name != cell && (merged.empty() || is_number(merged.front()))) merged = {name, std::string(cell)};
    return value;
  }

  std::map<double, std::string> levels;
  Names merged;  // two spellings of one value, in words if there are any
};

Array values_of(const TableFile& table, const Reading& reading, std::vector<CategoryReader>& categories) {
  const Spellings spellings(reading);
  const Names numeric = reading.numeric.value_or(Names());
  const Names categorical = reading.categorical.value_or(Names());
  const size_t width = numeric.size() + categorical.size();
  const Shape shape{std::ssize(table.lines), static_cast<int64_t>(width)};
  check_size(shape, DType::kFloat64, table.where);
  Array samples(DType::kFloat64, shape);
  const std::span<double> out = samples.values<double>();
  for (size_t i = 0; i < numeric.size(); ++i) {
    check_stop();
    const Column& column = table.at(numeric[i], "data.numeric").numbers();
    for (size_t row = 0; row < table.rows(); ++row) out[row * width + i] = number_at(table, column, row, spellings);
  }
  for (size_t i = 0; i < categorical.size(); ++i) {
    const Column& column = table.at(categorical[i], "data.categorical");
    for (size_t row = 0; row < table.rows(); ++row)
      out[row * width + numeric.size() + i] = categories[i].value_of(column[row], table.decimal, spellings);
  }
  return samples;
}

Array words_of(const TableFile& table, const Names& names, const Reading& reading) {
  const Spellings spellings(reading);
  const Shape shape{std::ssize(table.lines), reading.length - 1};
  check_size(shape, DType::kFloat32, table.where);
  Array samples(DType::kFloat32, shape);
  std::vector<const Column*> columns;
  columns.reserve(names.size());
  for (const std::string& name : names) columns.push_back(&table.at(name, "data.text"));
  for (size_t row = 0; row < table.rows(); ++row) {
    check_stop();
    std::string text;
    for (const Column* column : columns) (text += (*column)[row]) += ' ';
    write_words(spellings.fold(text), samples.values<float>().subspan(row * shape[1], shape[1]));
  }
  return samples;
}

void add_table_targets(const TableFile& table, std::vector<Tags>& tags, const Reading& reading) {
  std::vector<const Column*> columns;
  Names names;
  for (const auto& [name, key] : reading.target_columns()) {
    if (!reading.needs_labels() && table.find(name) == nullptr) return;
    columns.push_back(&table.at(name, key).numbers());
    names.push_back(name);
  }
  const Spellings spellings(reading);
  std::vector<std::string_view> cells(columns.size());
  for (size_t row = 0; row < table.rows(); ++row) {
    for (size_t i = 0; i < columns.size(); ++i) cells[i] = (*columns[i])[row];
    set_targets(tags[row], cells, names, table.decimal, reading);
    if (!table.decimal_is_sure && reading.task != TaskKind::kMultilabel)
      number_at(table, *columns.front(), row, spellings);
  }
}

std::vector<Tags> tags_of(const TableFile& table, const Entry& file, const Reading& reading) {
  const Spellings spellings(reading);
  std::vector<Tags> tags(table.rows());
  const auto where = std::make_shared<const std::string>(table.where);
  for (size_t row = 0; row < table.rows(); ++row)
    tags[row] = {.place = {where, table.lines[row], Place::Style::kLine}, .side = file.side, .client = file.client};
  const auto copy = [&](const std::string& name, std::string_view key, std::string Tags::* tag) {
    if (name.empty() || (!reading.needs_labels() && table.find(name) == nullptr)) return;
    const Column& column = table.at(name, key);
    for (size_t row = 0; row < table.rows(); ++row) {
      const std::string_view cell = tag != &Tags::label && spellings.is_blank_word(column[row]) ? "" : column[row];
      const bool respelt = table.decimal != '.' && number_in(cell, table.decimal);
      tags[row].*tag = respelt ? spellings.category_key(cell, table.decimal) : std::string(cell);
    }
  };
  if (reading.classifies()) {
    copy(reading.label, "data.label", &Tags::label);
  } else {
    add_table_targets(table, tags, reading);
  }
  copy(reading.client, "data.client", &Tags::client);
  copy(reading.group, "split.group", &Tags::group);
  if (reading.side.empty() || !reading.needs_labels()) return tags;
  const Column& sides = table.at(reading.side, "data.side");
  for (size_t row = 0; row < table.rows(); ++row) set_side(tags[row], sides[row], sides.name);
  return tags;
}

void add_ids(const TableFile& table, const std::vector<Tags>& tags, RawSamples& records) {
  const Reading& reading = records.preparation.reading;
  const Column* column = reading.needs_labels() || reading.id.empty() ? nullptr : table.find(reading.id);
  if (column == nullptr) return;
  Names& ids = records.preparation.ids;
  ids.resize(records.tags.size());
  for (const Tags& row : tags)
    ids.emplace_back((*column)[std::ranges::lower_bound(table.lines, row.place.number) - table.lines.begin()]);
}

// A window never spans a change of label, client, group or side. It takes the tags of its first row.
Array windows_of(const Array& rows, std::vector<Tags>& tags, const Reading& reading, const std::string& where) {
  std::vector<int64_t> starts;
  for (int64_t row = 0, start = 0, run = 0; row < std::ssize(tags); ++row) {
    if (tags[row].label != tags[run].label || tags[row].targets != tags[run].targets ||
        tags[row].client != tags[run].client || tags[row].group != tags[run].group || tags[row].side != tags[run].side)
      start = run = row;
    if (row + 1 - start < reading.window) continue;
    starts.push_back(start);
    start += reading.step;
  }
  const int64_t channels = rows.shape()[1];
  const Shape shape{std::ssize(starts), channels, 1, reading.window};
  check_size(shape, DType::kFloat32, where);
  const Array windows(DType::kFloat64, shape);
  const std::span<const double> values = rows.values<double>();
  auto out = windows.values<double>().begin();
  std::vector<Tags> kept;
  for (const int64_t start : starts) {
    for (int64_t c = 0; c < channels; ++c) {
      for (int64_t row = start; row < start + reading.window; ++row) *out++ = values[row * channels + c];
    }
    kept.push_back(tags[start]);
  }
  tags = std::move(kept);
  return narrowed(windows, reading);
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
    table.index_names();
    table.warnings.push_back(fmt::format("{} has no header, so it is given that of {}", table.where, named->where));
  }
  if (named != tables.end() || !reading.needs_labels()) return;
  reading.header = false;
  reading.columns.clear();
  for (const Column& column : tables.front().columns) reading.columns.push_back(column.name);
}

// A file that is named like a note is data if it has the columns of the others. Leaves in `files` those that are.
std::vector<TableFile> read_files(std::vector<Entry>& files, RawSamples& records) {
  const Reading& reading = records.preparation.reading;
  const auto sure = std::ranges::find(files, false, &Entry::doubtful);
  TableFile model = read_table(sure->path, table_options(reading));
  std::vector<TableFile> tables(files.size());
  for (auto file = files.begin(); file != files.end(); ++file) {
    if (file == sure) continue;
    try {
      TableFile table = read_table(file->path, table_options(reading));
      const auto is_known = [&](const Column& column) { return model.find(column.name) != nullptr; };
      if (!file->doubtful ||
          (table.columns.size() == model.columns.size() && std::ranges::all_of(table.columns, is_known))) {
        tables[file - files.begin()] = std::move(table);
        continue;
      }
      throw InputError("{} has other columns than {}", table.where, model.where);
    } catch (const InputError& error) {
      if (!file->doubtful) throw;
      records.warn(fmt::format(
          "{}. By its name it is a note, so it is not used; data.files or data.exclude would decide", error.what()));
      file->path.clear();
    }
  }
  tables[sure - files.begin()] = std::move(model);
  std::erase_if(files, [](const Entry& file) { return file.path.empty(); });
  std::erase_if(tables, [](const TableFile& table) { return table.columns.empty(); });
  return tables;
}

bool has_more_values_than(int64_t limit, const Column* column, const Spellings& spellings) {
  std::unordered_set<uint64_t> values;
  for (size_t row = 0; column != nullptr && row < column->size(); ++row) {
    if (!is_blank_number((*column)[row])) values.insert(hash_of(spellings.label_key((*column)[row])));
    if (std::ssize(values) > limit) return true;
  }
  return false;
}

bool are_whole(const Column& column) {
  for (size_t row = 0; row < column.size(); ++row) {
    if (column[row].find_first_of(".,") != std::string_view::npos) return false;
  }
  return true;
}

// The first rows of a large file may show it to be past a limit. Any other fault is left to the full reading.
void check_start(const Entry& file, const Reading& reading) try {
  const TableFile table = read_table(file.path, table_options(reading), Portion::kStartOfLarge);
  if (!reading.needs_labels()) return;
  Names names;
  for (const Column& column : table.columns) names.push_back(column.name);
  const Spellings spellings(reading);
  const Column* labels = table.find(reading.label.empty() ? usual_label(names) : reading.label);
  // On a first look, so many numbers are a regression's.
  const bool amounts = reading.task_is_open && labels != nullptr && is_number((*labels)[0]) && !are_whole(*labels);
  if (reading.classifies() && !amounts && reading.classes.empty() &&
      has_more_values_than(kMaxClasses, labels, spellings))
    refuse_classes(table.where);
  if (has_more_values_than(kMaxClients, table.find(reading.client), spellings)) refuse_clients(table.where);
} catch (const PastLimit&) {
  throw;
} catch (const InputError&) {
  return;
}

// In the order of `files`, which have been sorted by side since they were read.
std::vector<TableFile> in_order_of(const std::vector<Entry>& files, std::vector<TableFile> tables) {
  std::map<std::string, TableFile> by_path;
  for (TableFile& table : tables) by_path[table.where] = std::move(table);
  for (size_t i = 0; i < files.size(); ++i) {
    tables[i] = std::move(by_path[files[i].path]);
  }
  return tables;
}

// A file of which data.where leaves no row is no client.
void drop_empty(std::vector<TableFile>& tables, std::vector<Entry>& files, RawSamples& records) {
  for (size_t i = tables.size(); i-- > 0;) {
    if (tables[i].rows() > 0) continue;
    records.warn(fmt::format("data.where leaves no row of {}", tables[i].where));
    tables.erase(tables.begin() + static_cast<int64_t>(i));
    files.erase(files.begin() + static_cast<int64_t>(i));
  }
}

// Rows are left out and sorted before any image is decoded, with the numbers of their files standing in for samples.
void read_named_images(const std::vector<TableFile>& tables, const std::vector<Entry>& files, RawSamples& records) {
  Reading& reading = records.preparation.reading;
  if (reading.id.empty() && !reading.needs_labels()) reading.id = reading.images;
  std::vector<fs::path> paths;
  for (size_t i = 0; i < tables.size(); ++i) {
    std::vector<Tags> tags = tags_of(tables[i], files[i], reading);
    mark_subgroups(tables[i], tags, records);
    add_ids(tables[i], tags, records);
    std::ranges::move(tags, std::back_inserter(records.tags));
    std::ranges::move(images_named_in(tables[i], reading.images), std::back_inserter(paths));
  }
  Rows numbers(paths.size());
  std::iota(numbers.begin(), numbers.end(), 0);
  records.data.samples = Array::from(numbers);
  if (reading.needs_labels()) arrange_rows(records);
  std::vector<fs::path> used;
  for (const int64_t number : records.data.samples.values<int64_t>()) used.push_back(paths[number]);
  records.preparation.raw = false;
  decode_images(tables.front().where, used, records);
  std::ranges::copy(used, std::back_inserter(records.files));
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

RawSamples read_tables(std::vector<Entry> files, const Reading& reading) {
  RawSamples records{.preparation = {.reading = reading, .raw = true}};
  Reading& settled = records.preparation.reading;
  check_start(*std::ranges::find(files, false, &Entry::doubtful), reading);
  std::vector<TableFile> tables = read_files(files, records);
  if (reading.needs_labels()) name_clients(files, true, records);
  tables = in_order_of(files, std::move(tables));
  share_names(tables, settled);
  for (const TableFile& table : tables) {
    records.files.push_back(table.where);
    std::ranges::copy(table.warnings, std::back_inserter(records.warnings));
    std::ranges::copy(table.notes, std::back_inserter(records.preparation.notes));
  }
  conform_tables(tables, records);
  const Dictionary for_conditions = settled.drafts_dictionary ? draft_for_conditions(tables, settled) : Dictionary();
  select_cohort(tables, files, records);
  drop_empty(tables, files, records);
  if (settled.guesses() && settled.images.empty()) settled.images = column_of_images(tables.front());
  guess_task(tables, records);
  settle_columns(tables, files, records);
  if (settled.drafts_dictionary)
    records.preparation.drafted = std::make_shared<Dictionary>(draft_dictionary(tables, settled, for_conditions));
  if (!settled.images.empty()) {
    read_named_images(tables, files, records);
    return records;
  }
  const Names categorical = settled.categorical.value_or(Names());
  const Names text = settled.text.value_or(Names());
  records.data.modality = modality_of(settled, categorical, text);

  std::vector<Array> parts;
  std::vector<CategoryReader> categories(categorical.size());
  for (size_t i = 0; i < tables.size(); ++i) {
    const TableFile table = std::move(tables[i]);
    std::vector<Tags> tags = tags_of(table, files[i], settled);
    mark_subgroups(table, tags, records);
    const Array rows = text.empty() ? values_of(table, settled, categories) : words_of(table, text, settled);
    parts.push_back(settled.window > 0 ? windows_of(rows, tags, settled, table.where) : rows);
    if (tags.empty()) throw InputError("{} has no {} rows running with one label", table.where, settled.window);
    add_ids(table, tags, records);
    records.tags.insert(records.tags.end(), std::make_move_iterator(tags.begin()), std::make_move_iterator(tags.end()));
  }
  for (size_t i = 0; i < categories.size(); ++i) {
    records.preparation.levels.push_back(std::move(categories[i].levels));
    if (!categories[i].merged.empty())
      tell_of_merged(categories[i].merged, fmt::format("column \"{}\"", categorical[i]), records);
  }
  add_levels_of_dictionary(records.preparation);
  records.data.samples = stacked(std::move(parts));
  return records;
}

}  // namespace medley
