#include "formats/tables/table.h"

#include <array>

#include "core/text.h"
#include "formats/archive.h"
#include "formats/tables/arrow.h"
#include "formats/tables/cells.h"
#include "formats/tables/delimited.h"
#include "formats/tables/statistical.h"
#include "formats/tables/table_text.h"
#include "formats/tables/workbook.h"
#include "medley/errors.h"

namespace medley {
namespace {

bool is_parquet_name(const std::string& name) { return name.ends_with(".parquet") || name.ends_with(".pq"); }

// Empties the lines of `data.skip_lines`. New files need not have them, so there a header and numbers are spared.
void empty_listed_lines(std::string& text, const TableOptions& options, TableFile& table) {
  const Numbers lines = options.skip_lines.value_or(Numbers());
  size_t at = 0;
  for (int line = 1; !lines.empty() && line <= std::ranges::max(lines) && at < text.size(); ++line) {
    const size_t size = std::min(text.find('\n', at), text.size()) - at;
    const std::string content = text.substr(at, size);
    const std::string first_input = options.expected.empty() ? "" : options.expected.back();
    const bool spared = !options.binding && (content.find(first_input) != std::string::npos ||
                                             (line > 1 && content.find_first_of("0123456789") < size));
    if (std::ranges::count(lines, line) == 0 || spared) {
      at += size + 1;
      continue;
    }
    text.erase(at++, size);
    (options.binding ? table.notes : table.warnings)
        .push_back(fmt::format("{}:{} is left out under data.skip_lines: {:.60}", table.where, line, content));
  }
}

void tell_of_outline(const Dialect& dialect, const Lines& lines, TableFile& table) {
  if (dialect.title_lines > 0) {
    table.warnings.push_back(
        fmt::format("{}: what stands above line {} is taken for a title; data.skip_lines would "
                    "name the lines to leave out",
                    table.where, dialect.title_lines + 1));
  }
  if (dialect.units_line > 0) {
    table.warnings.push_back(
        fmt::format("{}:{} is taken for a row of units, and left out; data.skip_lines would name "
                    "the lines to leave out",
                    table.where, dialect.units_line));
  }
  if (!lines.skipped.empty()) {
    table.notes.push_back(
        fmt::format("{} lines that begin with # or repeat the header are left out, the first at {}:{}",
                    with_commas(std::ssize(lines.skipped)), table.where, lines.skipped.front()));
  }
}

// The mark that most of the numbers need. Those like 1,234 suit both, and have no say.
void choose_decimal(TableFile& table, char delimiter) {
  int64_t points = 0;
  int64_t commas = 0;
  bool open = false;
  for (const Column& column : table.columns) {
    for (size_t row = 0; row < table.rows(); ++row) {
      const std::string_view cell = column[row];
      if (cell.find_first_of(".,") == std::string_view::npos) continue;
      const bool point = number_in(cell, '.').has_value();
      const bool comma = number_in(cell, ',').has_value();
      points += point && !comma ? 1 : 0;
      commas += comma && !point ? 1 : 0;
      open |= point && comma && (delimiter == ';' || cell.find(',') != std::string_view::npos);
    }
  }
  table.decimal = commas > points ? ',' : '.';
  table.decimal_is_sure = points + commas == 0 ? !open : points == 0 || commas == 0;
}

TableFile read_delimited(const std::filesystem::path& file, const TableOptions& options, Portion portion) {
  TableFile table{.where = file.string()};
  std::string text =
      is_workbook_name(plain_name(file)) ? read_sheet(file, options, table) : read_table_text(file, portion);
  empty_listed_lines(text, options, table);
  const Dialect dialect = sniff(text, options, table.where);
  table.has_header = dialect.has_header;
  table.columns.resize(dialect.names.size());
  for (size_t i = 0; i < dialect.names.size(); ++i) table.columns[i].name = dialect.names[i];
  Lines lines = for_each_block(text, dialect, table.where,
                               [&](std::string_view block) { append_csv(block, dialect.delimiter, table); });
  tell_of_outline(dialect, lines, table);
  table.lines = std::move(lines.rows);
  if (options.decimal.empty()) {
    choose_decimal(table, dialect.delimiter);
  } else {
    table.decimal = options.decimal.front();
  }
  return table;
}

void check_names(TableFile& table) {
  // pandas and R write their row numbers under an empty name.
  if (std::erase_if(table.columns, [](const Column& column) { return column.name.empty(); }) > 0) {
    table.warnings.push_back(
        fmt::format("{}: a column without a name is taken for row names; it is used only if it gets one", table.where));
  }
  if (table.columns.empty() || table.rows() == 0) throw InputError("{} holds no rows", table.where);
  table.index_names();
  std::unordered_map<std::string, int> suffixes;
  Names renamed;
  for (size_t i = 0; i < table.columns.size(); ++i) {
    Column& column = table.columns[i];
    if (table.places.at(folded(column.name)) == i) continue;
    column.repeats = column.name;
    int& suffix = suffixes.try_emplace(folded(column.name), 1).first->second;
    while (!table.places.try_emplace(folded(column.name), i).second)
      column.name = fmt::format("{}_{}", column.repeats, ++suffix);
    renamed.push_back(fmt::format("\"{:.80}\"", column.name));
  }
  if (renamed.empty()) return;
  table.warnings.push_back(
      fmt::format("{} has a column's name twice, so the later gets a suffix: {}. data.ignore would "
                  "leave it out",
                  table.where, first_few(renamed)));
}

}  // namespace

void TableFile::index_names() {
  places.clear();
  for (size_t i = 0; i < columns.size(); ++i) places.try_emplace(folded(columns[i].name), i);
}

const Column* TableFile::find(std::string_view name) const {
  const auto found = places.find(folded(trimmed(name)));
  return found == places.end() ? nullptr : &columns[found->second];
}

const Column& TableFile::at(std::string_view name, std::string_view key) const {
  if (const Column* column = find(name)) return *column;
  constexpr size_t kMostNamed = 30;
  Names names;
  names.reserve(columns.size());
  for (const Column& column : columns) names.push_back(column.name.substr(0, 80));
  throw InputError("{} has no column \"{}\" for {}{}; {}", where, name, key,
                   has_header ? "" : ", and no header (data.header and data.columns can mend that)",
                   names.size() > kMostNamed ? "the nearest is " + nearest(name, names) : suggest(name, names));
}

bool is_table_name(const std::string& name) {
  constexpr std::array kEndings{".csv", ".tsv", ".tab", ".data", ".dat", ".txt"};
  return is_parquet_name(name) || std::ranges::any_of(kEndings, [&](const char* end) { return name.ends_with(end); });
}

bool is_application_file_name(const std::string& name) { return is_workbook_name(name) || is_statistical_name(name); }

TableFile read_table(const std::filesystem::path& file, const TableOptions& options, Portion portion) {
  const std::string name = plain_name(file);
  if (portion == Portion::kStartOfLarge && is_application_file_name(name)) return {};
  TableFile table;
  if (is_statistical_name(name)) {
    table = read_statistical(file);
  } else {
    table = is_parquet_name(name) ? read_parquet(file, portion) : read_delimited(file, options, portion);
  }
  check_names(table);
  return table;
}

}  // namespace medley
