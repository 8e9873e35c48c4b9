#include "formats/tables/csv_header.h"

#include <algorithm>
#include <set>

#include "formats/tables/cells.h"
#include "medley/errors.h"

namespace medley {
namespace {

// Lines with far fewer cells than the table has columns.
size_t count_short_lines(std::span<const CsvRecord> records, size_t width) {
  const auto is_title = [&](const CsvRecord& record) {
    if (record.is_comment()) return record.cells.size() != width;
    if (record.fault != nullptr) return record.cells.size() < width;
    return record.count(is_number) == 0 ? 2 * record.filled() <= width && (width > 2 || record.cells.size() < width)
                                        : 2 * record.cells.size() <= width;
  };
  const auto count = static_cast<size_t>(std::ranges::find_if_not(records, is_title) - records.begin());
  return count == records.size() ? 0 : count;
}

bool names_a_wanted_column(const CsvRecord& record, const TableOptions& options) {
  Names wanted = options.expected;
  std::erase_if(wanted, [](const std::string& name) { return name.empty() || is_number(name); });
  for (std::string& name : wanted) name = folded(name);
  std::ranges::sort(wanted);
  return record.count([&](std::string_view cell) { return std::ranges::binary_search(wanted, folded(cell)); }) > 0;
}

// pandas names the columns of an array 0, 1, 2, …, and years run on in the same way.
bool counts_upwards(const CsvRecord& record, size_t at_least) {
  std::vector<double> numbers;
  for (size_t i = 0; i < record.cells.size(); ++i) {
    if (const std::optional<double> number = number_in(record[i])) numbers.push_back(*number);
  }
  return numbers.size() >= at_least &&
         std::ranges::adjacent_find(numbers, [](double a, double b) { return b != a + 1; }) == numbers.end();
}

// A header has words above columns of numbers, and its cells do not come again below it.
bool starts_with_header(std::span<const CsvRecord> records, size_t width, const std::string& where) {
  const CsvRecord& first = records.front();
  const std::span<const CsvRecord> body = records.subspan(1);
  size_t words_above_numbers = 0;
  size_t recurring = 0;
  for (size_t i = 0; i < width; ++i) {
    if (is_blank_number(first[i]) || is_number(first[i])) continue;
    const auto filled = std::ranges::count_if(body, [&](const CsvRecord& row) { return !is_blank_number(row[i]); });
    const auto numbers = std::ranges::count_if(body, [&](const CsvRecord& row) { return is_number(row[i]); });
    const auto same = [&](const CsvRecord& row) { return row[i] == first[i] && row.cells != first.cells; };
    words_above_numbers += 2 * numbers > filled ? 1 : 0;
    recurring += std::ranges::any_of(body, same) ? 1 : 0;
  }
  const size_t numbers = first.count(is_number);
  if (numbers == 0) return words_above_numbers > 0 || recurring == 0;
  if (counts_upwards(first, words_above_numbers > 0 ? 2 : 5)) return true;
  if (words_above_numbers == 0 || words_above_numbers > numbers) return words_above_numbers > 0;
  throw InputError(
      "{}:{}: this line has both words and numbers above columns of numbers, so it is a header or a damaged row. Mend "
      "it, or set data.header = true",
      where, first.line);
}

// The columns that have nothing but numbers and gaps in these records, and some numbers.
std::vector<size_t> numeric_columns(std::span<const CsvRecord> body, size_t width) {
  std::vector<size_t> columns;
  for (size_t i = 0; i < width; ++i) {
    const auto has_number = [&](const CsvRecord& row) { return is_number(row[i]); };
    const auto fits = [&](const CsvRecord& row) { return has_number(row) || is_blank_number(row[i]); };
    if (std::ranges::all_of(body, fits) && std::ranges::any_of(body, has_number)) columns.push_back(i);
  }
  return columns;
}

bool is_all_units(const CsvRecord& record) {
  return record.count([](std::string_view cell) { return !is_blank_number(cell) && !is_unit(cell); }) == 0 &&
         record.count(is_number) == 0;
}

bool names_labels(const CsvRecord& record, const TableOptions& options) {
  return names_a_wanted_column(record, options) || options.is_familiar(names_in(record, record.cells.size()));
}

// Whether `line` is a title for the header that the records start with, though it has about as many cells.
bool is_title_of(const CsvRecord& line, std::span<const CsvRecord> records, size_t width, const TableOptions& options) {
  const CsvRecord& header = records.front();
  if (header.cells.size() < width || header.count(is_number) > 0 || is_all_units(header)) return false;
  const std::vector<size_t> numeric = numeric_columns(records.subspan(1), width);
  const bool named = names_labels(header, options) && !names_labels(line, options);
  const auto is_word = [&](size_t i) { return !is_blank_number(header[i]); };
  if (numeric.empty() ? !named : !std::ranges::all_of(numeric, is_word)) return false;
  const auto recurs = [&](const CsvRecord& row) { return row[width - 1] == header[width - 1]; };
  if (std::ranges::any_of(records.subspan(1), recurs) || names_labels(line, options)) return false;
  return named || (line.spaced && !header.spaced) || line.filled() < header.filled() || line.reach() > width;
}

}  // namespace

size_t count_title(std::span<const CsvRecord> records, size_t width, const TableOptions& options) {
  constexpr size_t kMostLines = 5;
  const size_t title = count_short_lines(records, width);
  if (options.first_rules || options.header == false || options.skip_lines) return title;
  for (size_t header = title + 1; header <= title + kMostLines && header + 1 < records.size(); ++header) {
    const auto stands_above = [&](const CsvRecord& line) {
      return is_title_of(line, records.subspan(header), width, options);
    };
    if (std::ranges::all_of(records.subspan(title, header - title), stands_above)) return header;
  }
  return title;
}

bool has_header(std::span<const CsvRecord> records, size_t width, const TableOptions& options,
                const std::string& where) {
  if (options.header && options.binding) return *options.header;
  // New files need not follow the training files in this.
  return names_a_wanted_column(records.front(), options) ||
         (options.header.value_or(true) && starts_with_header(records, width, where));
}

bool has_row_names(std::span<const CsvRecord> records, size_t width) {
  const CsvRecord& first = records.front();
  if (first.fault != nullptr || first.cells.size() + 1 != width || first.count(is_number) > 0) return false;
  std::set<std::string_view> names;
  return records.size() > 1 && std::ranges::all_of(records.subspan(1), [&](const CsvRecord& row) {
           return (!is_number(row[0]) || row[0].find_first_not_of("0123456789") == std::string_view::npos ||
                   row.cells[0].starts_with('"')) &&
                  names.insert(row[0]).second;
         });
}

bool has_units(std::span<const CsvRecord> records, size_t width) {
  if (records.size() < 3 || records[1].fault != nullptr || !is_all_units(records[1])) return false;
  return std::ranges::any_of(numeric_columns(records.subspan(2), width),
                             [&](size_t i) { return !is_blank_number(records[1][i]); });
}

Names names_in(const CsvRecord& header, size_t width) {
  Names names;
  for (size_t i = 0; i < width; ++i) {
    // numpy.savetxt writes its header as a comment.
    std::string name(i == 0 && header[i].starts_with("# ") ? trimmed(header[i].substr(2)) : header[i]);
    for (size_t at = name.find("\"\""); at != std::string::npos; at = name.find("\"\"", at + 1)) name.erase(at, 1);
    std::ranges::replace(name, '\n', ' ');
    names.push_back(std::move(name));
  }
  return names;
}

Names names_without_header(size_t width, const TableOptions& options, const std::string& where) {
  Names names = options.columns;
  if (names.empty()) {
    for (size_t i = 1; i <= width; ++i) names.push_back(std::to_string(i));
  } else if (!options.binding && names.size() == width + 1) {
    std::erase_if(names, [&](const std::string& name) { return folded(name) == folded(options.label); });
  }
  if (names.size() != width)
    throw InputError("{} has {} columns, and data.columns names {}", where, width, names.size());
  return names;
}

}  // namespace medley
