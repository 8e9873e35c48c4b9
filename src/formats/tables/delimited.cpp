#include "formats/tables/delimited.h"

#include <algorithm>
#include <map>
#include <span>

#include "core/text.h"
#include "core/threads/run_context.h"
#include "formats/tables/cells.h"
#include "formats/tables/csv_header.h"
#include "formats/tables/table.h"
#include "medley/errors.h"

namespace medley {
namespace {

constexpr size_t kRecordsSniffed = 200;
constexpr size_t kBlockBytes = size_t{1} << 20U;

// The first records under one delimiter.
struct Sample {
  char delimiter;
  std::vector<CsvRecord> records;
  size_t width = 1;      // the commonest number of cells above 1
  double agreement = 0;  // the part of the records that have it
};

Sample sample_of(std::string_view text, char delimiter, const Dialect& from) {
  Sample sample{.delimiter = delimiter};
  CsvScanner scanner(text, delimiter, from.row_end, from.start, from.start_line);
  std::map<size_t, size_t> widths;
  size_t voters = 0;
  for (CsvRecord record; sample.records.size() < kRecordsSniffed && scanner.next(record);) {
    if (record.fault == nullptr) ++widths[delimiter == ' ' ? record.reach() : record.cells.size()];
    // Lines of one cell above the first that splits may be a title.
    if (voters > 0 || record.cells.size() > 1) ++voters;
    sample.records.push_back(record);
  }
  voters = std::max(voters, sample.records.size() - std::min<size_t>(sample.records.size() / 2, 10));
  for (const auto& [width, count] : widths) {
    const double agreement = static_cast<double>(count) / static_cast<double>(voters);
    if (width < 2 || agreement < sample.agreement) continue;
    sample.width = width;
    sample.agreement = agreement;
  }
  return sample;
}

// A mark that closes nearly all rows, and splits none. Or 0.
char row_end_in(std::string_view text, const Dialect& from) {
  for (const char mark : {';', '|'}) {
    size_t lines = 0;
    size_t closed = 0;
    for (size_t at = from.start; at < text.size() && lines < kRecordsSniffed;) {
      const std::string_view line = text.substr(at, text.find('\n', at) - at);
      at += line.size() + 1;
      lines += line.empty() ? 0 : 1;
      const size_t first = line.find(mark);
      if (first != std::string_view::npos && line.find_first_not_of(std::string{mark, ' '}, first) > line.size())
        ++closed;
    }
    if (2 * closed > lines && closed + 5 >= lines - lines / 10) return mark;
  }
  return 0;
}

// Ties go to the delimiter that is least often part of a value.
Sample best_sample(std::string_view text, const Dialect& from) {
  Sample best = sample_of(text, '\t', from);
  for (const char delimiter : {';', '|', ','}) {
    if (delimiter == from.row_end) continue;
    Sample other = sample_of(text, delimiter, from);
    if (other.agreement > best.agreement) best = std::move(other);
  }
  if (best.agreement >= 0.5) return best;
  Sample spaced = sample_of(text, ' ', from);
  if (spaced.agreement > 0.9 && 2 * spaced.records.back().count(is_number) >= spaced.width) return spaced;
  if (best.agreement >= 0.25) return best;
  Sample single = sample_of(text, '\x1F', from);
  single.width = 1;
  return single;
}

// Delimiters at the ends of lines make no column.
size_t width_of(const Sample& sample) {
  size_t width = 1;
  for (const CsvRecord& record : sample.records) width = std::max(width, std::min(record.reach(), sample.width));
  return width;
}

void check_record(const CsvRecord& record, size_t width, char delimiter, const std::string& where) {
  if (record.fault != nullptr) throw InputError("{}:{}: {}", where, record.line, record.fault);
  if (record.cells.size() >= width && record.reach() <= width) return;
  const bool longer = record.reach() > width;
  throw InputError("{}:{}: the row has {} cell{}, and the others have {}{}", where, record.line,
                   longer ? record.reach() : record.cells.size(), record.cells.size() == 1 ? "" : "s", width,
                   longer ? fmt::format("; a cell with {:?} in it needs quotes", delimiter) : "");
}

}  // namespace

Dialect sniff(std::string_view text, const TableOptions& options, const std::string& where) {
  Dialect dialect;
  const bool declared = text.size() > 5 && lower_case(text.substr(0, 4)) == "sep=" && text[5] == '\n';  // Excel's hint
  if (declared) dialect = {.start = 6, .start_line = 2};
  if (!declared && !options.first_rules) dialect.row_end = row_end_in(text, dialect);
  const Sample sample = declared ? sample_of(text, text[4], dialect) : best_sample(text, dialect);
  if (sample.records.empty()) throw InputError("{} holds no rows", where);
  if (std::cmp_greater(sample.width, kMaxColumns))
    throw PastLimit("{} has more than the limit of {} columns", where, with_commas(kMaxColumns));

  size_t width = width_of(sample);
  const size_t title = count_title(sample.records, width, options);
  const std::span<const CsvRecord> records = std::span(sample.records).subspan(title);
  const CsvRecord& first = records.front();
  dialect = {.delimiter = sample.delimiter,
             .row_end = dialect.row_end,
             .title_lines = title > 0 ? first.line - 1 : 0,
             .start = first.start,
             .start_line = first.line};
  if (options.header != false && has_row_names(records, width)) {
    dialect.has_header = true;
    dialect.names = names_in(first, width - 1);
    dialect.names.insert(dialect.names.begin(), "");
    return dialect;
  }
  check_record(first, width, sample.delimiter, where);
  dialect.has_header = has_header(records, width, options, where);
  if (dialect.has_header && !options.first_rules && !options.skip_lines && has_units(records, width))
    dialect.units_line = records[1].line;
  // Without a header, a last column that is empty so far may still be one.
  if (!dialect.has_header && options.columns.size() == sample.width) width = sample.width;
  dialect.names = dialect.has_header ? names_in(first, width) : names_without_header(width, options, where);
  return dialect;
}

Lines for_each_block(std::string_view text, const Dialect& dialect, const std::string& where,
                     const std::function<void(std::string_view)>& take) {
  const size_t width = dialect.names.size();
  CsvScanner scanner(text, dialect.delimiter, dialect.row_end, dialect.start, dialect.start_line);
  CsvRecord header;
  if (dialect.has_header) scanner.next(header);
  Lines lines;
  std::string block;
  for (CsvRecord record; scanner.next(record);) {
    if (record.line == dialect.units_line) continue;
    if (record.cells == header.cells || (record.is_comment() && record.cells.size() < width)) {
      lines.skipped.push_back(record.line);
      continue;
    }
    check_record(record, width, dialect.delimiter, where);
    for (size_t i = 0; i < width; ++i) (block += record.cells[i]) += i + 1 < width ? dialect.delimiter : '\n';
    lines.rows.push_back(record.line);
    if (block.size() < kBlockBytes) continue;
    check_stop();
    take(block);
    block.clear();
  }
  if (!block.empty()) take(block);
  return lines;
}

}  // namespace medley
