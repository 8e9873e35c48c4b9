#include "data/table.h"

#include <array>
#include <set>

#include "core/error.h"
#include "core/text.h"
#include "data/archive.h"
#include "data/arrow.h"
#include "data/cells.h"
#include "data/delimited.h"

namespace medley {
namespace {

bool is_parquet_name(const std::string& name) { return name.ends_with(".parquet") || name.ends_with(".pq"); }

std::string text_of(const std::filesystem::path& file) {
  std::string text;
  for_each_member(file, [&](const StoredFile& member) {
    constexpr int64_t kGlance = 4096;
    std::string bytes = member.read(kGlance);
    require_text(bytes, member.where);
    bytes += member.read(kMaxTableBytes + 1 - kGlance);
    if (std::ssize(bytes) > kMaxTableBytes)
      throw InputError("{} unpacks to more than the limit of {}", member.where, human_bytes(kMaxTableBytes));
    text = table_text(bytes);
  });
  return text;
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

TableFile read_delimited(const std::filesystem::path& file, const Reading& reading) {
  const std::string text = text_of(file);
  TableFile table{.where = file.string()};
  const Dialect dialect = sniff(text, reading, table.where);
  table.has_header = dialect.has_header;
  table.columns.resize(dialect.names.size());
  for (size_t i = 0; i < dialect.names.size(); ++i) table.columns[i].name = dialect.names[i];
  if (dialect.title_lines > 0) {
    table.warnings.push_back(
        fmt::format("{}: what stands above line {} is taken for a title", table.where, dialect.title_lines + 1));
  }
  table.lines = for_each_block(text, dialect, table.where,
                               [&](std::string_view block) { append_csv(block, dialect.delimiter, table); });
  if (reading.decimal.empty()) {
    choose_decimal(table, dialect.delimiter);
  } else {
    table.decimal = reading.decimal.front();
  }
  return table;
}

void check_names(TableFile& table) {
  // pandas and R write their row numbers under an empty name.
  if (std::erase_if(table.columns, [](const Column& column) { return column.name.empty(); }) > 0)
    table.warnings.push_back(fmt::format("{}: a column without a name is not used", table.where));
  std::set<std::string> seen;
  for (const Column& column : table.columns) {
    if (!seen.insert(folded(column.name)).second)
      throw InputError("{} has two columns called \"{:.80}\"", table.where, column.name);
  }
  if (table.columns.empty() || table.rows() == 0) throw InputError("{} holds no rows", table.where);
}

}  // namespace

const Column* TableFile::find(std::string_view name) const {
  auto found = std::ranges::find(columns, name, &Column::name);
  if (found == columns.end())
    found = std::ranges::find(columns, folded(trimmed(name)), [](const Column& each) { return folded(each.name); });
  return found == columns.end() ? nullptr : &*found;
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

TableFile read_table(const std::filesystem::path& file, const Reading& reading) {
  TableFile table = is_parquet_name(plain_name(file)) ? read_parquet(file) : read_delimited(file, reading);
  check_names(table);
  return table;
}

}  // namespace medley
